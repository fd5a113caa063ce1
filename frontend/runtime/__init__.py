"""Downloading the neural networks, and running them with LiteRT, OpenCV or JAX."""
