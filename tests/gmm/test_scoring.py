from functools import partial

import jax
import numpy as np
import pytest

from jaxpose import gmm
from jaxpose._numerics.arrays import index_tree
from jaxpose.errors import DataError
from jaxpose.gmm import density
from tests.gmm import oracle


def stack_models(models):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *models)


def test_scores_are_equation_3_for_any_clients(dtype, variant):
    ubm = oracle.make_random_mixture(dtype)
    # Enough to fill several blocks, of another size and each in a frame of its own.
    models = [oracle.make_random_mixture(dtype, 40, seed=seed) for seed in range(23)]
    probes = oracle.draw_vectors(ubm, (3, 3000), shift=0.5)
    mask = np.arange(3000) < np.array([[300], [0], [170]])
    scores = variant(gmm.score)(
        ubm, stack_models(models), np.where(mask[..., None], probes, np.nan), mask
    )
    for row in (0, 2):
        vectors = probes[row, mask[row]]
        impostor = oracle.compute_log_density(ubm, vectors).mean()
        expected = [
            oracle.compute_log_density(model, vectors).mean() - impostor for model in models
        ]
        oracle.assert_close(scores[row], expected, dtype)
    assert not scores[1].any()


def test_the_approximation_is_the_bound_from_the_ubms_posteriors(dtype):
    ubm = oracle.make_random_mixture(dtype)
    faces = oracle.draw_vectors(ubm, (3, 200), shift=0.5)
    clients = gmm.adapt(ubm, faces, method=gmm.MLS())
    bounds = gmm.score(ubm, clients, faces, exact=False)
    client, background = (
        oracle.compute_joint(faces[0], *oracle.get_parameters(m))
        for m in (index_tree(clients, 2), ubm)
    )
    expected = (oracle.compute_posteriors(ubm, faces[0]) * (client - background)).sum(1).mean()
    oracle.assert_close(bounds[0, 2], expected, dtype)
    assert (bounds < gmm.score(ubm, clients, faces)).all()


def test_working_memory_does_not_grow_with_probes_times_clients():
    ubm = oracle.make_random_mixture(np.float32, 32, 18)

    def measure_bytes(count):
        clients = jax.tree.map(lambda x: jax.ShapeDtypeStruct((count, *x.shape), x.dtype), ubm)
        probes = jax.ShapeDtypeStruct((2000, 2585, 18), np.float32)
        program = jax.jit(gmm.score).lower(ubm, clients, probes).compile()
        return program.memory_analysis().temp_size_in_bytes

    # One probe's densities under all the further clients would take 6 GB.
    assert measure_bytes(20_000) - measure_bytes(2000) < 18_000 * 2585 * 32 * 4 / 2


def test_no_probes_give_no_rows_and_bad_clients_are_named():
    ubm = oracle.make_random_mixture(np.float32)
    score = partial(gmm.score, ubm, probes=np.zeros((0, 5, 3)))
    assert score(stack_models([ubm, ubm])).shape == (0, 2)
    with pytest.raises(DataError, match="no clients"):
        score(index_tree(stack_models([ubm]), slice(0)))
    with pytest.raises(DataError, match="overflows float32"):
        gmm.score(ubm, stack_models([ubm]), np.full((1, 5, 3), 1e25))
    with pytest.raises(DataError, match="a list of models"):
        score(ubm)
    with pytest.raises(DataError, match="adapted from this UBM"):
        score(stack_models([gmm.join(ubm, ubm)]), exact=False)


def test_an_accelerators_large_blocks_give_the_same_answers(monkeypatch):
    ubm, other = (oracle.make_random_mixture(np.float32, 7, 4, seed=seed) for seed in (0, 1))
    vectors = oracle.draw_vectors(ubm, (9001,))
    monkeypatch.setattr(density, "choose_block_size", lambda elements: (1 << 27) // elements)
    stats = jax.jit(gmm.statistics)(ubm, vectors)
    impostor, client = (oracle.compute_log_density(model, vectors).sum() for model in (ubm, other))
    oracle.assert_close(stats.counts, oracle.compute_posteriors(ubm, vectors).sum(0), np.float32)
    oracle.assert_close(stats.log_likelihood, impostor, np.float32)
    scores = gmm.score(ubm, stack_models([other, ubm]), vectors[None])
    oracle.assert_close(scores[0], [(client - impostor) / 9001, 0], np.float32)


@pytest.mark.parametrize("shift", [3.0, 12.5, 13.5, 14.2, 40.0])
@pytest.mark.parametrize("centred_on", ["ubm", "client"])
def test_a_client_far_from_the_ubm_scores_exactly(dtype, shift, centred_on):
    ubm = gmm.mixture(*(np.array(part, dtype) for part in ([1], [[0]], [[1]])))
    clients = gmm.mixture(*(np.array(part, dtype) for part in ([[1]], [[[shift]]], [[[1]]])))
    sign = 1 if centred_on == "client" else -1
    probes = np.full((1, 5, 1), shift * (sign > 0), dtype)
    np.testing.assert_allclose(gmm.score(ubm, clients, probes), [[sign * shift**2 / 2]], rtol=1e-5)
