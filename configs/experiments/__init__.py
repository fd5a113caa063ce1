"""The experiments that come with jaxpose."""
