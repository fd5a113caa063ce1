"""The pure steps of training a mixture: k-means initialisation, the E-step and the M-step."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxpose._numerics.arrays import (
    AnyArray,
    check_matrix,
    check_vectors,
    is_traced,
    split_mask,
    validate_mask,
)
from jaxpose.errors import DataError
from jaxpose.gmm.density import MIN_COUNT, Statistics, accumulate_statistics, check_densities
from jaxpose.gmm.model import Frame, GaussianMixture, check_unbatched

VARIANCE_FLOOR = 1e-4
"""As a fraction of the data's variance. Below it, float32 densities lose their precision."""

_LLOYD_STEPS = 10
_OUTLIER_RANGES = 20
"""A value is an outlier beyond this multiple of the range between the 5% and 95% quantiles."""


def init(
    key: Array,
    vectors: Float[AnyArray, "rows dims"],
    components: int,
    mask: Bool[AnyArray, " rows"] | None = None,
    *,
    variance_floor: float = VARIANCE_FLOOR,
) -> GaussianMixture:
    """The weights, means and variances of k-means clusters, seeded by k-means++.

    The model takes its frame from these vectors, and distances are measured in it.
    """
    vectors, mask = split_mask(vectors, mask)
    mask = validate_mask(mask, vectors.shape[:1])
    check_vectors(vectors, mask=mask)
    if components < 1 or not (len(vectors) and (is_traced(mask) or mask.any())):
        raise DataError("a mixture needs at least one component, and vectors to start from")
    return _run_kmeans(key, vectors, mask, components, variance_floor)


def statistics(
    model: GaussianMixture,
    vectors: Float[AnyArray, "rows dims"],
    mask: Bool[AnyArray, " rows"] | None = None,
) -> Statistics:
    """The E-step. Statistics under one model are additive, so `em.add_trees` merges them."""
    check_unbatched(model)
    vectors, mask = split_mask(vectors, mask)
    check_matrix(vectors, model.dimensions)
    if len(vectors) == 0:
        vectors, mask = jnp.zeros((1, model.dimensions), model.weights.dtype), jnp.zeros(1, bool)
    stats = accumulate_statistics(model, vectors, mask)
    check_densities(stats.log_likelihood)
    return stats


@jax.jit
def update(
    model: GaussianMixture, stats: Statistics, variance_floor: float = VARIANCE_FLOOR
) -> GaussianMixture:
    """The M-step. An empty Gaussian keeps its mean and variance, with a negligible weight."""
    counts = jnp.maximum(stats.counts, MIN_COUNT)
    seen = (stats.counts > MIN_COUNT)[..., None]
    means = stats.first / counts[..., None]
    # Far from the centre, as at an outlier, a Gaussian must be wider to keep the same precision.
    floor = variance_floor * jnp.maximum(1, (means / 4) ** 2)
    variances = jnp.maximum(stats.second / counts[..., None] - means**2, floor)
    return replace(
        model,
        weights=counts / counts.sum(-1, keepdims=True),
        scaled_means=jnp.where(seen, means, model.scaled_means),
        scaled_variances=jnp.where(seen, variances, model.scaled_variances),
    )


def objective(stats: Statistics) -> Float[Array, ""]:
    """The mean log-likelihood of a vector, which EM never lowers."""
    return stats.log_likelihood / stats.counts.sum(-1)


def _estimate_frame(vectors: Float[Array, "rows dims"], kept: Bool[Array, "rows 1"]) -> Frame:
    """Each column's mean and deviation, with outliers clipped. A constant column has scale 1.

    One sentinel such as 99999 would otherwise set the variance floor above every real variance.
    """
    vectors = jax.lax.stop_gradient(vectors)
    tails = jnp.array([0.05, 0.95], vectors.dtype)
    low, high = jnp.nanquantile(jnp.where(kept, vectors, jnp.nan), tails, 0, method="nearest")
    extent = jnp.where(high > low, _OUTLIER_RANGES * (high - low), jnp.inf)[None]
    offsets = jnp.where(kept, jnp.clip(vectors - low[None], -extent, extent), 0)
    # Scaled by the maximum, so that squares neither overflow nor underflow.
    peak = jnp.abs(offsets).max(0)
    unit = jnp.where(peak > 0, peak, 1)
    deviation = (offsets / unit[None]).std(0, where=kept) * unit
    return Frame(low + offsets.mean(0, where=kept), jnp.where(peak > 0, deviation, 1))


@partial(jax.jit, static_argnames="components")
def _run_kmeans(
    key: Array,
    vectors: Float[Array, "rows dims"],
    mask: Bool[Array, " rows"],
    components: int,
    variance_floor: float,
) -> GaussianMixture:
    kept, vectors = mask[:, None], vectors.astype(jnp.promote_types(vectors.dtype, jnp.float32))
    frame = _estimate_frame(vectors, kept)
    scaled = jnp.where(kept, vectors - frame.centre[None], 0) / frame.scale[None]
    means = _draw_seeds(key, scaled, mask, components)
    even = jnp.full(components, 1 / components, means.dtype)
    broad = GaussianMixture(even, means, jnp.ones_like(means), frame)

    def run_lloyd_step(_: int, model: GaussianMixture) -> GaussianMixture:
        # With equal weights and variances this narrow, the E-step picks the nearest mean.
        narrow = replace(model, weights=even, scaled_variances=jnp.full_like(means, VARIANCE_FLOOR))
        return update(model, accumulate_statistics(narrow, vectors, mask), variance_floor)

    return jax.lax.fori_loop(0, _LLOYD_STEPS, run_lloyd_step, broad)


def _draw_seeds(
    key: Array, vectors: Float[Array, "rows dims"], mask: Bool[Array, " rows"], count: int
) -> Float[Array, "count dims"]:
    """Each seed is drawn in proportion to its squared distance from the nearest earlier one."""
    far = 1e20

    def draw_seed(
        nearest: Float[Array, " rows"], key: Array
    ) -> tuple[Array, Float[Array, " dims"]]:
        seed = jax.random.choice(key, vectors, p=jnp.where(mask, nearest + 1 / far, 0))
        return jnp.minimum(nearest, ((vectors - seed[None]) ** 2).sum(1)), seed

    return jax.lax.scan(draw_seed, jnp.full_like(vectors[:, 0], far), jax.random.split(key, count))[
        1
    ]
