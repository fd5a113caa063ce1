"""Pixel vectors (Wibowo et al., section 2.2), with an optional correction for lighting."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxpose._numerics.arrays import AnyArray
from jaxpose.features.grids import blur_grid, cut_patches, render_patches

_BLACK = 0.03
_FLAT = 0.3
"""The fraction of a face's mean contrast below which local contrast is not amplified."""


@partial(jax.jit, static_argnames=("contrast_radius", "patches"))
def extract_pixel_vectors(
    images: Float[AnyArray, "faces height width"],
    mask: Bool[AnyArray, "faces height width"],
    contrast_radius: float = 0.0,
    patches: tuple[int, int] = (1, 1),
) -> Float[Array, "faces patches dims"]:
    """Intensities in 0..1, row by row, and 0 off the face.

    A radius turns on `normalise_contrast`. `patches` cuts the face into that many rows and columns
    of local areas, each of which shares about a third of its length with the next.
    """
    if contrast_radius:
        images = normalise_contrast(images, mask, contrast_radius)
    size = _compute_patch_size(images.shape[1:], patches)
    return jnp.asarray(cut_patches(jnp.where(mask, images, 0), patches, size))


def normalise_contrast(
    images: Float[AnyArray, "faces height width"],
    mask: Bool[AnyArray, "faces height width"],
    radius: float,
) -> Float[Array, "faces height width"]:
    """Log intensity less its local mean, over its local deviation, among the masked pixels.

    Exposure, gamma and smooth shading then hardly matter. `radius` is the deviation of the
    Gaussian neighbourhood, in pixels.
    """
    logs = jnp.log(images + _BLACK)
    weight = jnp.asarray(mask, logs.dtype)
    coverage = blur_grid(weight, radius) + 1e-8
    detail = (logs - blur_grid(logs * weight, radius) / coverage) * weight
    energy = detail**2
    overall = energy.sum((1, 2), keepdims=True) / (weight.sum((1, 2), keepdims=True) + 1e-6)
    return detail * jax.lax.rsqrt(blur_grid(energy, radius) / coverage + _FLAT * overall + 1e-6)


def render_pixels(
    vectors: Float[AnyArray, "*faces dims"], size: tuple[int, int], patches: tuple[int, int]
) -> Float[np.ndarray, "*faces height width"]:
    """Tile each face's concatenated `extract_pixel_vectors` patches into one image."""
    return render_patches(vectors, patches, _compute_patch_size(size, patches))[..., 0]


def _compute_patch_size(size: tuple[int, ...], patches: tuple[int, int]) -> tuple[int, int]:
    height, width = (round(1.5 * side / (n + 0.5)) for side, n in zip(size, patches, strict=True))
    return height, width
