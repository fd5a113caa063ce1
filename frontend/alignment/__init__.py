"""Shape models, and the warps and crops that features are extracted from."""
