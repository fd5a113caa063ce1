from functools import partial

import chex
import jax
import numpy as np
import pytest

from jaxpose import latent
from jaxpose.errors import DataError
from jaxpose.latent.batching import plan_batches
from jaxpose.latent.summary import Chunk, summarise_chunks
from tests.latent import oracle

fit = partial(latent.fit, jax.random.key(0), identity_factors=3, within_factors=2)


@pytest.fixture(scope="module")
def data():
    return oracle.draw_people(oracle.make_true_model("tplda", np.float32), 60)


def compute_covariances(model):
    """What is identifiable: the covariances between and within people, and the noise."""
    _, identity, within, noise = oracle.get_parameters(model)
    stacked = np.vstack(identity)
    return stacked @ stacked.T, within @ within.swapaxes(1, 2), noise


@pytest.mark.parametrize("expand", [False, True])
@pytest.mark.parametrize("ridge", [0.0, 0.5])
def test_the_objective_never_falls(model, dtype, ridge, expand):
    within = model.within_basis.shape[-1]
    fitted, trace = fit(
        *oracle.draw_people(model, 40),
        within_factors=within,
        iterations=30,
        ridge=ridge,
        expand=expand,
    )
    chex.assert_trees_all_equal_shapes_and_dtypes(*map(jax.tree.leaves, (fitted, model)))
    assert np.diff(trace.objective).min() > (-1e-12 if dtype is np.float64 else -2e-5)
    assert trace.objective[-1] > trace.objective[0] + 0.5


@pytest.mark.parametrize("kind", oracle.SIZES)
def test_a_planted_model_is_recovered(kind):
    truth = oracle.make_true_model(kind, np.float32, dimensions=12)
    within = truth.within_basis.shape[-1]
    fitted, trace = fit(
        *oracle.draw_people(truth, 8000), within_factors=within, iterations=300, tolerance=1e-5
    )
    assert trace.converged
    for estimate, planted in zip(
        compute_covariances(fitted), compute_covariances(truth), strict=True
    ):
        assert np.linalg.norm(estimate - planted) <= 0.07 * np.linalg.norm(planted)


def test_float32_keeps_up_with_float64_on_strong_factors_in_many_dimensions():
    with jax.enable_x64():
        vectors, owners, poses = oracle.draw_people(
            oracle.make_true_model("tplda", np.float64, 2601, 20), 150
        )
        exact = fit(vectors, owners, poses, identity_factors=42, within_factors=42)[1]
        single = fit(np.float32(vectors), owners, poses, identity_factors=42, within_factors=42)[1]
    assert np.diff(single.objective).min() > 0
    np.testing.assert_allclose(single.objective[-1], exact.objective[-1], rtol=2e-3)


@pytest.mark.parametrize("strength", [1, 20])
def test_many_short_vectors_are_reduced_to_a_scatter_with_no_loss(strength):
    truth = oracle.make_true_model("plda", np.float32, 150, strength)
    vectors, owners, _ = oracle.draw_people(truth, 3000)
    owners, options = owners % 300, {"identity_factors": 6, "within_factors": 6}
    vectors += 5 * strength * np.random.default_rng(0).normal(size=(300, 150))[owners]
    chunks = [(vectors[owners % 60 == part], owners[owners % 60 == part]) for part in range(60)]
    plans = [
        plan_batches(
            summarise_chunks(Chunk.from_labels(*chunk, None) for chunk in some), truth, 1 << 28, 1
        )
        for some in ([(vectors, owners)], chunks)
    ]
    assert [plan.scatter for plan in plans] == [True, False]
    (reduced, first), (plain, second) = fit(vectors, owners, **options), fit(chunks, **options)
    np.testing.assert_allclose(first.objective, second.objective, rtol=2e-5)
    np.testing.assert_allclose(reduced.noise, plain.noise, rtol=2e-3)


def test_expansion_gets_further_in_ten_iterations(data):
    assert fit(*data)[1].objective[-1] > fit(*data, expand=False)[1].objective[-1] + 0.01


def test_labels_may_be_spelled_any_way(data):
    vectors, owners, poses = data
    names = np.array(["front", "half", "side"])
    spelled, _ = fit(vectors, [f"id{97 * owner % 101}" for owner in owners], names[poses])
    plain, _ = fit(*data)
    assert spelled.poses == tuple(names)
    chex.assert_trees_all_close(*map(jax.tree.leaves, (spelled, plain)), atol=2e-3)
    chex.assert_trees_all_close(
        latent.predict(spelled, vectors, names[poses]),
        latent.predict(plain, vectors, poses),
        atol=1e-2,
    )


def test_chunks_and_memory_maps_give_the_same_model(data, tmp_path):
    vectors, owners, poses = data
    np.save(tmp_path / "vectors.npy", vectors)
    mapped, _ = fit(
        np.load(tmp_path / "vectors.npy", mmap_mode="r"), owners, poses, chunk_bytes=2000
    )
    given, _ = fit(
        [(vectors[rows], owners[rows], poses[rows]) for rows in (owners < 9, owners >= 9)]
    )
    chex.assert_trees_all_close(fit(*data)[0], mapped, given, atol=2e-3)


def test_resuming_continues_where_it_stopped(data):
    seen = []
    whole, trace = fit(*data, iterations=6, callback=lambda *state: seen.append(state))
    resumed, rest = fit(*data, iterations=3, start=seen[2][1])
    chex.assert_trees_all_close(resumed, whole, atol=1e-5)
    np.testing.assert_allclose(rest.objective, trace.objective[3:], rtol=1e-6)


def test_a_second_fit_does_not_recompile(data, compilations):
    vectors, owners, poses = data
    with compilations() as first:
        fit(*data, identity_factors=5)
    with compilations() as second:
        fit(2 * vectors, owners, poses, identity_factors=5, ridge=0.3, iterations=4)
    assert first
    assert not second


def test_a_large_offset_leaves_the_variances_alone(data):
    vectors, owners, poses = data
    shifted, _ = fit(vectors + np.float32(1e4), owners, poses)
    chex.assert_trees_all_close(
        compute_covariances(shifted), compute_covariances(fit(*data)[0]), atol=0.02
    )


@pytest.mark.parametrize(
    "case", ["wide", "singletons", "constant", "repeated", "lone pose", "bytes"]
)
def test_degenerate_data_gives_a_finite_model_and_scores(case):
    vectors = np.random.default_rng(0).normal(size=(12, 300)).astype(np.float32)
    owners, poses = np.arange(12) // 2, np.arange(12) % 2
    if case == "singletons":
        owners = np.arange(12)
    elif case == "constant":
        vectors[:, :100] = 0.1
    elif case == "repeated":
        vectors[4:] = np.tile(vectors[:4], (2, 1))
    elif case == "lone pose":
        poses[0] = 2
    elif case == "bytes":
        vectors = (128 + 30 * vectors).astype(np.uint8)
    model, _ = fit(vectors, owners, poses, identity_factors=20, within_factors=20, iterations=15)
    scores = latent.score(model, latent.enroll(model, vectors, owners, poses), vectors, poses)
    chex.assert_tree_all_finite((model, scores))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.array([[0, np.nan], [1, 2]]), [0, 1]), "NaN or infinity"),
        ((np.eye(3, dtype=np.float32) * 1e30, [0, 0, 1]), "their squares overflow"),
        ((np.ones((4, 2)), [0, 0, 1, 1]), "do not vary"),
        ((np.eye(3), [0, 1]), "expected 3 identities"),
        ((np.eye(3), [0, None, 1]), "none missing"),
        ((np.eye(3), [0, 0, 1], [0, np.nan, 1]), "labels contain NaN"),
        ((np.eye(3), ["a", np.nan, "b"]), "labels contain NaN"),
        ((np.eye(3),), "needs identities"),
        ((np.empty((0, 3)), []), "one row per vector"),
        ((iter([(np.eye(3), [0, 0, 1])]),), "re-iterable"),
        (([(np.eye(2), ["a", "b"]), (np.eye(2), ["b", "c"])],), "'b' is in several chunks"),
    ],
)
def test_bad_data_is_named(arguments, cause):
    with pytest.raises(DataError, match=cause):
        fit(*arguments)
