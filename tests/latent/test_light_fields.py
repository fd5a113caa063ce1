import numpy as np
import pytest
from sklearn.decomposition import PCA

from jaxpose.errors import DataError
from jaxpose.latent import light_fields

RANDOM = np.random.default_rng(0)
FIELDS = (RANDOM.normal(size=(30, 5)) @ RANDOM.normal(size=(5, 36)) + 3).reshape(30, 3, 12)
OWNERS, POSES = np.indices((20, 3)).reshape(2, -1)


def test_distances_match_pca_and_least_squares(dtype, variant):
    noisy = FIELDS + 0.3 * RANDOM.normal(size=FIELDS.shape)
    # Two images a pose, whose mean is the field; and a person who lacks a pose, and so is left out.
    rows = noisy[OWNERS, POSES]
    vectors = np.vstack([rows + 1, rows - 1, 50 * rows[:1]]).astype(dtype)
    model = light_fields.fit(vectors, np.r_[OWNERS, OWNERS, 99], np.r_[POSES, POSES, 0], factors=4)
    pca = PCA(4).fit(noisy[:20].reshape(20, -1))
    basis, mean = pca.components_.T.reshape(3, 12, 4), pca.mean_.reshape(3, 12)
    front, side = (np.linalg.lstsq(basis[k], (noisy[20:, k] - mean[k]).T)[0].T for k in (0, 2))
    found = [
        variant(light_fields.coefficients)(model, noisy[20:, k].astype(dtype), np.full(10, k))
        for k in (0, 2)
    ]
    expected = -((side[:, None] - front[None]) ** 2).sum(-1)
    np.testing.assert_allclose(light_fields.score(*found), expected, rtol=1e-4, atol=1e-3)


def test_more_factors_than_the_people_span():
    model = light_fields.fit(FIELDS[OWNERS, POSES], OWNERS, POSES, factors=50)
    front, side = (light_fields.coefficients(model, FIELDS[20:, k], np.full(10, k)) for k in (0, 1))
    assert light_fields.score(front, side).argmax(1).tolist() == list(range(10))


def test_faults_are_named():
    vectors = FIELDS[OWNERS, POSES]
    with pytest.raises(DataError, match="2 people in every pose; found 0"):
        light_fields.fit(vectors, np.arange(60), POSES)
    with pytest.raises(DataError, match="indices below 3"):
        light_fields.coefficients(light_fields.fit(vectors, OWNERS, POSES), vectors, POSES + 1)
