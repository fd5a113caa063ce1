import chex
import jax
import numpy as np
import pytest

from jaxpose import latent
from jaxpose.errors import DataError
from jaxpose.latent import enrolment
from tests.latent import oracle


def compute_expected_score(model, method, probe, pose, vectors, poses):
    if method == "nearest":
        pairs = zip(vectors, poses, strict=True)
        return max(oracle.compute_ratio(model, [probe], [pose], [x], [k]) for x, k in pairs)
    if method == "mean":
        vectors = [vectors[poses == k].astype(float).mean(0) for k in np.unique(poses)]
        poses = np.unique(poses)
    return oracle.compute_ratio(model, [probe], [pose], vectors, poses)


@pytest.mark.parametrize("method", ["nearest", "mean", "joint"])
def test_scores_match_the_dense_gaussian(model, dtype, variant, method):
    vectors, owners, poses = oracle.draw_people(model, 5, seed=3)
    probes, _, probe_poses = oracle.draw_people(model, 2, seed=4)

    def compute_scores(vectors, owners, poses, probes, probe_poses):
        templates = latent.enroll(model, vectors, owners, poses, method=method, people=5)
        return latent.score(model, templates, probes, probe_poses)

    actual = variant(compute_scores)(vectors, owners, poses, probes, probe_poses)
    chex.assert_shape(actual, (len(probes), 5))
    chex.assert_type(actual, dtype)
    expected = [
        [
            compute_expected_score(model, method, x, k, vectors[owners == p], poses[owners == p])
            for p in range(5)
        ]
        for x, k in zip(probes, probe_poses, strict=True)
    ]
    chex.assert_trees_all_close(actual, np.array(expected), **oracle.get_tolerance(dtype))


def test_columns_follow_the_sorted_names():
    model = oracle.make_true_model("plda", np.float32, dimensions=60, factors=12)
    vectors, _, _ = oracle.draw_people(model, 3, max_count=1)
    templates = latent.enroll(model, vectors, ["zoe", "al", "mo"])
    assert templates.names == ("al", "mo", "zoe")
    assert latent.score(model, templates, vectors).argmax(1).tolist() == [2, 0, 1]


def test_a_masked_probe_scores_zero_and_vmap_gives_the_same_scores():
    model = oracle.make_true_model("tplda", np.float32)
    vectors, owners, poses = oracle.draw_people(model, 4)
    templates = latent.enroll(model, vectors, owners, poses)
    plain = latent.score(model, templates, vectors, poses)
    mask = np.arange(len(vectors)) % 2 == 0
    masked = latent.score(model, templates, vectors, poses, mask)
    chex.assert_trees_all_close(masked, np.where(mask[:, None], plain, 0), atol=1e-4)
    mapped = jax.vmap(lambda x, k: latent.score(model, templates, x[None], k[None])[0])
    chex.assert_trees_all_close(mapped(vectors, poses), plain, atol=1e-4)


def test_new_values_and_names_do_not_recompile(compilations):
    model = oracle.make_true_model("tplda", np.float32, dimensions=9)
    vectors, owners, poses = oracle.draw_people(model, 4)
    with compilations() as first:
        latent.score(model, latent.enroll(model, vectors, owners, poses), vectors, poses)
    with compilations() as second:
        latent.score(
            model, latent.enroll(model, vectors + 1, owners + 7, poses), vectors, poses[::-1]
        )
    assert first
    assert not second


def test_an_unknown_method_is_named():
    with pytest.raises(DataError, match="'best'"):
        latent.enroll(
            oracle.make_true_model("plda", np.float32), np.zeros((1, 7)), [0], method="best"
        )


@pytest.mark.parametrize("method", ["nearest", "joint"])
def test_a_large_gallery_is_scored_in_blocks_with_the_same_result(dtype, method, monkeypatch):
    model = oracle.make_true_model("tplda", dtype)
    vectors, owners, poses = oracle.draw_people(model, 41)
    templates = latent.enroll(model, vectors, owners, poses, method=method)
    whole = latent.score(model, templates, vectors[:9], poses[:9], np.arange(9) != 4)
    monkeypatch.setattr(enrolment, "_BLOCK_SCORES", 100)
    blocks = latent.score_in_parallel(model, templates, vectors[:9], poses[:9], np.arange(9) != 4)
    chex.assert_trees_all_equal_shapes_and_dtypes(blocks, whole)
    chex.assert_trees_all_close(blocks, whole, **oracle.get_tolerance(dtype))
