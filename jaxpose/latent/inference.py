"""Inference on the identity `h`: evidence, densities, likelihood ratios and predictions."""

import math
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxpose._numerics.arrays import AnyArray, Labels, check_vectors, convert_to_array, split_mask
from jaxpose._numerics.labels import encode_identities
from jaxpose._numerics.linalg import einsum, matmul
from jaxpose.latent.model import (
    LatentModel,
    Projection,
    compute_projection,
    compute_set_precision,
    encode_poses,
    factor_posterior,
    make_pose_weights,
)

_FEW_KINDS = 8


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Evidence:
    """The sufficient statistics for `h` of sets of images, each set of one person.

    Sets that hold the same number of images of each pose are of one *kind*, and share every
    matrix factorisation.
    """

    information: Float[Array, "sets identity"]
    """b = Σ A_kᵀ (x − μ_k)"""
    kind: Int[Array, " sets"]
    """Each set's row of `counts`."""
    counts: Float[Array, "kinds poses"]


def evidence(
    model: LatentModel,
    vectors: Float[AnyArray, "rows dims"],
    poses: Labels | None = None,
    mask: Bool[AnyArray, " rows"] | None = None,
) -> Evidence:
    """Each image as a set of its own. A row that `mask` marks false is an empty set."""
    vectors, mask = validate_vectors(model, vectors, mask)
    return compute_evidence(model, vectors, encode_poses(model, poses, len(vectors), mask), mask)


def pool(images: Evidence, identities: Labels, *, people: int | None = None) -> Evidence:
    """Sum the evidence of each person. The result follows the sorted labels."""
    names, owners = encode_identities(identities, len(images.kind), people)
    kind_count = people or count_possible_kinds(owners, len(images.counts))
    return sum_evidence(images, owners, len(names), kind_count)


def count_possible_kinds(owners: Int[AnyArray, " rows"], row_kind_count: int) -> int:
    """An upper bound on the kinds of set that pooling gives, whatever the kinds of the rows are.

    It depends on the identity labels alone, so an array shape never depends on a traced pose.
    """
    sizes, people = np.unique(np.bincount(np.asarray(owners)), return_counts=True)
    multisets = (math.comb(size + row_kind_count - 1, size) for size in sizes.tolist())
    return sum(map(min, people.tolist(), multisets))


@partial(jax.jit, static_argnames=("people", "kind_count", "max_images"))
def sum_evidence(
    images: Evidence,
    owners: Int[Array, " rows"],
    people: int,
    kind_count: int,
    max_images: float = math.inf,
) -> Evidence:
    """`pool` into at most `kind_count` kinds, with each pose's count clipped to `max_images`."""
    information = jax.ops.segment_sum(images.information, owners, people)
    counts = jax.ops.segment_sum(images.counts[images.kind], owners, people)
    counts = jnp.minimum(counts, max_images)
    if kind_count in (1, people):
        return Evidence(information, jnp.arange(people) % kind_count, counts[:kind_count])
    kinds, kind = jnp.unique(counts, axis=0, size=kind_count, return_inverse=True)
    return Evidence(information, kind.ravel(), kinds)


@jax.jit
def identity_mean(model: LatentModel, sets: Evidence) -> Float[Array, "sets identity"]:
    """The posterior mean of each set's `h`: a pose-free description of the person."""
    return _compute_posterior(compute_projection(model), sets)[0]


@jax.jit
def identity_matrix(model: LatentModel) -> Float[Array, "poses dims identity"]:
    """`A_k (I + J_k)⁻¹`: one image's `identity_mean` is `x − μ_k` times this."""
    projection = compute_projection(model)
    root, _ = factor_posterior(projection.precision)
    return matmul(matmul(projection.identity, root.mT), root)


@jax.jit
def log_likelihood_ratio(
    model: LatentModel, left: Evidence, right: Evidence
) -> Float[Array, "left right"]:
    """`log P(a, b | one person) − log P(a) − log P(b)` for every pair of sets.

    The paper's score (the ratio after equation 4) is this plus `log P(probe)`, so it ranks
    people alike. The cost is one matrix product for each kind on the side with fewer kinds.
    """
    if len(left.counts) < len(right.counts):
        return log_likelihood_ratio(model, right, left).T
    projection = compute_projection(model)
    left_precision = compute_set_precision(projection, left.counts)
    _, left_alone = _compute_posterior(projection, left)
    _, right_alone = _compute_posterior(projection, right)
    left_kinds = jax.nn.one_hot(left.kind, len(left.counts), dtype=left_alone.dtype)

    def score_kind(kind: Int[Array, ""]) -> Float[Array, "left right"]:
        precision = left_precision + compute_set_precision(projection, right.counts[kind][None])
        root, log_determinant = factor_posterior(precision)
        pulled, left_square = _solve_by_kind(root, left.kind, left.information)
        left_term = left_square - log_determinant[left.kind]
        right_term = jax.lax.map(lambda one: (matmul(right.information, one.T) ** 2).sum(1), root)
        # The terms that depend on only one side are added as extra columns of the product.
        rows = jnp.column_stack([pulled, left_term / 2 - left_alone, left_kinds])
        columns = jnp.column_stack(
            [right.information, jnp.ones_like(right_alone), right_term.T / 2 - right_alone[:, None]]
        )
        return matmul(rows, jnp.where(right.kind[:, None] == kind, columns, 0).T)

    first = score_kind(jnp.asarray(0))
    if len(right.counts) == 1:
        return first
    return jax.lax.fori_loop(1, len(right.counts), lambda k, sum: sum + score_kind(k), first)


def log_density(
    model: LatentModel,
    vectors: Float[AnyArray, "rows dims"],
    identities: Labels,
    poses: Labels | None = None,
    mask: Bool[AnyArray, " rows"] | None = None,
    *,
    people: int | None = None,
) -> Float[Array, " people"]:
    """The log of the joint density of each person's images, in the order of the sorted labels."""
    names, owners = encode_identities(identities, len(vectors), people)
    vectors, mask = validate_vectors(model, vectors, mask)
    indices = encode_poses(model, poses, len(vectors), mask)
    sets = pool(compute_evidence(model, vectors, indices, mask), identities, people=people)
    return _compute_log_density(model, vectors, indices, mask, owners, sets, len(names))


def predict(
    model: LatentModel, vectors: Float[AnyArray, "rows dims"], poses: Labels | None = None
) -> Float[Array, "rows poses dims"]:
    """The expected view of each image's person in every pose: `μ_k + F_k E[h]`."""
    identity = identity_mean(model, evidence(model, convert_to_array(vectors), poses))
    return model.mean[None] + einsum("kdh,nh->nkd", model.identity_basis, identity)


def validate_vectors(
    model: LatentModel, vectors: Float[AnyArray, "rows dims"], mask: Bool[AnyArray, " rows"] | None
) -> tuple[Float[AnyArray, "rows dims"], Bool[AnyArray, " rows"] | None]:
    """`vectors` and their mask, validated against the model, with masked rows set to zero."""
    vectors, mask = split_mask(vectors, mask)
    if mask is not None and vectors.ndim == 2:
        vectors = jnp.where(jnp.asarray(mask)[:, None], vectors, 0)
    check_vectors(vectors, model.mean.shape[1])
    return vectors, mask


@jax.jit
def compute_evidence(
    model: LatentModel,
    vectors: Float[Array, "rows dims"],
    indices: Int[Array, " rows"],
    mask: Bool[Array, " rows"] | None,
) -> Evidence:
    """`evidence` without validation, for poses that are already indices in the model."""
    residuals = vectors.astype(model.mean.dtype) - model.mean[indices]
    information = _project_by_pose(model, indices, residuals, compute_projection(model).identity)
    poses = len(model.mean)
    if mask is None:
        return Evidence(information, indices, jnp.eye(poses, dtype=information.dtype))
    return Evidence(
        jnp.where(mask[:, None], information, 0),
        jnp.where(mask, indices, poses),
        jnp.eye(poses + 1, poses, dtype=information.dtype),
    )


@partial(jax.jit, static_argnames="people")
def _compute_log_density(
    model: LatentModel,
    vectors: Float[Array, "rows dims"],
    indices: Int[Array, " rows"],
    mask: Bool[Array, " rows"] | None,
    owners: Int[Array, " rows"],
    sets: Evidence,
    people: int,
) -> Float[Array, " people"]:
    projection = compute_projection(model)
    residuals = vectors.astype(model.mean.dtype) - model.mean[indices]
    within = _project_by_pose(model, indices, residuals, projection.within)
    distance = (residuals**2 / model.noise[indices]).sum(1) - (within**2).sum(1)
    images = -(distance + projection.log_normaliser[indices]) / 2
    if mask is not None:
        images = jnp.where(mask, images, 0)
    return jax.ops.segment_sum(images, owners, people) + _compute_posterior(projection, sets)[1]


def _project_by_pose(
    model: LatentModel,
    indices: Int[Array, " rows"],
    residuals: Float[Array, "rows dims"],
    matrices: Float[Array, "poses dims columns"],
) -> Float[Array, "rows columns"]:
    products = einsum("nd,kdc->nkc", residuals, matrices)
    return (products * make_pose_weights(model, indices)[..., None]).sum(1)


def _compute_posterior(
    projection: Projection, sets: Evidence
) -> tuple[Float[Array, "sets identity"], Float[Array, " sets"]]:
    """Each set's E[h], and `g(b, J) = ½ bᵀ (I + J)⁻¹ b − ½ log |I + J|`."""
    root, log_determinant = factor_posterior(compute_set_precision(projection, sets.counts))
    mean, square = _solve_by_kind(root, sets.kind, sets.information)
    return mean, (square - log_determinant[sets.kind]) / 2


def _solve_by_kind(
    roots: Float[Array, "kinds n n"], kind: Int[Array, " rows"], rows: Float[Array, "rows n"]
) -> tuple[Float[Array, "rows n"], Float[Array, " rows"]]:
    """`Rᵀ R b` and `bᵀ Rᵀ R b` for each row `b`, with the root of its kind."""
    whitened = _multiply_by_kind(roots, kind, rows)
    return _multiply_by_kind(roots.mT, kind, whitened), (whitened**2).sum(1)


def _multiply_by_kind(
    matrices: Float[Array, "kinds n n"], kind: Int[Array, " rows"], rows: Float[Array, "rows n"]
) -> Float[Array, "rows n"]:
    """The matrix of each row's kind, times that row."""
    if len(matrices) <= _FEW_KINDS:
        # Multiplying by all of a few matrices beats gathering one for each row.
        return einsum("rj,kij->rki", rows, matrices)[jnp.arange(len(rows)), kind]
    return (matrices[kind] * rows[:, None, :]).sum(-1)
