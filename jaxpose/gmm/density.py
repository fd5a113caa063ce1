"""Log-densities and sufficient statistics, each one matrix product on vectors lifted to [x, x², 1].

Work goes in blocks, so memory does not grow with vectors × components. Vectors lie along the last
axis, where sums over the components are plain vector instructions.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxpose._numerics.arrays import index_tree, is_traced
from jaxpose._numerics.linalg import matmul
from jaxpose._numerics.sharding import add_trees
from jaxpose.errors import DataError
from jaxpose.gmm.model import Frame, GaussianMixture

_GROUP_ROWS = 2048
"""The maximum vectors in one product. A GPU runs a batch of such products in parallel."""

MIN_COUNT = 1e-10
"""The occupancy below which a Gaussian counts as empty."""


class Statistics(NamedTuple):
    """Sums over vectors, in the model's frame, weighted by the posteriors γ of equation 7."""

    counts: Float[Array, "*sets components"]
    """Σ γ"""
    first: Float[Array, "*sets components dims"]
    """Σ γ x"""
    second: Float[Array, "*sets components dims"]
    """Σ γ x²"""
    log_likelihood: Float[Array, " *sets"]
    """The logarithm of equation 2, in the data's own units."""

    def recentre(self, means: Float[Array, "*sets components dims"]) -> "Statistics":
        """The same statistics for `x − means`."""
        first = self.first - self.counts[..., None] * means
        return self._replace(first=first, second=self.second - means * (self.first + first))


def lift_vectors(
    frame: Frame, vectors: Float[Array, "rows dims"], mask: Bool[Array, " rows"]
) -> Float[Array, "lifted rows"]:
    """`[x, x², 1]` in the frame. A masked row may hold anything, and becomes the centre."""
    offsets = jnp.where(mask[None], vectors.T - frame.centre[:, None], 0)
    scaled = (offsets * (1 / frame.scale)[:, None]).astype(frame.scale.dtype)
    # XLA vectorises these writes on a CPU, and not a concatenation.
    lifted = jnp.ones((2 * len(scaled) + 1, len(mask)), scaled.dtype)
    return lifted.at[: len(scaled)].set(scaled).at[len(scaled) : -1].set(scaled**2)


class Densities(NamedTuple):
    """Per-vector results. The posteriors of equation 7 are `exponentials / total`."""

    exponentials: Float[Array, "components rows"]
    total: Float[Array, " rows"]
    logs: Float[Array, " rows"]
    """log P(x | λ)"""


def compute_densities(
    weights: Float[Array, "components lifted"], lifted: Float[Array, "lifted rows"]
) -> Densities:
    """`weights` come from `compute_coefficients`."""
    logs = matmul(weights, lifted)
    peak = jax.lax.stop_gradient(logs.max(0))
    exponentials = jnp.exp(logs - peak[None])
    total = exponentials.sum(0)
    return Densities(exponentials, total, jnp.log(total) + peak)


def split_groups(
    vectors: Float[Array, "rows dims"], mask: Bool[Array, " rows"], groups: int, width: int
) -> tuple[Float[Array, "groups width dims"], Bool[Array, "groups width"]]:
    padding = (0, groups * width - len(mask))
    vectors, mask = jnp.pad(vectors, [padding, (0, 0)]), jnp.pad(mask, padding)
    return vectors.reshape(groups, width, vectors.shape[1]), mask.reshape(groups, width)


def compute_coefficients(model: GaussianMixture) -> Float[Array, "*models components lifted"]:
    """The matrix that maps a lifted vector to each component's `log w N(x)`."""
    means, variances = model.scaled_means, model.scaled_variances
    constant = (
        jnp.log(jnp.maximum(model.weights, float(np.finfo(means.dtype).tiny)))
        - 0.5 * (means**2 / variances + jnp.log(2 * jnp.pi * variances)).sum(-1)
        - jnp.log(model.frame.scale).sum(-1, keepdims=True)
    )
    return jnp.concatenate([means / variances, -0.5 / variances, constant[..., None]], axis=-1)


def choose_block_size(elements: int) -> int:
    """The number of items to process together, if each has `elements` densities."""
    # A block must fit in a CPU's cache, whereas an accelerator is faster with few launches.
    return max(1, (1 << (17 if jax.default_backend() == "cpu" else 27)) // elements)


def choose_block_rows(rows: int, elements: int) -> int:
    """The number of rows per block, if each row needs `elements` values.

    The blocks are about equal, and a whole number of vector registers wide.
    """
    max_count = 1 << max(choose_block_size(elements).bit_length() - 1, 8)
    return min(64 * -(-rows // (64 * -(-rows // max_count))), rows)


def check_densities(logs: Float[Array, " *any"]) -> None:
    if not is_traced(logs) and not np.isfinite(np.asarray(logs)).all():
        raise DataError(
            "log-likelihood is not finite: `vectors` contains NaN or infinity, or overflows float32"
        )


def map_in_blocks[Item, Result](
    function: Callable[[Item], Result], items: Item, elements: int
) -> Result:
    """`vmap`, over only as many items at a time as `choose_block_size` allows."""
    count = len(jax.tree.leaves(items)[0])
    if count == 0 or choose_block_size(elements) == 1:
        return jax.lax.map(function, items)
    # Repeating the last few items saves compiling `function` again for a shorter block.
    blocks = -(-count // choose_block_size(elements))
    chosen = jnp.minimum(jnp.arange(count + -count % blocks), count - 1).reshape(blocks, -1)
    results = jax.lax.map(lambda indices: jax.vmap(function)(index_tree(items, indices)), chosen)
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2)[:count], results)


@jax.jit
def accumulate_statistics(
    model: GaussianMixture, vectors: Float[Array, "rows dims"], mask: Bool[Array, " rows"] | None
) -> Statistics:
    """The statistics of the rows in `mask`, or of all rows."""
    rows, dims = vectors.shape
    mask = jnp.ones(rows, bool) if mask is None else mask
    size = choose_block_rows(rows, model.components + 4 * dims)
    blocks = -(-rows // size)
    weights = compute_coefficients(model)

    def accumulate_group(
        vectors: Array, used: Array
    ) -> tuple[Float[Array, "lifted components"], Array]:
        lifted = lift_vectors(model.frame, vectors, used)
        exponentials, total, logs = compute_densities(weights, lifted)
        # Normalising the few rows of `lifted` saves a pass over the many of `exponentials`.
        sums = matmul(lifted * jnp.where(used, 1 / total, 0)[None], exponentials.T)
        return sums, jnp.where(used, logs, 0).sum()

    def accumulate_block(
        index: Int[Array, ""] | int,
    ) -> tuple[Float[Array, "lifted components"], Array]:
        # The last block overlaps the one before it, which saves padding a copy of the vectors.
        start = jnp.minimum(index * size, rows - size)
        fresh = start + jnp.arange(size) >= index * size
        used = jax.lax.dynamic_slice_in_dim(mask, start, size) & fresh
        own = jax.lax.dynamic_slice_in_dim(vectors, start, size)
        if size <= _GROUP_ROWS:
            return accumulate_group(own, used)
        sums, logs = jax.vmap(accumulate_group)(
            *split_groups(own, used, -(-size // _GROUP_ROWS), _GROUP_ROWS)
        )
        return sums.sum(0), logs.sum()

    nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(accumulate_block, 0))
    sums, log_likelihood = jax.lax.fori_loop(
        0, blocks, lambda i, so_far: add_trees(so_far, accumulate_block(i)), nothing
    )
    return Statistics(sums[-1], sums[:dims].T, sums[dims:-1].T, log_likelihood)
