from dataclasses import replace
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxpose import latent
from jaxpose.errors import DataError
from tests.latent import oracle


def test_log_density_matches_the_dense_gaussian(model, dtype, variant):
    vectors, owners, poses = oracle.draw_people(model, 12)
    densities = variant(partial(latent.log_density, people=12))(model, vectors, owners, poses)
    chex.assert_shape(densities, (12,))
    chex.assert_type(densities, dtype)
    expected = [
        oracle.compute_log_density(model, vectors[owners == p], poses[owners == p])
        for p in range(12)
    ]
    chex.assert_trees_all_close(densities, np.array(expected), **oracle.get_tolerance(dtype))


def test_ratios_of_sets_match_the_dense_gaussian(model, dtype, variant):
    (x, a, k), (y, b, m) = (
        oracle.draw_people(model, 4, seed=1),
        oracle.draw_people(model, 14, seed=2),
    )

    def compute_ratios(x, a, k, y, b, m):
        left = latent.pool(latent.evidence(model, x, k), a, people=4)
        right = latent.pool(latent.evidence(model, y, m), b, people=14)
        return latent.log_likelihood_ratio(model, left, right)

    expected = [
        [oracle.compute_ratio(model, x[a == i], k[a == i], y[b == j], m[b == j]) for j in range(14)]
        for i in range(4)
    ]
    actual = variant(compute_ratios)(x, a, k, y, b, m)
    chex.assert_type(actual, dtype)
    chex.assert_trees_all_close(actual, np.array(expected), **oracle.get_tolerance(dtype))


def test_prediction_is_the_conditional_mean_of_another_view(model, dtype, variant):
    vectors, _, poses = oracle.draw_people(model, 3)
    views = variant(latent.predict)(model, vectors, poses)
    chex.assert_shape(views, (len(vectors), *model.mean.shape))
    for pose in range(len(model.mean)):
        mean, loading, noise = oracle.build_joint_gaussian(model, np.array([poses[0], pose]))
        covariance = loading @ loading.T + noise
        expected = mean[7:] + covariance[7:, :7] @ np.linalg.solve(
            covariance[:7, :7], vectors[0] - mean[:7]
        )
        chex.assert_trees_all_close(views[0, pose], expected, **oracle.get_tolerance(dtype))


def test_padding_is_ignored_for_any_values(variant):
    model = oracle.make_true_model("tplda", np.float32)
    vectors, owners, poses = oracle.draw_people(model, 5)
    padded = np.vstack([vectors, np.full((3, 7), np.nan, np.float32)])
    mask = np.arange(len(padded)) < len(vectors)
    actual = variant(partial(latent.log_density, people=5))(
        model, padded, np.r_[owners, 0, 0, 0], np.r_[poses, 0, -1, 9], mask
    )
    chex.assert_trees_all_close(
        actual, latent.log_density(model, vectors, owners, poses), rtol=1e-5
    )


def test_gradient_matches_finite_differences():
    with jax.enable_x64():
        model = oracle.make_true_model("tplda", np.float64)
        vectors, owners, poses = oracle.draw_people(model, 4)

        def sum_outputs(scale):
            scaled = replace(model, within_basis=scale * model.within_basis)
            return latent.log_density(scaled, vectors, owners, poses).sum()

        slope = (sum_outputs(1 + 1e-6) - sum_outputs(1 - 1e-6)) / 2e-6
        chex.assert_trees_all_close(jax.grad(sum_outputs)(1.0), slope, rtol=1e-5)


def test_an_unknown_pose_is_an_error_or_under_jit_not_a_number():
    model = oracle.make_true_model("tplda", np.float32)
    vectors = np.zeros((2, 7), np.float32)
    with pytest.raises(DataError, match="pose 3 was not seen"):
        latent.evidence(model, vectors, [0, 3])
    with pytest.raises(DataError, match="give each vector's pose"):
        latent.evidence(model, vectors)
    information = jax.jit(latent.evidence)(model, vectors, jnp.array([0, 3])).information
    assert np.isnan(information).any(1).tolist() == [False, True]


@pytest.mark.parametrize("labels", [(1, 2, 3), (-22.5, 0.0, 22.5), (0, 0.5, 2)])
def test_numeric_pose_labels_are_never_taken_for_positions(labels, variant):
    model = oracle.make_true_model("tplda", np.float32)
    vectors, _, poses = oracle.draw_people(model, 6)
    chosen = np.array([labels[pose] for pose in poses if pose != 1])
    labelled = variant(latent.evidence)(replace(model, poses=labels), vectors[poses != 1], chosen)
    plain = latent.evidence(model, vectors[poses != 1], poses[poses != 1])
    chex.assert_trees_all_close(labelled, plain, atol=1e-5)


@pytest.mark.parametrize(
    ("vectors", "cause"),
    [
        (np.zeros(7), "one row per vector"),
        (np.zeros((1, 6)), "6 dimensions; expected 7"),
        (np.full((1, 7), np.inf), "NaN or infinity"),
    ],
)
def test_bad_vectors_are_named(vectors, cause):
    with pytest.raises(DataError, match=cause):
        latent.evidence(oracle.make_true_model("plda", np.float32), vectors)
