import jax
import numpy as np
import pytest

from jaxpose import latent
from jaxpose.errors import DataError

KEY, SIZES = jax.random.key(0), {"identity_factors": 4, "within_factors": 2, "iterations": 60}


def make_faces(people, seed, unlike=0.3):
    """Two poses, whose means differ much and whose bases differ a little."""
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed)
    bases = fixed.normal(size=(4, 30)) + unlike * fixed.normal(size=(2, 4, 30))
    owners, poses, _ = np.indices((people, 2, 2)).reshape(3, -1)
    rows = np.einsum("ni,nid->nd", random.normal(size=(people, 4))[owners], bases[poses])
    return rows + 5 * poses[:, None] + 2 * random.normal(size=rows.shape), owners, poses


def test_full_shrinkage_is_plda_on_vectors_centred_by_pose(dtype):
    vectors, owners, poses = make_faces(40, 1)
    vectors = vectors.astype(dtype)
    tied, tied_trace = latent.fit(KEY, vectors, owners, poses, shrinkage=1, **SIZES)
    centred = vectors - np.asarray(tied.mean)[poses]
    untied, _ = latent.fit(KEY, centred, owners, **SIZES)
    np.testing.assert_allclose(tied.identity_basis[0], tied.identity_basis[1], atol=1e-4)
    np.testing.assert_allclose(
        latent.log_density(tied, vectors, owners, poses).sum(),
        latent.log_density(untied, centred, owners).sum(),
        rtol=1e-4,
    )
    assert np.isfinite(np.asarray(tied_trace.objective)).all()


def test_with_few_people_some_shrinkage_fits_new_ones_best():
    def fit_to_others(shrinkage):
        model, _ = latent.fit(KEY, *make_faces(30, 1, 0.6), shrinkage=shrinkage, **SIZES)
        return latent.log_density(model, *make_faces(500, 2, 0.6)).mean()

    assert fit_to_others(0.4) > max(fit_to_others(0), fit_to_others(1))


def test_shrinkage_must_be_a_fraction():
    with pytest.raises(DataError, match="from 0 to 1"):
        latent.fit(KEY, *make_faces(9, 1), shrinkage=1.5)


def test_the_identity_matrix_gives_the_posterior_mean(dtype):
    vectors, owners, poses = make_faces(20, 1)
    model, _ = latent.fit(KEY, vectors.astype(dtype), owners, poses, **SIZES)
    expected = latent.identity_mean(model, latent.evidence(model, vectors.astype(dtype), poses))
    mean, matrix = np.asarray(model.mean), np.asarray(latent.identity_matrix(model))
    found = np.einsum("nd,ndi->ni", vectors - mean[poses], matrix[poses])
    np.testing.assert_allclose(found, expected, atol=1e-4)
