"""Matrix products at full float32 precision, and the inverse of a Cholesky factor."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cholesky, solve_triangular
from jaxtyping import Array, Float

from jaxpose._numerics.arrays import AnyArray

# Float32 products otherwise run as TF32 on a GPU and as bfloat16 on a TPU.
matmul = partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)
einsum = partial(jnp.einsum, precision=jax.lax.Precision.HIGHEST)


def multiply_transposed(
    left: Float[AnyArray, "*batch rows m"], right: Float[AnyArray, "*batch rows n"]
) -> Float[Array, "*batch m n"]:
    """`leftᵀ right`, which is fastest if `left` is the smaller matrix.

    On a CPU, XLA would fold the transposes around it into a kernel of half the speed.
    """
    apart: Callable[[AnyArray], Array] = jax.lax.optimization_barrier
    return apart(matmul(apart(apart(left).mT), right))


def make_identity(matrices: Float[Array, "*batch n n"]) -> Float[Array, "*batch n n"]:
    return jnp.broadcast_to(jnp.eye(matrices.shape[-1], dtype=matrices.dtype), matrices.shape)


@jax.jit
def invert_cholesky(matrices: Float[Array, "*batch n n"]) -> Float[Array, "*batch n n"]:
    """The lower triangular `R` for which `Rᵀ R` is the inverse of each positive definite matrix.

    A matrix that rounding has made indefinite gets jitter of that size on its diagonal.
    """
    identity = make_identity(matrices)
    trial = cholesky(jax.lax.stop_gradient(matrices), lower=True)
    is_indefinite = jnp.isnan(trial).any((-2, -1), keepdims=True)
    jitter = 4 * matrices.shape[-1] * float(np.finfo(matrices.dtype).eps) * identity * matrices
    factor = cholesky(matrices + jnp.where(is_indefinite, jitter, 0), lower=True)
    return solve_triangular(factor, identity, lower=True)
