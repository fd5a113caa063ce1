"""The validation that `gmm`, `latent` and `normalisation` share."""

from functools import partial

import chex
import jax
import numpy as np
import pytest

from jaxpose import gmm, latent, normalisation
from jaxpose.errors import DataError

KEY, RANDOM = jax.random.key(0), np.random.default_rng(0)
PEOPLE = np.arange(120) // 4
VECTORS = (2 * RANDOM.normal(size=(30, 6))[PEOPLE] + RANDOM.normal(size=(120, 6))).astype("f4")
KEPT = np.arange(120) % 7 != 0
MASKED = np.ma.masked_equal(np.where(KEPT[:, None] | (np.arange(6) > 0), VECTORS, -999), -999)

fit_latent = partial(latent.fit, identity_factors=3, within_factors=1, iterations=3)
fit_gmm = partial(gmm.fit, components=16, iterations=3)
MODEL, UBM = fit_latent(KEY, VECTORS, PEOPLE)[0], fit_gmm(KEY, VECTORS)[0]
TEMPLATES = latent.enroll(MODEL, VECTORS, PEOPLE)

CONSUMERS = {
    "latent.fit": lambda x, people: fit_latent(KEY, x, people)[0],
    "latent.fit in chunks": lambda x, people: fit_latent(KEY, [(x, people)])[0],
    "latent.enroll": lambda x, people: latent.score(
        MODEL, latent.enroll(MODEL, x, people), VECTORS
    ),
    "latent.log_density": lambda x, people: latent.log_density(MODEL, x, people),
    "light_fields.fit": lambda x, people: latent.light_fields.fit(x, people, 0 * people, factors=2),
    "gmm.fit": lambda x, _: fit_gmm(KEY, x)[0],
    "gmm.fit in chunks": lambda x, _: fit_gmm(KEY, [x])[0],
    "gmm.statistics": lambda x, _: gmm.statistics(UBM, x),
    "gmm.adapt": lambda x, _: gmm.adapt(UBM, x[None]),
}


class Tensor:
    """Fails to convert as a PyTorch tensor does, in bfloat16 or when it requires gradients."""

    shape, ndim = VECTORS.shape, 2

    def __init__(self, error):
        self.error = error

    def __array__(self, *_, **__):
        raise self.error

    def __getitem__(self, _):
        return self

    def __len__(self):
        return len(VECTORS)

    def detach(self):
        return self


@pytest.mark.parametrize("name", CONSUMERS)
def test_a_masked_array_gives_the_result_of_its_complete_rows(name):
    actual, expected = CONSUMERS[name](MASKED, PEOPLE), CONSUMERS[name](VECTORS[KEPT], PEOPLE[KEPT])
    chex.assert_trees_all_close(actual, expected, rtol=1e-3, atol=1e-3)


def test_masked_probes_score_zero_and_masked_labels_are_rejected():
    expected = np.where(KEPT[:, None], latent.score(MODEL, TEMPLATES, VECTORS), 0)
    for probes in (MASKED, list(MASKED)):
        np.testing.assert_allclose(latent.score(MODEL, TEMPLATES, probes), expected, atol=1e-4)
    with pytest.raises(DataError, match="masked entries"):
        fit_latent(KEY, VECTORS, np.ma.masked_equal(PEOPLE, 3))


def test_a_masked_cohort_score_is_ignored():
    scores, cohort = np.ones((2, 6), np.float32), MASKED
    expected = (scores - cohort.mean(0).data) / cohort.std(0).data
    np.testing.assert_allclose(normalisation.z_norm(scores, cohort), expected, atol=1e-5)
    np.testing.assert_allclose(normalisation.t_norm(scores.T, cohort.T), expected.T, atol=1e-5)
    with pytest.raises(DataError, match="scores contain NaN"):
        normalisation.z_norm(scores * np.nan, cohort)


@pytest.mark.parametrize("mask", [KEPT[:5], KEPT[:1], KEPT.astype(int), np.flatnonzero(KEPT)])
def test_a_mask_of_the_wrong_shape_or_type_is_rejected(mask):
    for call in (
        partial(latent.score, MODEL, TEMPLATES, VECTORS),
        partial(latent.statistics, MODEL, VECTORS, PEOPLE),
        partial(gmm.statistics, UBM, VECTORS),
        partial(normalisation.z_norm, VECTORS, VECTORS),
    ):
        with pytest.raises(DataError, match="mask must be booleans of shape"):
            call(mask=mask)


@pytest.mark.parametrize("error", [TypeError("BFloat16"), RuntimeError("requires grad")])
def test_a_tensor_that_cannot_be_converted_gets_conversion_advice(error):
    for call in (*CONSUMERS.values(), lambda x, _: normalisation.z_norm(VECTORS, x)):
        with pytest.raises(DataError, match=r"tensor\.detach\(\)\.float\(\)"):
            call(Tensor(error), PEOPLE)


def test_templates_from_another_fit_are_rejected():
    other, _ = fit_latent(jax.random.key(1), VECTORS, PEOPLE)
    wider, _ = fit_latent(KEY, VECTORS, PEOPLE, identity_factors=4)
    for model in (other, wider):
        with pytest.raises(DataError, match="enrolled with another model"):
            latent.score(model, TEMPLATES, VECTORS)
    assert np.isnan(jax.jit(latent.score)(other, TEMPLATES, VECTORS)).all()
    assert np.isfinite(latent.score(jax.device_get(MODEL), TEMPLATES, VECTORS)).all()


def test_approximate_scores_refuse_clients_of_another_ubm():
    faces = VECTORS.reshape(3, 40, 6)
    clients, other = gmm.adapt(UBM, faces), fit_gmm(jax.random.key(1), VECTORS)[0]
    assert gmm.score(UBM, clients, faces, exact=False).argmax(1).tolist() == [0, 1, 2]
    with pytest.raises(DataError, match="adapted from this UBM"):
        gmm.score(other, clients, faces, exact=False)


@pytest.mark.parametrize("row_count", [12, 120])
@pytest.mark.parametrize("dtype", [float, int])
def test_yaws_as_poses_are_rejected_with_binning_advice(row_count, dtype):
    yaws = np.linspace(-90, 90, row_count).astype(dtype)
    with pytest.raises(DataError, match=r"look like angles.*np\.digitize"):
        fit_latent(KEY, VECTORS[:row_count], PEOPLE[:row_count], yaws)
