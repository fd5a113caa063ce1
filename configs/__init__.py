"""The recogniser configs that come with jaxpose, as TOML."""
