"""DCTmod2 features (Sanderson and Bengio, section 3), as one convolution."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxpose._numerics.arrays import AnyArray
from jaxpose.errors import DataError

_BLOCKS_PER_FILTER = 8
_REPLACED = 3
"""The lowest coefficients vary with lighting, so their deltas replace them."""


@partial(jax.jit, static_argnames=("block", "overlap", "coefficients", "positions"))
def dctmod2(
    images: Float[AnyArray, "faces height width"],
    block: int = 8,
    overlap: int = 7,
    coefficients: int = 15,
    positions: bool = False,
) -> Float[Array, "faces blocks dims"]:
    """Equation 1 for each block that has four neighbours, row by row.

    A delta is half the difference between the next block's coefficient and the previous one's.
    `positions` appends each block's row and column, which lets a Gaussian keep to one place.
    """
    step = check_blocks(images.shape, block, overlap, coefficients)
    images = jnp.asarray(images, jnp.promote_types(images.dtype, jnp.float32))
    filters = _make_filters(block, step, coefficients)
    rows, columns = ((side - len(filters)) // step + 1 for side in images.shape[1:])
    # Neighbours share one wider filter, whose many outputs make a CPU three times as fast.
    shifts = [(i * step, (_BLOCKS_PER_FILTER - 1 - i) * step) for i in range(_BLOCKS_PER_FILTER)]
    wide = np.concatenate([np.pad(filters, [(0, 0), shift, (0, 0)]) for shift in shifts], axis=-1)
    vectors = jax.lax.conv_general_dilated(
        images[..., None],
        jnp.asarray(wide[:, :, None], images.dtype),
        window_strides=(step, _BLOCKS_PER_FILTER * step),
        padding=[(0, 0), (0, -columns % _BLOCKS_PER_FILTER * step)],
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision=jax.lax.Precision.HIGHEST,
    )
    shape = len(images), rows, columns + -columns % _BLOCKS_PER_FILTER, filters.shape[-1]
    vectors = vectors.reshape(shape)[:, :, :columns]
    if positions:
        coordinates = jnp.indices(vectors.shape[:3], vectors.dtype)[1:]
        vectors = jnp.concatenate([vectors, jnp.moveaxis(coordinates, 0, -1)], axis=-1)
    return jax.lax.collapse(vectors, 1, 3)


@partial(jax.jit, static_argnames=("block", "overlap"))
def mask_blocks(
    mask: Bool[AnyArray, "faces height width"], block: int = 8, overlap: int = 7
) -> Bool[Array, "faces blocks"]:
    """Which vectors of `dctmod2` come from blocks whose centre is a pixel of `mask`."""
    step = check_blocks(mask.shape, block, overlap, _REPLACED)
    extent = block + 2 * step
    before, after = extent // 2, (extent - 1) // 2
    return jax.lax.collapse(jnp.asarray(mask)[:, before:-after:step, before:-after:step], 1)


def render_blocks(
    vectors: Float[AnyArray, "*vectors dims"], block: int = 8, coefficients: int = 15
) -> Float[np.ndarray, "*vectors block block"]:
    """The block that each vector describes, without its three lowest coefficients."""
    kept = slice(2 * _REPLACED, _REPLACED + coefficients)
    bases = _make_filters(block, 0, coefficients)[..., kept]
    return np.einsum("...d,yxd->...yx", np.asarray(vectors)[..., kept], bases)


def check_blocks(shape: tuple[int, ...], block: int, overlap: int, coefficients: int) -> int:
    """Validate the settings for images of `shape`, and return the step between blocks."""
    if len(shape) != 3:
        raise DataError(f"images must be faces × height × width; got shape {shape}")
    if not 0 <= overlap < block:
        raise DataError(f"overlap must be from 0 to {block - 1}, less than block; got {overlap}")
    if not _REPLACED <= coefficients <= block**2:
        raise DataError(f"coefficients must be from 3 to block², {block**2}; got {coefficients}")
    step = block - overlap
    if min(shape[1:]) < block + 2 * step:
        raise DataError(
            f"a {shape[1]}×{shape[2]} image has no block with four neighbours; "
            f"that takes {block + 2 * step} pixels each way"
        )
    return step


def _make_filters(
    block: int, step: int, coefficients: int
) -> Float[np.ndarray, "reach reach dims"]:
    """The convolution filter of each vector entry, over a block and its neighbours."""
    positions = np.arange(block)
    cosines = np.cos(np.pi * positions[:, None] * (positions + 0.5) / block)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    zigzag = sorted(np.ndindex(block, block), key=lambda at: (sum(at), at[1 - sum(at) % 2]))
    bases = [np.pad(np.outer(cosines[v], cosines[u]), step) for v, u in zigzag[:coefficients]]
    deltas = [
        (np.roll(basis, step, axis) - np.roll(basis, -step, axis)) / 2
        for basis in bases[:_REPLACED]
        for axis in (1, 0)
    ]
    return np.stack([*deltas, *bases[_REPLACED:]], axis=-1)
