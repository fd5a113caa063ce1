"""Transforms of a mixture's parameters, and their maximum-likelihood estimates (sections 5, 6)."""

from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxpose.errors import DataError
from jaxpose.gmm.density import MIN_COUNT, Statistics
from jaxpose.gmm.least_squares import solve_least_squares
from jaxpose.gmm.model import Frame, GaussianMixture, change_frame


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Transform:
    """The parameters Ψ of section 7 for each Gaussian, as differences from the identity."""

    shift: Float[Array, "*transforms components dims"]
    """Δ of equation 9, or the first column of W in equation 6."""
    slope: Float[Array, "*transforms components dims regressors"]
    """The rest of W minus the identity: whole rows, only the diagonal, or no columns."""
    log_variance_ratio: Float[Array, "*transforms components dims"]
    """The logarithm of H's diagonal, in equation 8."""
    log_weight_ratio: Float[Array, "*transforms components"]
    """Zero, unless MAP was asked to adapt the weights."""
    frame: Frame

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.shift.shape[:-2]


def make_identity_transform(model: GaussianMixture, regressors: int = 0) -> Transform:
    """The transform that changes nothing, for each model of a batch."""
    zeros = jnp.zeros_like(model.scaled_means)
    slope = jnp.zeros((*zeros.shape, regressors), zeros.dtype)
    return Transform(zeros, slope, zeros, zeros[..., 0], model.frame)


def apply_transform(transform: Transform, model: GaussianMixture) -> GaussianMixture:
    """Equations 6, 8 and 9, for one transform and model, or for two batches of one shape."""
    model = change_frame(model, transform.frame)
    regressors = _select_regressors(model.scaled_means, transform.slope.shape[-1])
    weights = model.weights * jnp.exp(transform.log_weight_ratio)
    return replace(
        model,
        weights=weights / weights.sum(-1, keepdims=True),
        scaled_means=model.scaled_means + transform.shift + (transform.slope * regressors).sum(-1),
        scaled_variances=model.scaled_variances * jnp.exp(transform.log_variance_ratio),
    )


def undo_slope(
    transform: Transform, moves: Float[Array, "components dims"]
) -> Float[Array, "components dims"]:
    """Solve for the mean offsets that the linear part of `transform` maps to `moves`."""
    components, dims, regressors = transform.slope.shape
    if regressors == 0:
        return moves
    eye = jnp.eye(dims, dtype=moves.dtype)[None]
    matrices = eye + (transform.slope if regressors > 1 else transform.slope * eye)
    groups = jnp.repeat(jnp.arange(components), dims)
    return solve_least_squares(matrices.reshape(-1, dims), moves.ravel(), groups, components)


def difference(before: GaussianMixture, after: GaussianMixture) -> Transform:
    """UBMdiff: how each mean has moved, and how each variance has scaled."""
    after = change_frame(after, before.frame)
    return replace(
        make_identity_transform(after),
        shift=after.scaled_means - before.scaled_means,
        log_variance_ratio=jnp.log(after.scaled_variances / before.scaled_variances),
    )


@partial(jax.jit, static_argnames="count")
def regression_classes(model: GaussianMixture, count: int) -> Int[Array, " components"]:
    """Each Gaussian's class (section 5.3), by complete linkage.

    The distance between two means is Mahalanobis's, under the sum of their variances.
    """
    size = model.components
    if not 1 <= count <= size:
        raise DataError(f"classes must be from 1 to the {size} components; got {count}")
    indices = jnp.arange(size)
    if count in (1, size):
        return indices % count
    means, variances = model.scaled_means, model.scaled_variances
    distances = ((means[:, None] - means[None]) ** 2 / (variances[:, None] + variances[None])).sum(
        2
    )

    def merge_nearest(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        distances, leaders = state
        kept, absorbed = jnp.unravel_index(distances.argmin(), distances.shape)
        farthest = jnp.maximum(distances[kept], distances[absorbed])
        distances = distances.at[kept].set(farthest).at[:, kept].set(farthest)
        distances = distances.at[absorbed].set(jnp.inf).at[:, absorbed].set(jnp.inf)
        return distances, jnp.where(leaders == absorbed, kept, leaders)

    apart = jnp.fill_diagonal(distances, jnp.inf, inplace=False)
    leaders = jax.lax.fori_loop(0, size - count, merge_nearest, (apart, indices))[1]
    return (jnp.cumsum(leaders == indices) - 1)[leaders]


def fit_means(
    model: GaussianMixture,
    stats: Statistics,
    classes: Int[Array, " components"],
    count: int,
    regressors: int,
) -> Transform:
    """The most likely transform of the means, shared within each of `count` classes.

    No `regressors` gives MLS (equation 10), one gives diagonal MLLR, and one a dimension gives full
    MLLR. A class with too few Gaussians gets the solution nearest the identity.
    """
    means = model.scaled_means
    counts = jnp.maximum(stats.counts, MIN_COUNT)[:, None]
    roots = jnp.where(counts > MIN_COUNT, jnp.sqrt(counts / model.scaled_variances), 0)
    extended = jnp.concatenate(
        [jnp.ones_like(means)[..., None], _select_regressors(means, regressors)], 2
    )
    solve = jax.vmap(partial(solve_least_squares, groups=classes, count=count), 1, 1)
    rows = solve(roots[..., None] * extended, roots * (stats.first / counts - means))[classes]
    return replace(make_identity_transform(model), shift=rows[..., 0], slope=rows[..., 1:])


def fit_variances(
    model: GaussianMixture,
    transform: Transform,
    stats: Statistics,
    classes: Int[Array, " components"],
    count: int,
    floor: float,
) -> Transform:
    """`transform` with the most likely diagonal H for its means (section 5.2), at least `floor`."""
    scatter = (
        stats.recentre(apply_transform(transform, model).scaled_means).second
        / model.scaled_variances
    )
    scatter, counts = (jax.ops.segment_sum(x, classes, count) for x in (scatter, stats.counts))
    ratios = jnp.maximum(scatter / jnp.maximum(counts, MIN_COUNT)[:, None], floor)
    ratios = jnp.where(counts[:, None] > MIN_COUNT, ratios, 1)
    return replace(transform, log_variance_ratio=jnp.log(ratios)[classes])


def _select_regressors(
    means: Float[Array, "*models components dims"], count: int
) -> Float[Array, "*models components dims count"]:
    """For each entry of a mean, the entries that its change depends on: all, itself, or none."""
    entries = means[..., None, :] if count > 1 else means[..., None][..., :count]
    return jnp.broadcast_to(entries, (*means.shape, count))
