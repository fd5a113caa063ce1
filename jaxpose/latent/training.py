"""The pure steps of EM for the latent model: `init`, `statistics`, `update` and `objective`."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxpose._numerics.arrays import AnyArray, Labels
from jaxpose._numerics.labels import encode_identities
from jaxpose._numerics.linalg import (
    einsum,
    invert_cholesky,
    make_identity,
    matmul,
    multiply_transposed,
)
from jaxpose.latent.inference import validate_vectors
from jaxpose.latent.model import (
    LatentModel,
    compute_projection,
    compute_set_precision,
    encode_poses,
    factor_posterior,
    make_pose_weights,
)

NOISE_FLOOR = 1e-4
"""The minimum noise variance, as a fraction of that dimension's variance in the data."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Statistics:
    """Sums over images, with `z = [h; w]`. Those of disjoint groups of people add."""

    images: Float[Array, " poses"]
    squares: Float[Array, "poses dims"]
    """Σ (x − μ_k)²"""
    cross: Float[Array, "poses dims latent"]
    """Σ (x − μ_k) E[z]ᵀ"""
    moments: Float[Array, "poses latent latent"]
    """Σ E[z zᵀ]"""
    people: Float[Array, ""]
    identity_moments: Float[Array, "identity identity"]
    """Σ E[h hᵀ], once a person."""
    log_likelihood: Float[Array, ""]


class View(NamedTuple):
    """The images of one pose. Zeros may pad any axis.

    `h` depends only on the mean of a person's images. The deviations from that mean affect only
    `w`, through their scatter matrix.
    """

    means: Float[AnyArray, "rows dims"]
    """The mean of x − μ_k over some images of one person."""
    images: Float[AnyArray, " rows"]
    """The number of images in each mean."""
    slots: Int[AnyArray, "rows 2"]
    """Each mean's person, as an index into `Batch.occupied`."""
    squares: Float[AnyArray, " dims"]
    """Σ (x − μ_k)²"""
    deviations: Float[AnyArray, "others dims"] | None = None
    """Rows whose scatter is that of the images about those means."""
    scatter: Float[AnyArray, "dims dims"] | None = None
    """In place of `deviations`, where those are many and the dimensions few."""

    def multiply_scatter(
        self, columns: Float[Array, "dims columns"]
    ) -> Float[Array, "dims columns"]:
        """The scatter times `columns`."""
        if self.scatter is not None:
            return matmul(self.scatter, columns)
        if self.deviations is None:
            return jnp.zeros_like(columns)
        return multiply_transposed(matmul(self.deviations, columns), self.deviations).T


class Batch(NamedTuple):
    """All the images of some people, laid out so that the E-step is plain matrix products.

    People are grouped in blocks. Those in one block have equal counts, and share a factorisation.
    """

    views: tuple[View, ...]
    counts: Float[AnyArray, "blocks poses"]
    occupied: Bool[AnyArray, "blocks width"]


@partial(jax.jit, static_argnames=("identity_factors", "within_factors", "poses"))
def init(
    key: Array,
    mean: Float[AnyArray, "poses dims"],
    variance: Float[AnyArray, "poses dims"],
    *,
    identity_factors: int,
    within_factors: int,
    poses: tuple[Hashable, ...] | None = None,
) -> LatentModel:
    """An initial model for EM, from each pose's mean and variance, with small random bases."""
    noise = jnp.maximum(variance, _floor_variance(jnp.mean(variance, 0))[None] * NOISE_FLOOR)
    shape = (1, noise.shape[1], identity_factors + within_factors)
    # All poses share one draw, so that each factor initially has the same meaning in them.
    bases = jax.random.normal(key, shape, noise.dtype) * jnp.sqrt(noise / shape[1])[..., None]
    identity_basis, within_basis = jnp.split(bases, [identity_factors], axis=-1)
    return LatentModel(jnp.asarray(mean), identity_basis, within_basis, noise, poses)


def statistics(
    model: LatentModel,
    vectors: Float[AnyArray, "rows dims"],
    identities: Labels,
    poses: Labels | None = None,
    mask: Bool[AnyArray, " rows"] | None = None,
    *,
    people: int | None = None,
) -> Statistics:
    """The E-step. All the images of a person must be in one call."""
    vectors, mask = validate_vectors(model, vectors, mask)
    names, owners = encode_identities(identities, len(vectors), people)
    indices = encode_poses(model, poses, len(vectors), mask)
    return _accumulate_rows(model, vectors, owners, indices, mask, len(names))


@partial(jax.jit, static_argnames="people")
def _accumulate_rows(
    model: LatentModel,
    vectors: Float[Array, "rows dims"],
    owners: Int[Array, " rows"],
    indices: Int[Array, " rows"],
    mask: Bool[Array, " rows"] | None,
    people: int,
) -> Statistics:
    # Shapes cannot depend on traced labels: every view gets every row, and every person a block.
    weights = make_pose_weights(model, indices)
    if mask is not None:
        weights = jnp.where(mask[:, None], weights, 0)
    weights = jnp.where(owners[:, None] < people, weights, 0)
    slots = jnp.column_stack([owners, jnp.zeros_like(owners)])
    views = []
    for mean, weight in zip(model.mean, weights.T, strict=True):
        residuals = (vectors.astype(mean.dtype) - mean[None]) * weight[:, None]
        views.append(View(residuals, weight, slots, (residuals**2).sum(0)))
    counts = jax.ops.segment_sum(weights, owners, people)
    return accumulate_batch(model, Batch(tuple(views), counts, counts.any(1, keepdims=True)))


@jax.jit
def accumulate_batch(model: LatentModel, batch: Batch) -> Statistics:
    """The E-step on a `Batch`: a few products over each pose's images, and small matrices."""
    projection = compute_projection(model)
    factors = model.identity_basis.shape[-1]
    directions = jnp.concatenate([projection.identity, projection.within], axis=-1)
    projected = [matmul(view.means, directions[k]) for k, view in enumerate(batch.views)]

    information = jnp.zeros((*batch.occupied.shape, factors), model.mean.dtype)
    for view, rows in zip(batch.views, projected, strict=True):
        information = information.at[*view.slots.T].add(view.images[:, None] * rows[:, :factors])
    root, log_determinant = factor_posterior(
        compute_set_precision(projection, jnp.asarray(batch.counts))
    )
    covariance = matmul(root.mT, root)
    whitened = matmul(information, root.mT)
    block_means = matmul(whitened, root)
    identity = jax.lax.collapse(block_means, 0, 2)

    members = batch.occupied.sum(1, dtype=identity.dtype)
    block_images = batch.counts * members[:, None]
    images = block_images.sum(0)
    squares = jnp.stack([view.squares for view in batch.views])
    distance = (squares / model.noise).sum() - (whitened**2).sum()

    cross, moments = [], []
    for k, (view, rows) in enumerate(zip(batch.views, projected, strict=True)):
        own = block_means[*view.slots.T]
        unexplained = matmul(rows[:, factors:], projection.within_root[k])
        latent = jnp.hstack([own, unexplained + matmul(own, projection.coupling[k].T)])
        weighted = view.images[:, None] * latent
        # An image's E[w] is that of its person's mean, plus B_kᵀ times its deviation.
        slope = matmul(projection.within[k], projection.within_root[k])
        pulled = view.multiply_scatter(slope)
        cross.append(multiply_transposed(weighted, view.means).T.at[:, factors:].add(pulled))
        of_means = multiply_transposed(weighted, latent)
        moments.append(of_means.at[factors:, factors:].add(multiply_transposed(slope, pulled)))
        distance -= (view.images[:, None] * rows[:, factors:] ** 2).sum()
        distance -= (model.within_basis[k] / model.noise[k][:, None] * pulled).sum()

    # Cov[z] = [I; L] C [I; L]ᵀ, plus Q in the corner of w.
    lift = jnp.concatenate([make_identity(projection.precision), projection.coupling], axis=1)
    spread = matmul(matmul(lift, einsum("bk,bij->kij", block_images, covariance)), lift.mT)
    spread = spread.at[:, factors:, factors:].add(
        images[:, None, None] * matmul(projection.within_root.mT, projection.within_root)
    )
    normaliser = (images * projection.log_normaliser).sum() + (members * log_determinant).sum()
    return Statistics(
        images=images,
        squares=squares,
        cross=jnp.stack(cross),
        moments=jnp.stack(moments) + spread,
        people=members.sum(),
        identity_moments=multiply_transposed(identity, identity)
        + einsum("b,bij->ij", members, covariance),
        log_likelihood=-(distance + normaliser) / 2,
    )


@partial(jax.jit, static_argnames="expand")
def update(
    model: LatentModel,
    stats: Statistics,
    ridge: float = 0.0,
    *,
    shrinkage: float = 0.0,
    expand: bool = False,
) -> LatentModel:
    """The M-step. The means stay as they are, and so does a pose that has no images.

    `ridge` times the data's mean variance is added to every noise variance. With `expand` the
    step also fits the covariance of `z` and folds it into the bases (parameter-expanded EM):
    the fixed points are the same, and are reached in far fewer iterations.

    `shrinkage` moves each pose's statistics that share of the way to those of all poses. At 1
    the poses differ in their means alone. Between 0 and 1 the step maximises no one objective.
    """
    stats = _shrink_statistics(stats, shrinkage)
    factors = model.identity_basis.shape[-1]
    seen = stats.images[:, None, None] > 0
    images = jnp.maximum(stats.images, 1)[:, None, None]
    eye = make_identity(stats.moments)
    inverse_root = invert_cholesky(jnp.where(seen, stats.moments / images, eye))
    # The regression of x on z, with z whitened so that its squares are the variance explained.
    whitened = matmul(stats.cross / images, inverse_root.mT)

    variance = _pool_variance(stats)
    noise = stats.squares / images[..., 0] - (whitened**2).sum(-1) + ridge * variance.mean()
    noise = jnp.maximum(noise, _floor_variance(variance)[None] * NOISE_FLOOR)

    to_bases = inverse_root
    if expand:
        spread = stats.identity_moments / stats.people
        prior = matmul(spread, invert_cholesky(spread).T)
        expanded = eye.at[:, :factors, :factors].set(
            matmul(inverse_root[:, :factors, :factors], prior[None])
        )
        # A pose with no more images than factors cannot estimate the covariance of z.
        to_bases = jnp.where((seen & (images <= eye.shape[-1] + 1)).any(), to_bases, expanded)
    bases = matmul(whitened, to_bases)
    return replace(
        model,
        identity_basis=jnp.where(seen, bases[..., :factors], model.identity_basis),
        within_basis=jnp.where(seen, bases[..., factors:], model.within_basis),
        noise=jnp.where(seen[..., 0], noise, model.noise),
    )


@jax.jit
def objective(model: LatentModel, stats: Statistics, ridge: float = 0.0) -> Float[Array, ""]:
    """What EM never lowers, per image: the log-likelihood less `½ c Σ_k n_k tr Σ_k⁻¹`.

    `c` is the constant that `ridge` adds to the noise, and `stats` are those of `model`.
    """
    constant = ridge * _pool_variance(stats).mean()
    penalty = constant * (stats.images[:, None] / model.noise).sum() / 2
    return (stats.log_likelihood - penalty) / stats.images.sum()


def _shrink_statistics(stats: Statistics, fraction: float) -> Statistics:
    """The sums over all poses stay as they are."""
    portions = stats.images / stats.images.sum()
    mixing = (1 - fraction) * jnp.eye(len(portions), dtype=portions.dtype) + fraction * portions[
        :, None
    ]
    blend = partial(einsum, "kj,j...->k...", mixing)
    squares, cross, moments = map(blend, (stats.squares, stats.cross, stats.moments))
    return replace(stats, squares=squares, cross=cross, moments=moments)


def _pool_variance(stats: Statistics) -> Float[Array, " dims"]:
    return stats.squares.sum(0) / stats.images.sum()


def _floor_variance(variance: Float[Array, " dims"]) -> Float[Array, " dims"]:
    """Each dimension's variance, with a floor for constant dimensions."""
    return jnp.maximum(variance, 1e-6 * variance.mean())
