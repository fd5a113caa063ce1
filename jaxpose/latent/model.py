"""The model `x = μ_k + F_k h + G_k w + ε`, and the small matrices that stand for its inverse."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxpose._numerics.arrays import AnyArray, Labels, check_labels, is_traced
from jaxpose._numerics.labels import encode_labels
from jaxpose._numerics.linalg import (
    einsum,
    invert_cholesky,
    make_identity,
    matmul,
    multiply_transposed,
)
from jaxpose.errors import DataError


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LatentModel:
    """Tied PLDA (equation 3). PLDA has one pose; tied factor analysis has no `within` columns."""

    mean: Float[Array, "poses dims"]
    """μ_k"""
    identity_basis: Float[Array, "poses dims identity"]
    """F_k"""
    within_basis: Float[Array, "poses dims within"]
    """G_k"""
    noise: Float[Array, "poses dims"]
    """The diagonal of Σ_k."""
    poses: tuple[Hashable, ...] | None = field(default=None, metadata={"static": True})
    """The label of each pose. `None` stands for 0, 1, 2 and so on."""


class Projection(NamedTuple):
    """What inference needs of each pose, by the Woodbury identity, with no D×D matrix."""

    identity: Float[Array, "poses dims identity"]
    """A_k = (G_k G_kᵀ + Σ_k)⁻¹ F_k"""
    within: Float[Array, "poses dims within"]
    """Σ_k⁻¹ G_k R_kᵀ"""
    precision: Float[Array, "poses identity identity"]
    """J_k = F_kᵀ A_k, which one image adds to the precision of `h`."""
    coupling: Float[Array, "poses within identity"]
    """L_k, the slope of E[w] in `h`."""
    within_root: Float[Array, "poses within within"]
    """R_k, where Q_k = R_kᵀ R_k is the covariance of `w` given `h` and the image."""
    log_normaliser: Float[Array, " poses"]
    """log |2π (G_k G_kᵀ + Σ_k)|"""


@jax.jit
def compute_checksum(model: LatentModel) -> UInt32[Array, ""]:
    """The sum of the parameters' float32 bits. An integer sum is the same on every device."""
    leaves = (jax.lax.stop_gradient(leaf).astype(jnp.float32) for leaf in jax.tree.leaves(model))
    sums = [jax.lax.bitcast_convert_type(leaf, jnp.uint32).sum(dtype=jnp.uint32) for leaf in leaves]
    return jnp.stack(sums).sum(dtype=jnp.uint32)


def compute_projection(model: LatentModel) -> Projection:
    """Derive each pose's `Projection`."""
    inverse_noise = 1 / model.noise[..., None]
    gram = multiply_transposed(model.within_basis * inverse_noise, model.within_basis)
    root, log_determinant = factor_posterior(gram)
    whitened = matmul(model.within_basis, root.mT)
    within = whitened * inverse_noise
    overlap = multiply_transposed(within, model.identity_basis)
    coupling = -matmul(root.mT, overlap)
    remainder = model.identity_basis - matmul(whitened, overlap)
    identity = remainder * inverse_noise
    # As a sum of squares J stays positive semi-definite in float32; Fᵀ A does not.
    precision = multiply_transposed(remainder, identity) + matmul(coupling.mT, coupling)
    log_normaliser = jnp.log(2 * jnp.pi * model.noise).sum(-1) + log_determinant
    return Projection(identity, within, precision, coupling, root, log_normaliser)


def factor_posterior(
    precision: Float[Array, "*batch n n"],
) -> tuple[Float[Array, "*batch n n"], Float[Array, " *batch"]]:
    """`R` with `Rᵀ R = (I + J)⁻¹`, and `log |I + J|`: a standard normal after evidence `J`.

    Apply the two factors in turn. Their product loses its small eigenvalues to rounding, and
    those belong to the directions that the images determine best.
    """
    root = invert_cholesky(make_identity(precision) + precision)
    return root, -2 * jnp.log(jnp.diagonal(root, axis1=-2, axis2=-1)).sum(-1)


def compute_set_precision(
    projection: Projection, counts: Float[Array, "sets poses"]
) -> Float[Array, "sets identity identity"]:
    """`J` of sets that hold `counts` images of each pose."""
    return einsum("sk,kij->sij", counts, projection.precision)


def encode_poses(
    model: LatentModel, poses: Labels | None, rows: int, mask: Bool[AnyArray, " rows"] | None = None
) -> Int[AnyArray, " rows"]:
    """The position in the model of each row's pose label.

    A model whose labels are strings also takes positions, since strings cannot pass `jit`.
    An unknown pose is an error; when traced it becomes -1, which `make_pose_weights` turns to NaN.
    """
    count = model.mean.shape[0]
    known = model.poses or tuple(range(count))
    if poses is None:
        if count > 1:
            raise DataError(f"this model is tied across poses {known}: give each vector's pose")
        return np.zeros(rows, np.int32)
    check_labels(poses, rows, "poses")
    if isinstance(poses, jax.core.Tracer):
        numbers = range(count) if isinstance(known[0], str) else known
        matches = jnp.equal(poses[:, None], jnp.asarray(numbers, poses.dtype)[None])
        return jnp.where(matches.any(1), matches.argmax(1), -1).astype(jnp.int32)
    positions: dict[Hashable, int] = {label: index for index, label in enumerate(known)}
    if isinstance(known[0], str):
        positions |= {index: index for index in range(count)}
    labels, numbered = encode_labels(poses)
    for index in np.unique(numbered if mask is None or is_traced(mask) else numbered[mask]):
        label = labels[index]
        if label not in positions:
            raise DataError(f"pose {label!r} was not seen in training; the model has {known}")
    return np.array([positions.get(label, -1) for label in labels], np.int32)[numbered]


def make_pose_weights(
    model: LatentModel, indices: Int[AnyArray, " rows"]
) -> Float[Array, "rows poses"]:
    """One-hot rows, with NaN for an unknown pose, which indexing would silently clamp."""
    weights = jax.nn.one_hot(indices, model.mean.shape[0], dtype=model.mean.dtype)
    return jnp.where(indices[:, None] < 0, jnp.nan, weights)
