import chex
import jax
import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.optimize import minimize
from scipy.spatial.distance import squareform

from jaxpose import gmm
from jaxpose._numerics.arrays import index_tree
from jaxpose.errors import DataError
from jaxpose.gmm.transforms import fit_means, fit_variances
from tests.gmm import oracle


def optimise_numerically(cost, size):
    return minimize(cost, np.zeros(size), method="BFGS", jac="3-point", tol=1e-10).x


@pytest.mark.parametrize(
    "method", [gmm.MLS(3), gmm.MLLR(2, diagonal=True), gmm.MLLR(1)], ids=["mls", "diag", "full"]
)
def test_means_and_variances_agree_with_a_numerical_optimiser(method, dtype):
    ubm = oracle.make_random_mixture(dtype)
    face = oracle.draw_vectors(ubm, (1, 300), shift=0.4)
    client = index_tree(gmm.adapt(ubm, face, method=method), 0)
    classes = np.asarray(gmm.regression_classes(ubm, method.classes))
    weights, means, variances = oracle.get_parameters(ubm)
    unit = np.asarray(ubm.frame.scale, float)
    free = np.zeros((3, 3)) if type(method) is gmm.MLS else np.eye(3) + (not method.diagonal) > 0

    def compute_cost(shares, means, variances):
        return -(shares * oracle.compute_joint(face[0], weights, means, variances)).sum() / 300

    def move_means(flat):
        matrices = flat.reshape(-1, 3, 4)[classes]
        turn = np.einsum("gde,ge->gd", matrices[..., 1:] * free, means / unit)
        return means + unit * (matrices[..., 0] + turn)

    def scale_variances(flat):
        return variances * np.exp(flat.reshape(-1, 3))[classes]

    before = oracle.compute_posteriors(ubm, face[0])
    best = move_means(
        optimise_numerically(
            lambda x: compute_cost(before, move_means(x), variances), method.classes * 12
        )
    )
    np.testing.assert_allclose(np.asarray(client.means) / unit, best / unit, atol=1e-4)
    after = oracle.compute_posteriors(gmm.mixture(weights, best, variances), face[0])
    widths = scale_variances(
        optimise_numerically(
            lambda x: compute_cost(after, best, scale_variances(x)), method.classes * 3
        )
    )
    np.testing.assert_allclose(client.variances, widths, rtol=1e-4)
    np.testing.assert_allclose(client.weights, weights, rtol=1e-6)


def test_with_a_class_a_gaussian_mls_is_re_estimation(dtype):
    ubm = oracle.make_random_mixture(dtype)
    stats = gmm.statistics(ubm, oracle.draw_vectors(ubm, (400,), shift=0.5))
    classes = np.arange(6)
    transform = fit_variances(ubm, fit_means(ubm, stats, classes, 6, 0), stats, classes, 6, 0.0)
    adapted, expected = gmm.synthesise(ubm, transform), gmm.update(ubm, stats, 0.0)
    oracle.assert_close(adapted.means, expected.means, dtype)
    oracle.assert_close(adapted.variances, expected.variances, dtype)


@pytest.mark.parametrize("regressors", [1, 8], ids=["diag", "full"])
def test_a_singular_class_takes_the_solution_nearest_the_identity(regressors, dtype):
    ubm = oracle.make_random_mixture(dtype, dims=8)
    stats = gmm.statistics(ubm, oracle.draw_vectors(ubm, (600,), shift=0.3))
    classes = np.array([0, 1, 1, 2, 2, 2])
    transform = fit_means(ubm, stats, classes, 3, regressors)
    counts, first, means, variances = (
        np.asarray(x, float) for x in (*stats[:2], ubm.scaled_means, ubm.scaled_variances)
    )
    for gaussian, dim in np.ndindex(6, 8):
        members = classes == classes[gaussian]
        roots = np.sqrt(counts / variances[:, dim])[members]
        design = np.column_stack([np.ones(6), means if regressors > 1 else means[:, dim]])[members]
        targets = (first[:, dim] / counts - means[:, dim])[members]
        expected = np.linalg.pinv(roots[:, None] * design) @ (roots * targets)
        row = np.append(transform.shift[gaussian, dim], transform.slope[gaussian, dim])
        oracle.assert_close(row, expected, dtype)


@pytest.mark.parametrize("count", [1, 2, 7, 19, 20])
def test_regression_classes_are_scipys_complete_linkage(count):
    ubm = oracle.make_random_mixture(np.float32, 20)
    _, means, variances = oracle.get_parameters(ubm)
    distances = ((means[:, None] - means) ** 2 / (variances[:, None] + variances)).sum(-1)
    tree = hierarchy.linkage(squareform(distances), "complete")
    expected = hierarchy.fcluster(tree, count, "maxclust")
    classes = np.asarray(gmm.regression_classes(ubm, count))
    assert set(classes) == set(range(count))
    np.testing.assert_array_equal(classes[:, None] == classes, expected[:, None] == expected)


@pytest.mark.parametrize("count", [0, 7])
def test_a_number_of_classes_out_of_range_is_named(count):
    with pytest.raises(DataError, match="from 1 to the 6 components"):
        gmm.regression_classes(oracle.make_random_mixture(np.float32), count)


def test_a_difference_takes_one_model_to_the_other_whatever_their_frames():
    before, after = (oracle.make_random_mixture(np.float32, seed=seed) for seed in (0, 1))
    moved = jax.jit(gmm.synthesise)(before, gmm.difference(before, after))
    chex.assert_trees_all_close(
        (moved.weights, moved.means, moved.variances),
        (before.weights, after.means, after.variances),
        rtol=1e-4,
        atol=1e-4,
    )
