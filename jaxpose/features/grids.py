"""Blurring a grid of pixels or cells, and cutting it into overlapping patches."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpose._numerics.arrays import AnyArray
from jaxpose._numerics.linalg import einsum


def blur_grid(
    values: Float[AnyArray, "*images height width"], deviation: float, step: int = 1
) -> Float[Array, "*images rows columns"]:
    """The Gaussian-weighted mean around the centre of each square of `step` pixels."""

    def make_weights(side: int) -> Float[Array, "cells side"]:
        centres = (np.arange(side // step) + 0.5) * step - 0.5
        bell = np.exp(-0.5 * ((centres[:, None] - np.arange(side)) / deviation) ** 2)
        # Tails too small to matter would be subnormal numbers, which are slow.
        return jnp.asarray(np.where(bell > 1e-12, bell, 0) / bell.sum(1)[:, None], values.dtype)

    down, across = map(make_weights, values.shape[-2:])
    return einsum("yi,...ix->...yx", down, einsum("...ij,xj->...ix", values, across))


def cut_patches(
    grid: Float[AnyArray, "faces height width *channels"],
    counts: tuple[int, int],
    size: tuple[int, int],
) -> Float[AnyArray, "faces patches dims"]:
    """Cut a grid of `counts` evenly spaced patches of `size`, each flattened to a vector."""
    rows, columns = (
        np.linspace(0, side - length, count, dtype=int)[:, None] + np.arange(length)
        for side, count, length in zip(grid.shape[1:3], counts, size, strict=True)
    )
    tiles = grid[:, rows[:, None, :, None], columns[None, :, None, :]]
    return tiles.reshape(len(grid), counts[0] * counts[1], np.prod(tiles.shape[3:]))


def render_patches(
    vectors: Float[AnyArray, "*faces dims"], counts: tuple[int, int], size: tuple[int, int]
) -> Float[np.ndarray, "*faces height width channels"]:
    """Tile each face's concatenated `cut_patches` vectors into one image."""
    tiles = np.reshape(vectors, (*vectors.shape[:-1], *counts, *size, -1)).swapaxes(-4, -3)
    return tiles.reshape(*vectors.shape[:-1], counts[0] * size[0], counts[1] * size[1], -1)
