import subprocess
import sys

import chex
import numpy as np
import pytest

from jaxpose._numerics.linalg import invert_cholesky


@pytest.mark.parametrize("size", [1, 16, 42, 130])
def test_invert_cholesky_matches_numpy(size, dtype):
    factors = np.random.default_rng(0).normal(size=(2, size, 3 * size))
    matrices = factors @ factors.mT / size
    expected = np.linalg.inv(np.linalg.cholesky(matrices))
    actual = invert_cholesky(matrices.astype(dtype))
    chex.assert_trees_all_close(actual, expected, rtol=0, atol=100 * np.finfo(dtype).eps)


def test_a_matrix_that_rounding_makes_indefinite_has_a_finite_root():
    factors = 1e5 * np.random.default_rng(0).normal(size=(42, 3))
    matrix = np.float32(np.eye(42) + factors @ factors.T)
    assert np.linalg.eigvalsh(matrix.astype(float)).min() < 0
    assert np.isfinite(invert_cholesky(matrix)).all()


def test_concurrent_batches_do_not_deadlock():
    """This program hangs on JAX 0.10 with two cores."""
    program = """
import jax, numpy as np
from jaxpose._numerics.linalg import invert_cholesky
sum_roots = jax.jit(lambda batches: sum(invert_cholesky(each).sum() for each in batches))
batches = [np.tile(np.eye(42, dtype=np.float32), (256, 1, 1))] * 4
print(min(float(sum_roots(batches)) for _ in range(30)))
"""
    output = subprocess.check_output([sys.executable, "-c", program], timeout=120)
    assert float(output) == 4 * 256 * 42
