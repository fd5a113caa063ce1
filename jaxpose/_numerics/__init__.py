"""Array utilities of the numeric core: validation, padding, linear algebra and sharding."""
