"""Face recognition across poses, in JAX.

`jaxpose.latent`, `jaxpose.fusion` and `jaxpose.calibration` work on any vectors.
`jaxpose.recognition` joins them to `jaxpose.frontend` to work on photos and video.
"""
