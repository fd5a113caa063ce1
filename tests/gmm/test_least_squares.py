import jax
import numpy as np

from jaxpose.gmm.least_squares import solve_least_squares


def test_least_squares_is_the_pseudo_inverse_in_each_group(dtype):
    random = np.random.default_rng(0)
    groups = np.repeat([0, 1, 2, 3], [30, 4, 9, 2])
    rows = random.normal(size=(45, 6)) * 10 ** random.uniform(-1, 1, (45, 1))
    rows[groups == 2] = random.normal(size=(9, 2)) @ random.normal(size=(2, 6))
    rows[groups == 3] = 0
    targets = random.normal(size=45)
    expected = [np.linalg.pinv(rows[groups == g], 1e-9) @ targets[groups == g] for g in range(5)]
    actual = jax.jit(solve_least_squares, static_argnums=3)(
        rows.astype(dtype), targets.astype(dtype), groups, 5
    )
    np.testing.assert_allclose(actual, expected, atol=200 * np.finfo(dtype).eps)
