"""Eigen light-fields (Gross, Matthews and Baker), the baseline of Wibowo et al."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpose._numerics.arrays import (
    AnyArray,
    Labels,
    check_labels,
    check_vectors,
    convert_to_array,
    drop_masked_rows,
    is_traced,
)
from jaxpose._numerics.labels import encode_labels
from jaxpose._numerics.linalg import einsum, matmul
from jaxpose.errors import DataError


class LightFields(NamedTuple):
    """The principal components of people's light-fields: their mean face in each pose, joined."""

    mean: Float[Array, "poses dims"]
    basis: Float[Array, "poses dims factors"]
    """Orthonormal over all poses together, and zero beyond the rank of the training people."""
    solver: Float[Array, "poses dims factors"]
    """The transposed pseudo-inverse of each pose's block."""


def fit(
    vectors: Float[AnyArray, "rows dims"],
    identities: Labels,
    poses: Int[AnyArray, " rows"],
    *,
    factors: int = 42,
) -> LightFields:
    """PCA on the people who have every pose. `poses` are indices from 0, with no gaps."""
    vectors, identities, poses = drop_masked_rows(vectors, identities, poses)
    vectors = np.asarray(vectors)
    check_vectors(vectors)
    check_labels(identities, len(vectors), "identities")
    check_labels(poses, len(vectors), "poses")
    labels, poses = encode_labels(poses)
    if factors < 1 or labels != tuple(range(len(labels))):
        raise DataError("factors must be at least 1, and poses indices from 0 with no gaps")
    names, owners = encode_labels(identities)
    sums = np.zeros((len(names), len(labels), vectors.shape[1]))
    counts = np.zeros((*sums.shape[:2], 1))
    np.add.at(sums, (owners, poses), vectors)
    np.add.at(counts, (owners, poses), 1)
    complete = counts.all((1, 2))
    if complete.sum() < 2:
        raise DataError(f"light-fields need 2 people in every pose; found {complete.sum()}")
    fields = sums[complete] / counts[complete]
    mean = fields.mean(0)
    _, sizes, axes = np.linalg.svd((fields - mean).reshape(len(fields), -1), full_matrices=False)
    axes = axes[sizes > 1e-6 * sizes[0]][:factors]
    basis = np.pad(axes.T, [(0, 0), (0, factors - len(axes))]).reshape(*mean.shape, factors)
    dtype = jax.dtypes.canonicalize_dtype(np.promote_types(vectors.dtype, np.float32))
    solver = np.linalg.pinv(basis, rtol=1e-6).mT
    return LightFields(*(jnp.asarray(part, dtype) for part in (mean, basis, solver)))


def coefficients(
    model: LightFields, vectors: Float[AnyArray, "rows dims"], poses: Int[AnyArray, " rows"]
) -> Float[Array, "rows factors"]:
    """Each face's least-squares coefficients, from its own pose's block alone.

    An unknown pose is an error, and under `jit` gives NaN.
    """
    vectors, poses = convert_to_array(vectors), convert_to_array(poses)
    check_vectors(vectors, model.mean.shape[1])
    check_labels(poses, len(vectors), "poses")
    if not is_traced(poses) and not np.isin(poses, np.arange(len(model.mean))).all():
        raise DataError(f"poses must be indices below {len(model.mean)}, as in training")
    return _solve_coefficients(model, vectors, poses)


@jax.jit
def score(
    enrolled: Float[Array, "enrolled factors"], probes: Float[Array, "probes factors"]
) -> Float[Array, "probes enrolled"]:
    """The negative squared distance between coefficients."""
    squares = (probes**2).sum(1)[:, None] + (enrolled**2).sum(1)[None]
    return jnp.minimum(2 * matmul(probes, enrolled.T) - squares, 0)


@jax.jit
def _solve_coefficients(
    model: LightFields, vectors: Float[Array, "rows dims"], poses: Int[Array, " rows"]
) -> Float[Array, "rows factors"]:
    mean = model.mean.at[poses].get(mode="fill", wrap_negative_indices=False)
    every = einsum("nd,kdf->nkf", vectors - mean, model.solver)
    return every[jnp.arange(len(vectors)), poses]
