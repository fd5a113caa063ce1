import chex
import jax
import numpy as np
import pytest

from jaxpose import gmm
from jaxpose._numerics.arrays import index_tree
from jaxpose.errors import DataError
from tests.gmm import oracle

UBM = oracle.make_random_mixture(np.float32)
TURN = np.array([0.1, -0.5, 3], np.float32) / 45
"""How far a degree of yaw moves every vector."""
ANGLES = np.repeat([-45.0, 0, 45], 4)
FACES = oracle.draw_vectors(UBM, (12, 800)) + ANGLES[:, None, None].astype(np.float32) * TURN
UBMDIFF = gmm.MAP(1, variances=True, iterations=10, anchored=True)


@pytest.fixture(scope="module")
def views():
    return gmm.learn_views(UBM, FACES, ANGLES, method=gmm.MLS(1, iterations=5))


@pytest.mark.parametrize(
    ("for_views", "for_clients"),
    [
        (UBMDIFF, gmm.MAP(anchored=True)),
        *[(m, m) for m in (gmm.MLS(), gmm.MLLR(), gmm.MLLR(2, diagonal=True))],
    ],
    ids=["ubmdiff", "mls", "full", "diag"],
)
def test_a_synthesised_client_fits_its_own_unseen_view(for_views, for_clients):
    frontal = oracle.draw_vectors(UBM, (6, 800), seed=3, shift=0.15)
    clients = gmm.adapt(UBM, frontal, method=for_clients)
    view = gmm.interpolate(gmm.learn_views(UBM, FACES, ANGLES, method=for_views), 45)
    turned = frontal + 45 * TURN
    before = gmm.score(UBM, clients, turned)
    after = gmm.score(UBM, gmm.synthesise(clients, view), turned)
    anybody = gmm.score(UBM, index_tree(gmm.synthesise(UBM, view), np.newaxis), turned)
    assert (np.diagonal(after) > np.diagonal(before)).all()
    assert np.diagonal(after).mean() > anybody.mean() > np.mean(after[~np.eye(6, dtype=bool)])


def test_synthesis_is_equations_6_and_8():
    clients = gmm.adapt(UBM, oracle.draw_vectors(UBM, (2, 99), shift=0.5), method=gmm.MLLR())
    transforms = gmm.learn_views(UBM, FACES, ANGLES, method=gmm.MLLR()).transforms
    models, view = gmm.synthesise(clients, transforms), index_tree(transforms, 2)
    matrix = np.column_stack([view.shift[0], np.eye(3) + view.slope[0]])
    extended = np.column_stack([np.ones(6), clients.scaled_means[1]])
    assert models.batch_shape == (2, 3)
    np.testing.assert_allclose(models.scaled_means[1, 2], extended @ matrix.T, atol=1e-5)
    ratios = np.exp(view.log_variance_ratio)
    np.testing.assert_allclose(models.variances[1, 2], clients.variances[1] * ratios, rtol=1e-5)


def test_angles_between_are_interpolated_and_those_beyond_are_held(views, variant):
    expected = np.array([-45, -15, 0, 30, 45, 80], np.float32)
    models = gmm.synthesise(UBM, variant(gmm.interpolate)(views, expected))
    moved = (models.means - UBM.means[None])[:, 0] / TURN[None]
    np.testing.assert_allclose(moved, np.minimum(expected, 45)[:, None] * np.ones(3), atol=6)
    chex.assert_trees_all_close(index_tree(models, 2), UBM, atol=1e-6)
    chex.assert_trees_all_close(gmm.interpolate(views, 45), index_tree(views.transforms, 2))


def test_join_weights_models_by_their_number_of_gaussians(dtype, variant):
    small, large = (
        oracle.make_random_mixture(dtype, 2),
        oracle.make_random_mixture(dtype, 6, seed=4),
    )
    vectors = oracle.draw_vectors(large, (50,))
    parts = [
        np.log(m.components / 8) + oracle.compute_log_density(m, vectors) for m in (small, large)
    ]
    joined = variant(gmm.join)(small, large)
    oracle.assert_close(gmm.log_density(joined, vectors), np.logaddexp(*parts), dtype)


def test_an_extended_model_is_the_join_of_its_views(views):
    clients = gmm.adapt(UBM, FACES[4:6])
    each = gmm.synthesise(index_tree(clients, 1), views.transforms)
    expected = gmm.join(gmm.join(index_tree(each, 0), index_tree(each, 1)), index_tree(each, 2))
    extended = jax.jit(gmm.extend)(clients, views.transforms)
    assert extended.weights.shape == (2, 18)
    chex.assert_trees_all_close(index_tree(extended, 1), expected, atol=1e-6)


def test_bad_arguments_are_named(views):
    for call, cause in [
        (lambda: gmm.learn_views(UBM, FACES, ANGLES * np.nan), "angles contain NaN"),
        (lambda: gmm.learn_views(UBM, FACES, ANGLES[1:]), "expected 12 angles"),
        (lambda: gmm.interpolate(views, np.inf), "angles contain NaN"),
        (lambda: gmm.synthesise(gmm.join(UBM, UBM), views.transforms), "do not fit"),
        (lambda: gmm.join(UBM, oracle.make_random_mixture(np.float32, dims=2)), "dimensions agree"),
        (lambda: gmm.mixture([0.5, 0.4], [[0], [1]], [[1], [1]]), "sum to 1"),
        (lambda: gmm.mixture([0.5, 0.5], [[0], [1e4]], [[1], [1]]), "too narrow"),
    ]:
        with pytest.raises(DataError, match=cause):
            call()
