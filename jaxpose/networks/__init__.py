"""Face networks as pure JAX functions."""
