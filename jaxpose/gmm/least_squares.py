"""Minimum-norm least squares for groups of rows, such as the Gaussians of a regression class.

The groups are an array, so one compilation serves any regression classes. An SVD for each group
would cost as much as one for all rows.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int


def solve_least_squares(
    rows: Float[Array, "rows unknowns"],
    targets: Float[Array, " rows"],
    groups: Int[Array, " rows"],
    count: int,
) -> Float[Array, "count unknowns"]:
    """For each of `count` groups of rows, the shortest `w` that minimises `|rows w − targets|`.

    Gram–Schmidt runs twice: over the rows, for a basis of what they determine, and then over the
    columns of their coordinates in it. No normal equations square the condition number.
    """
    basis, coordinates = _find_row_space(rows, groups, count)

    def eliminate_column(index: Int[Array, ""], state: tuple[Array, Array]) -> tuple[Array, Array]:
        # Invariant: each column is the product of the rows and the corresponding direction.
        columns, directions = state
        products = jax.ops.segment_sum((columns * columns[index][None]).T, groups, count).T
        overlap = products / jnp.where(products[index] > 0, products[index], 1)[None]
        return (
            columns - overlap[:, groups] * columns[index][None],
            directions - overlap[..., None] * directions[index][None],
        )

    start = jnp.vstack([coordinates, -targets]), jnp.vstack([basis, jnp.zeros_like(basis[:1])])
    return jax.lax.fori_loop(0, rows.shape[1], eliminate_column, start)[1][-1]


def _find_row_space(
    rows: Float[Array, "rows unknowns"], groups: Int[Array, " rows"], count: int
) -> tuple[Float[Array, "steps count unknowns"], Float[Array, "steps rows"]]:
    """An orthonormal basis of each group's rows, with zeros beyond its rank; and the rows in it."""
    size, unknowns = rows.shape
    noise = float(np.finfo(rows.dtype).eps) * jax.ops.segment_sum((rows**2).sum(1), groups, count)

    def add_direction(
        rest: Float[Array, "rows unknowns"], _: None
    ) -> tuple[Array, tuple[Array, Array]]:
        lengths = (rest**2).sum(1)
        longest = jax.ops.segment_max(lengths, groups, count)
        pivots = jnp.where(lengths < longest[groups], 0, jnp.arange(size))
        kept = (longest > noise)[:, None]
        pivot = rest[jax.ops.segment_max(pivots, groups, count)]
        direction = jnp.where(kept, pivot * jax.lax.rsqrt(jnp.where(kept, longest[:, None], 1)), 0)
        along = (rest * direction[groups]).sum(1)
        return rest - along[:, None] * direction[groups], (direction, along)

    return jax.lax.scan(add_direction, rows, length=unknowns)[1]
