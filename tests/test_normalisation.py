import numpy as np
import pytest

from jaxpose.errors import DataError
from jaxpose.normalisation import s_norm, t_norm, z_norm

RANDOM = np.random.default_rng(0)
SCORES, PROBES, CLIENTS = (RANDOM.normal(size=shape) for shape in [(4, 3), (9, 3), (4, 7)])


def test_the_three_norms(dtype, variant):
    scores, probes, clients = (x.astype(dtype) for x in (SCORES, PROBES, CLIENTS))
    z = (SCORES - PROBES.mean(0)) / PROBES.std(0)
    t = (SCORES - CLIENTS.mean(1, keepdims=True)) / CLIENTS.std(1, keepdims=True)
    np.testing.assert_allclose(variant(z_norm)(scores, probes), z, atol=1e-5)
    np.testing.assert_allclose(variant(t_norm)(scores, clients), t, atol=1e-5)
    np.testing.assert_allclose(variant(s_norm)(scores, probes, clients), (z + t) / 2, atol=1e-5)


def test_padding_is_ignored(variant):
    padded = np.vstack([PROBES, np.full((2, 3), np.nan)])
    actual = variant(z_norm)(SCORES, padded, np.arange(11) < 9)
    np.testing.assert_allclose(actual, z_norm(SCORES, PROBES), atol=1e-5)


def test_a_cohort_without_spread_only_centres():
    np.testing.assert_allclose(t_norm(SCORES, np.full((4, 7), 0.1)), SCORES - 0.1, atol=1e-6)


@pytest.mark.parametrize(
    ("cohort", "cause"),
    [(PROBES.T, "cohort × clients"), (PROBES[:1], "at least 2"), (PROBES * np.nan, "NaN")],
)
def test_a_bad_cohort_is_named(cohort, cause):
    with pytest.raises(DataError, match=cause):
        z_norm(SCORES, cohort)
