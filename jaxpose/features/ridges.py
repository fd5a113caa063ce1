"""Ridge features: the response of each cell to dark and light lines in each direction.

Shading bends the log of the intensity far less than it tilts it, so second derivatives survive a
change of light better than gradients do.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxpose._numerics.arrays import AnyArray
from jaxpose.features.grids import blur_grid

DIRECTIONS = 4
_BLACK = 0.05
_NEIGHBOURHOOD = 2.0
"""In cells."""
_FLAT = 0.7
"""The fraction of a face's mean energy that is added to each neighbourhood's energy."""


@partial(jax.jit, static_argnames=("scale", "cell"))
def ridge_cells(
    images: Float[AnyArray, "faces height width"],
    mask: Bool[AnyArray, "faces height width"],
    scale: float = 1.0,
    cell: int = 4,
) -> Float[Array, "faces rows columns 8"]:
    """The square root of each cell's normalised curvature: four dark, then four light lines.

    `scale` is the deviation of the blur before the derivatives. It and `cell` are in pixels.
    """
    logs = jnp.log(images + _BLACK)
    weight = jnp.asarray(mask, logs.dtype)
    smooth = blur_grid(logs * weight, scale) / (blur_grid(weight, scale) + 1e-6)
    down, across = jnp.gradient(smooth, axis=(1, 2))
    second = (*jnp.gradient(down, axis=(1, 2)), jnp.gradient(across, axis=2))
    yy, xy, xx = (jnp.asarray(derivative) * weight for derivative in second)
    angles = np.arange(DIRECTIONS) * np.pi / DIRECTIONS
    steering = zip(np.cos(angles).tolist(), np.sin(angles).tolist(), strict=True)
    curvature = jnp.stack([c * c * xx + 2 * c * s * xy + s * s * yy for c, s in steering], 1)
    lines = blur_grid(jax.nn.relu(jnp.concatenate([curvature, -curvature], 1)), cell / 2, cell)
    energy = blur_grid(lines.sum(1, keepdims=True), _NEIGHBOURHOOD)
    shares = lines / (energy + _FLAT * energy.mean((2, 3), keepdims=True) + 1e-8)
    return jnp.sqrt(shares + 1e-12).transpose(0, 2, 3, 1)
