from functools import partial

import chex
import jax
import numpy as np
import pytest

from jaxpose import em, latent
from jaxpose.latent.batching import build_batch
from jaxpose.latent.training import accumulate_batch
from tests.latent import oracle


def test_one_step_matches_the_dense_step(model, dtype, variant):
    vectors, owners, poses = oracle.draw_people(model, 30)
    stats = variant(partial(latent.statistics, people=30))(model, vectors, owners, poses)
    stepped = variant(latent.update)(model, stats)
    chex.assert_trees_all_equal_shapes_and_dtypes(stepped, model)
    bases = np.concatenate([stepped.identity_basis, stepped.within_basis], -1)
    expected = oracle.run_em_step(model, vectors, owners, poses)
    chex.assert_trees_all_close((bases, stepped.noise), expected, **oracle.get_tolerance(dtype))
    density = sum(
        oracle.compute_log_density(model, vectors[owners == p], poses[owners == p])
        for p in range(30)
    )
    chex.assert_trees_all_close(stats.log_likelihood, density, **oracle.get_tolerance(dtype))


@pytest.mark.parametrize("scatter", [False, True])
def test_the_fast_layout_gives_the_same_statistics(model, dtype, scatter):
    vectors, owners, poses = oracle.draw_people(model, 150)
    batch = build_batch(
        vectors, np.arange(len(owners)), owners, poses, np.asarray(model.mean), 3, scatter
    )
    assert len(batch.counts) < 150
    scaled = partial(jax.tree.map, lambda total: total / len(vectors))
    chex.assert_trees_all_close(
        scaled(accumulate_batch(model, batch)),
        scaled(latent.statistics(model, vectors, owners, poses)),
        **oracle.get_tolerance(dtype),
    )


def test_statistics_of_disjoint_people_add():
    model = oracle.make_true_model("tplda", np.float32)
    data = oracle.draw_people(model, 20)
    halves = [latent.statistics(model, *data, mask) for mask in (data[1] < 8, data[1] >= 8)]
    chex.assert_trees_all_close(
        em.add_trees(*halves), latent.statistics(model, *data), rtol=1e-4, atol=1e-3
    )


def test_a_pose_with_no_images_keeps_its_parameters():
    model = oracle.make_true_model("tplda", np.float32)
    data = oracle.draw_people(model, 20)
    stepped = latent.update(model, latent.statistics(model, *data, data[2] != 1))
    chex.assert_tree_all_finite(stepped)
    chex.assert_trees_all_equal(*(jax.tree.map(lambda leaf: leaf[1], m) for m in (stepped, model)))


def test_no_array_is_dimensions_by_dimensions():
    model = oracle.make_true_model("tplda", np.float32, dimensions=37)
    vectors, owners, poses = oracle.draw_people(model, 4)

    def step_and_score(model):
        model = latent.update(model, latent.statistics(model, vectors, owners, poses), expand=True)
        return latent.score(model, latent.enroll(model, vectors, owners, poses), vectors, poses)

    program = jax.jit(step_and_score).lower(model).as_text()
    assert "x37x" in program
    assert "37x37" not in program
