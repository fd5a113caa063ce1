import tracemalloc

import chex
import jax
import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from jaxpose import em, gmm
from jaxpose._numerics.threads import CORE_COUNT
from jaxpose.errors import DataError
from tests.gmm import oracle

KEY = jax.random.key(0)
VECTORS = oracle.draw_vectors(oracle.make_random_mixture(np.float32), (3000,))


@pytest.mark.filterwarnings("ignore:Best performing")
@pytest.mark.parametrize("components", [6, 50])
def test_em_agrees_with_scikit_learn_from_the_same_start(dtype, components):
    start = oracle.make_random_mixture(dtype, components, seed=5)
    vectors = oracle.draw_vectors(start, (25_001,))
    weights, means, variances = oracle.get_parameters(start)
    peer = GaussianMixture(
        components,
        covariance_type="diag",
        max_iter=4,
        tol=0,
        reg_covar=0,
        weights_init=weights / weights.sum(),
        means_init=means,
        precisions_init=1 / variances,
    ).fit(vectors.astype(float))
    model, trace = gmm.fit(KEY, vectors, start=start, iterations=4)
    assert model.means.dtype == dtype
    for ours, theirs in [
        (model.weights, peer.weights_),
        (model.means, peer.means_),
        (model.variances, peer.covariances_),
        (trace.objective, peer.lower_bounds_),
        (gmm.log_density(model, vectors), peer.score_samples(vectors.astype(float))),
    ]:
        oracle.assert_close(ours, theirs, dtype)


def test_statistics_skip_padding_and_add(dtype, variant):
    model = oracle.make_random_mixture(dtype)
    vectors, mask = oracle.draw_vectors(model, (500,)), np.arange(500) % 7 > 0
    padded = np.where(mask[:, None], vectors, np.nan)
    halves = (variant(gmm.statistics)(model, padded[i::2], mask[i::2]) for i in (0, 1))
    stats = em.add_trees(*halves)
    shares = oracle.compute_posteriors(model, vectors[mask])
    scaled = (vectors[mask] - np.asarray(model.frame.centre)) / np.asarray(model.frame.scale)
    total = oracle.compute_log_density(model, vectors[mask]).sum()
    expected = shares.sum(0), shares.T @ scaled, shares.T @ scaled**2, total
    for ours, theirs in zip(stats, expected, strict=True):
        oracle.assert_close(ours, theirs, dtype)


def test_the_gradient_in_the_means_is_the_first_order_statistic(dtype):
    model = oracle.make_random_mixture(dtype)
    vectors = oracle.draw_vectors(model, (200,))
    gradient = jax.grad(lambda model: gmm.statistics(model, vectors).log_likelihood)(model)
    residuals = gmm.statistics(model, vectors).recentre(model.scaled_means).first
    oracle.assert_close(gradient.scaled_means, residuals / model.scaled_variances, dtype, 10)


def test_the_pure_steps_train_many_models_at_once():
    def train_model(key, vectors, mask):
        model = gmm.init(key, vectors, 4, mask)
        return gmm.update(model, gmm.statistics(model, vectors, mask))

    keys, sets = jax.random.split(KEY, 2), VECTORS.reshape(2, -1, 3)
    masks = np.arange(1500) < np.array([[1500], [900]])
    together = jax.jit(jax.vmap(train_model))(keys, np.where(masks[..., None], sets, np.nan), masks)
    alone = train_model(keys[1], sets[1], masks[1])
    np.testing.assert_allclose(together.means[1], alone.means, rtol=1e-3, atol=1e-3)


def test_fit_finds_separate_clusters_and_reports_convergence():
    random = np.random.default_rng(0)
    centres = np.array([[0, 0], [40, 0], [0, 40], [40, 40]])
    vectors = np.repeat(centres, [4000, 3000, 2000, 1000], 0) + random.normal(size=(10_000, 2))
    model, trace = gmm.fit(KEY, vectors, components=4, tolerance=1e-4)
    order = np.argsort(-model.weights)
    np.testing.assert_allclose(model.weights[order], [0.4, 0.3, 0.2, 0.1], atol=1e-5)
    np.testing.assert_allclose(model.means[order], centres, atol=0.1)
    assert trace.converged


def test_the_seed_decides_and_the_objective_rises():
    (first, trace), (again, _), (other, _) = (
        gmm.fit(jax.random.key(seed), VECTORS, components=6) for seed in (0, 0, 1)
    )
    chex.assert_trees_all_equal(first, again)
    assert not np.allclose(first.means, other.means)
    assert np.diff(trace.objective).min() > -1e-5 and trace.objective[-1] > trace.objective[0]


def test_chunked_and_resumed_fits_give_the_same_model():
    vectors = oracle.draw_vectors(oracle.make_random_mixture(np.float32), (20_000,))
    whole, _ = gmm.fit(KEY, vectors, components=6, iterations=4)
    halfway, _ = gmm.fit(KEY, np.split(vectors, [0, 7000]), components=6, iterations=2)
    resumed, _ = gmm.fit(KEY, vectors, start=halfway, iterations=2, chunk_bytes=12_000)
    chex.assert_trees_all_close(resumed, whole, atol=2e-3)


@pytest.mark.parametrize(("offset", "kind"), [(1e4, np.float32), (1e4, np.float64)])
def test_an_offset_leaves_the_variances(offset, kind):
    shifted = (VECTORS.astype(float) + offset).astype(kind)
    plain, _ = gmm.fit(KEY, (shifted.astype(float) - offset).astype(kind), components=6)
    model, _ = gmm.fit(KEY, shifted, components=6)
    np.testing.assert_allclose(model.variances, plain.variances, rtol=0.01)


@pytest.mark.parametrize("wild", [1e5, -1e12])
def test_a_wild_value_leaves_the_other_variances(wild):
    vectors = np.random.default_rng(0).normal(size=(3000, 3)).astype(np.float32)
    vectors[1500:] += 10
    vectors[0, 0] = wild
    model, trace = gmm.fit(KEY, vectors, components=3)
    np.testing.assert_allclose(model.variances[model.weights > 0.1], np.ones((2, 3)), atol=0.15)
    assert np.diff(trace.objective).min() > -1e-4


@pytest.mark.parametrize(
    "vectors",
    [
        np.repeat(VECTORS[:3], 50, axis=0),
        np.column_stack([VECTORS, np.full(3000, 7.1, np.float32)]),
        np.ones((40, 3)),
        VECTORS[:1],
        VECTORS[:100].reshape(5, 60),
        VECTORS * 1e-12,
        (VECTORS > 2).astype(np.uint8),
    ],
    ids=["repeats", "constant column", "constant", "one row", "wide", "tiny", "integers"],
)
def test_degenerate_data_gives_a_finite_model(vectors):
    model, trace = gmm.fit(KEY, vectors, components=6, iterations=5)
    chex.assert_tree_all_finite((model, trace.objective, gmm.log_density(model, vectors)))
    assert model.variances.min() > 0 and model.weights.sum() == pytest.approx(1)


def test_floors_and_emptied_components():
    start = gmm.mixture([0.5, 0.5], [[0.0], [1e3]], [[1.0], [2.0]])
    model = gmm.update(start, gmm.statistics(start, np.zeros((9, 1))), variance_floor=0.01)
    np.testing.assert_allclose(model.weights, [1, 0], atol=1e-9)
    np.testing.assert_allclose(model.means[1], 1e3)
    np.testing.assert_allclose(model.variances[:, 0], [0.01 * start.frame.scale[0] ** 2, 2], 1e-5)


@pytest.mark.parametrize(
    ("vectors", "cause"),
    [
        (np.vstack([[[0, np.nan, 0]], VECTORS]), "NaN or infinity"),
        (np.vstack([VECTORS, [[np.inf, 0, 0]]]), "NaN or infinity"),
        (np.zeros((0, 3)), "no vectors"),
        (np.zeros(9), "one row per vector"),
        (np.zeros((4, 9, 3)), "one row per vector"),
        (np.array([["a", "b"]]), "real numbers"),
        ([VECTORS, VECTORS[:, :2]], "2 dimensions; expected 3"),
        (VECTORS.astype(float) + 1e8, "column 0 varies too little"),
        (iter([VECTORS]), "re-iterable"),
    ],
)
def test_bad_vectors_are_named(vectors, cause):
    with pytest.raises(DataError, match=cause):
        gmm.fit(KEY, vectors, components=6, tolerance=1)


@pytest.mark.parametrize("transfer", [np.asarray, jax.device_put])
def test_statistics_name_a_nan(transfer):
    with pytest.raises(DataError, match="NaN or infinity"):
        gmm.statistics(oracle.make_random_mixture(np.float32), transfer(np.array([[0, np.nan, 0]])))


def test_a_memory_map_of_14_million_rows_is_read_in_chunks(tmp_path):
    rows = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (14_000_000, 3))
    rows.reshape(-1, 2000, 3)[:] = VECTORS[:2000]
    start, _ = gmm.fit(KEY, VECTORS, components=6, iterations=1)
    live = []

    def record_iteration(*_):
        live.append(sum(array.nbytes for array in jax.live_arrays()))

    record_iteration()
    tracemalloc.start()
    chunk = (1 << 23) // CORE_COUNT  # Each core has chunks of its own in hand.
    model, _ = gmm.fit(
        KEY, rows, start=start, iterations=1, chunk_bytes=chunk, callback=record_iteration
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak + live[1] - live[0] < rows.nbytes / 5
    expected = gmm.update(start, gmm.statistics(start, VECTORS[:2000]))
    np.testing.assert_allclose(model.variances, expected.variances, rtol=1e-3)
    assert gmm.statistics(start, rows).counts.sum() == pytest.approx(14e6, rel=1e-5)


def test_working_memory_does_not_grow_with_vectors_times_components():
    def measure_bytes(rows):
        vectors = jax.ShapeDtypeStruct((rows, 3), np.float32)
        program = jax.jit(gmm.statistics).lower(
            oracle.make_random_mixture(np.float32, 512), vectors
        )
        return program.compile().memory_analysis().temp_size_in_bytes

    # The densities of the further rows would take 26 GB; a GPU's blocks vary by a tenth of one.
    assert measure_bytes(14_000_000) - measure_bytes(1_400_000) < 0.01 * 12_600_000 * 512 * 4


def test_a_similar_row_count_does_not_recompile(compilations):
    model, _ = gmm.fit(KEY, VECTORS, components=6, iterations=2)
    gmm.accumulate_in_parallel(model, VECTORS)
    with compilations() as events:
        model, _ = gmm.fit(KEY, VECTORS[:-9], components=6, iterations=3)
        gmm.accumulate_in_parallel(model, VECTORS[:-5])
    assert events == []
