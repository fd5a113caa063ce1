"""Histograms of oriented gradients around head points, at any position, size and roll."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8, UInt32

from jaxpose._numerics.linalg import einsum, matmul

type Packed = UInt32[Array, "side side"]

_FRAME = 56
_FRAME_HEADS = 1.4
"""The side of the square that the head is resampled to, in pixels and in head heights."""
_ORDER = np.r_[:_FRAME:2, 1:_FRAME:2]
"""The order of rows and columns. XLA adds two halves much faster than alternate pixels."""
_ANGLES = np.linspace(0, 2 * np.pi, 8, endpoint=False, dtype=np.float32)[None, :, None]
_CELLS = np.array([-1, 0, 1], np.float32)[None, None, :, None]


def pack_neighbours(grey: UInt8[Array, "side side"]) -> Packed:
    """Each pixel in one word with its three neighbours, so that a sample takes one lookup."""
    wide = jnp.pad(grey.astype(np.uint32), (0, 1))
    return wide[:-1, :-1] | wide[:-1, 1:] << 8 | wide[1:, :-1] << 16 | wide[1:, 1:] << 24


def compute_histograms(
    picture: Packed,
    centre: Float[Array, " 2"],
    axes: Float[Array, "2 2"],
    points: Float[Array, "points 2"],
    spacing: Float[Array, ""],
) -> Float[Array, "points 72"]:
    """Eight directions in 3 × 3 cells. `centre + axes @ point` is a point's pixel."""
    energies = _compute_energies(_sample_frame(picture, centre, axes))
    gaps = (
        points.T[..., None, None] + spacing * _CELLS - _make_grid(len(energies))[None, None, None]
    )
    across, down = jnp.maximum(1 - jnp.abs(gaps) / spacing, 0)
    pooled = einsum("piox,pjx->pioj", einsum("piy,yox->piox", down, energies), across)
    pooled = pooled.reshape(len(points), -1)
    totals = pooled.sum(1, keepdims=True)
    # The added constant keeps normalisation from amplifying a flat patch.
    return jnp.sqrt(pooled / (totals + 0.2 * totals.mean() + 1))


def _make_grid(count: int) -> Float[np.ndarray, " places"]:
    """The centres of `count` pixels across the frame, in head heights."""
    return ((np.arange(count, dtype=np.float32) + 0.5) / count - 0.5) * np.float32(_FRAME_HEADS)


def _sample_frame(
    picture: Packed, centre: Float[Array, " 2"], axes: Float[Array, "2 2"]
) -> Float[Array, "rows columns"]:
    """Sampled bilinearly, with the picture's edge repeated outwards."""
    positions, side = _make_grid(_FRAME)[_ORDER], len(picture)
    x, y = (
        jnp.clip(right * positions[None] + down * positions[:, None] + middle - 0.5, 0, side - 1)
        for (right, down), middle in zip(axes, centre, strict=True)
    )
    index = y.astype(np.int32) * side + x.astype(np.int32)
    words = picture.ravel().at[index].get(mode="clip", wrap_negative_indices=False)
    a, b, c, d = ((words >> bits & 255).astype(np.int32).astype(x.dtype) for bits in (0, 8, 16, 24))
    x, y = x - jnp.floor(x), y - jnp.floor(y)
    return (1 - y) * (a + x * (b - a)) + y * (c + x * (d - c))


def _compute_energies(frame: Float[Array, "rows columns"]) -> Float[Array, "half 8 half"]:
    """The gradient's strength within 45° of each direction, summed over 2 × 2 pixels."""
    # As products, since XLA would sample the frame anew for every slice of it.
    slope = np.asarray(np.gradient(np.eye(_FRAME, dtype=np.float32), axis=0))[_ORDER][:, _ORDER]
    across, down = matmul(frame, slope.T), matmul(slope, frame)

    def compute_quarter(rows: slice, columns: slice) -> Float[Array, "half 8 half"]:
        x, y = across[rows, None, columns], down[rows, None, columns]
        along = x * np.cos(_ANGLES) + y * np.sin(_ANGLES)
        return jnp.maximum(along - 0.7 * jnp.sqrt(x**2 + y**2), 0)

    even, odd = slice(_FRAME // 2), slice(_FRAME // 2, None)
    return (
        compute_quarter(even, even)
        + compute_quarter(even, odd)
        + compute_quarter(odd, even)
        + compute_quarter(odd, odd)
    )
