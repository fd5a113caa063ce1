from dataclasses import replace
from functools import partial

import chex
import jax
import numpy as np
import pytest

from jaxpose import gmm
from jaxpose._numerics.arrays import index_tree
from jaxpose.errors import DataError
from tests.gmm import oracle

UBM = oracle.make_random_mixture(np.float32)
FACES = oracle.draw_vectors(UBM, (4, 120), shift=0.6)
TRANSFORMS = [gmm.MLS(), gmm.MLLR(6, diagonal=True), gmm.MLLR(3)]
METHODS = [gmm.MAP(), gmm.MAP(2, True, True, 2, anchored=True), *TRANSFORMS]


def test_map_is_the_formula_of_reynolds(dtype):
    ubm = oracle.make_random_mixture(dtype)
    face = oracle.draw_vectors(ubm, (1, 80), shift=0.6)
    weights, means, variances = oracle.get_parameters(ubm)
    shares, vectors = oracle.compute_posteriors(ubm, face[0]), face[0].astype(float)
    counts = shares.sum(0)[:, None]
    trust = counts / (counts + 5)
    new_means = trust * (shares.T @ vectors) / counts + (1 - trust) * means
    squares = trust * (shares.T @ vectors**2) / counts + (1 - trust) * (variances + means**2)
    new_weights = trust[:, 0] * counts[:, 0] / 80 + (1 - trust[:, 0]) * weights
    for method, expected in {
        gmm.MAP(5): (weights, new_means, variances),
        gmm.MAP(5, True, True): (
            new_weights / new_weights.sum(),
            new_means,
            squares - new_means**2,
        ),
    }.items():
        client = index_tree(gmm.adapt(ubm, face, method=method), 0)
        for ours, theirs in zip(oracle.get_parameters(client), expected, strict=True):
            oracle.assert_close(ours, theirs, dtype)


def test_anchored_map_keeps_each_gaussian_nearest_its_own_parent():
    # The broad Gaussian claims vectors near 3, which would carry it to the narrow one at 4.
    ubm = gmm.mixture([0.999, 0.001], [[0.0], [4.0]], [[4.0], [1.0]])
    face = np.random.default_rng(0).normal(3.5, 0.1, (1, 200, 1))
    free, anchored = (
        gmm.adapt(ubm, face, method=gmm.MAP(1, iterations=3, anchored=anchored)).means[0, :, 0]
        for anchored in (False, True)
    )
    assert free[0] > 3
    assert anchored[0] == pytest.approx(0, abs=1e-6) and anchored[1] < 3.9


@pytest.mark.parametrize("method", [gmm.MLS(), gmm.MLLR(2, diagonal=True), gmm.MLLR(3)], ids=repr)
def test_inequality_5(method):
    faces = oracle.draw_vectors(UBM, (40, 30), shift=1.5)
    steps = replace(method, variances=False), method, replace(method, iterations=3)
    gains = [
        np.diagonal(gmm.score(UBM, gmm.adapt(UBM, faces, method=step), faces)) for step in steps
    ]
    rises = np.diff([np.zeros(40), *gains], axis=0)
    assert rises.min() > -1e-4 and (rises.mean(1) > 0.01).all()


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_one_call_is_each_client_alone_under_any_labels(method):
    mask = np.ones((4, 120), bool)
    mask[1, 70:] = False
    faces = np.where(mask[..., None], FACES, np.nan)
    together = gmm.adapt(UBM, faces, ["b", "a", "c", "b"], mask, method=method)
    alone = gmm.adapt(UBM, np.vstack([FACES[0], FACES[3]])[None], method=method)
    chex.assert_trees_all_close(index_tree(together, 1), index_tree(alone, 0), atol=2e-3)
    traced = jax.jit(partial(gmm.adapt, method=method, people=3))
    chex.assert_trees_all_close(
        traced(UBM, FACES, np.array([1, 0, 2, 1]), mask), together, atol=1e-3
    )


@pytest.mark.parametrize("method", [*METHODS, gmm.MAP(0, True, True)], ids=repr)
def test_starved_and_singular_classes_give_finite_models(method):
    mask = np.arange(120) < np.array([[0], [1], [2], [120]])
    faces = FACES.copy()
    faces[3] = 300
    clients = gmm.adapt(UBM, faces, ["a", "b", "c", "d"], mask, method=method)
    chex.assert_tree_all_finite((clients, gmm.score(UBM, clients, FACES)))
    transforms = gmm.learn_transforms(UBM, faces, ["a", "b", "c", "d"], mask, method=method)
    chex.assert_tree_all_finite(transforms)
    chex.assert_trees_all_close(index_tree(clients, 0), UBM, atol=1e-5)


def test_a_gaussian_that_strayed_stays_at_its_last_good_value():
    ubm = gmm.mixture([0.5, 0.5], [[-1.0], [1.0]], [[1.0], [1.0]])

    def collect_statistics(last):
        """Draw the first Gaussian to -0.5, then past its neighbour, and then back to -0.2."""
        targets = jax.numpy.select(
            [last.shift[0, 0, 0] == 0, last.shift[0, 1, 0] < 0.2], [-0.5, 0.9], -0.2
        )
        first = (
            jax.numpy.stack([targets, 1.2 + last.shift[0, 1, 0] * ubm.frame.scale[0]])
            / ubm.frame.scale
        )
        return gmm.Statistics(
            np.ones((1, 2)), first[None, :, None], np.ones((1, 2, 1)), np.zeros(1)
        )

    free, anchored = (
        gmm.synthesise(
            ubm, gmm.MAP(0, iterations=3, anchored=anchored).estimate(ubm, 1, collect_statistics)
        )
        for anchored in (False, True)
    )
    np.testing.assert_allclose([free.means[0, 0], anchored.means[0, 0]], [[-0.2], [-0.5]], 1e-5)


def test_map_keeps_variances_that_are_below_the_default_floor():
    with jax.enable_x64():
        ubm = gmm.mixture([0.5, 0.5], [[0.0], [1e3]], [[1.0], [1.0]])
        client = gmm.adapt(ubm, oracle.draw_vectors(ubm, (1, 2000)), method=gmm.MAP(variances=True))
        np.testing.assert_allclose(client.variances, 1, atol=0.15)


def test_variances_keep_to_the_floor():
    clients = gmm.adapt(UBM, FACES[:, :2], method=gmm.MLS(ratio_floor=0.3))
    assert (clients.variances / UBM.variances[None]).min() == pytest.approx(0.3, rel=1e-5)


def test_a_turned_face_gives_the_client_that_its_frontal_face_would():
    shift = np.array([0.4, -1, 9], np.float32)
    turned = gmm.mixture(UBM.weights, UBM.means + shift[None], UBM.variances)
    views = jax.tree.map(lambda leaf: np.stack([leaf] * 4), gmm.difference(UBM, turned))
    chex.assert_trees_all_close(
        gmm.adapt(UBM, FACES + shift, method=gmm.MLS(), views=views),
        gmm.adapt(UBM, FACES, method=gmm.MLS()),
        atol=1e-3,
    )


@pytest.mark.parametrize("slope", [[[], []], [[0.5], [-0.5]], [[0.5, 0.3], [-0.2, -0.5]]], ids=str)
def test_a_turned_face_is_described_by_the_model_synthesised_for_its_angle(slope):
    ubm = gmm.mixture([1.0], [[0.0, 1]], [[1.0, 2]])
    view = gmm.difference(ubm, gmm.mixture([1.0], [[3.0, 0]], [[4.0, 1]]))
    view = replace(view, slope=np.array([slope], np.float32))
    face = np.random.default_rng(0).normal(5, 3, (1, 99, 2))
    client = gmm.adapt(ubm, face, method=gmm.MLS(), views=index_tree(view, np.newaxis))
    seen = index_tree(gmm.synthesise(client, view), 0)
    np.testing.assert_allclose([seen.means, seen.variances], [face.mean(1), face.var(1)], 1e-4)


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_gradients_pass_through_without_lapack(method):
    def sum_log_likelihood(faces):
        return gmm.adapt(UBM, faces, method=method).scaled_means.sum()

    program = jax.jit(jax.grad(sum_log_likelihood)).lower(FACES)
    assert "lapack" not in program.as_text()
    step = np.asarray(UBM.frame.scale) * 0.01
    slope = float(sum_log_likelihood(FACES + step) - sum_log_likelihood(FACES - step)) / 2
    assert (np.asarray(program.compile()(FACES)) * step).sum() == pytest.approx(slope, rel=0.02)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((UBM, FACES[0]), "faces × vectors × dimensions"),
        ((UBM, FACES[:0]), "no faces"),
        ((UBM, FACES[..., :2]), "2 dimensions; expected 3"),
        ((UBM, FACES * np.inf), "NaN or infinity"),
        ((UBM, FACES, ["a"]), "expected 4 identities"),
        ((UBM, FACES, None, np.ones(4, bool)), r"shape \(4, 120\)"),
        ((index_tree(UBM, np.newaxis), FACES), "expected one model"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(DataError, match=cause):
        gmm.adapt(*arguments)
