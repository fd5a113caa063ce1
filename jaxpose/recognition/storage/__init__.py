"""The model file, its stored keys, and the migration of its earlier format."""
