from functools import partial

import chex
import numpy as np
import pytest

from jaxpose.errors import DataError
from jaxpose.fusion import fuse_classifiers, fuse_frames


def test_classifiers_multiply_their_likelihoods(dtype, variant):
    likelihoods = np.random.default_rng(0).uniform(0.1, 2, (3, 4, 5)).astype(dtype)
    fused = variant(fuse_classifiers)(np.log(likelihoods))
    chex.assert_type(fused, dtype)
    chex.assert_trees_all_close(np.exp(fused), likelihoods.prod(0), rtol=1e-5)
    weighted = variant(fuse_classifiers)(np.log(likelihoods), np.array([2.0, 0, 0]))
    chex.assert_trees_all_close(np.exp(weighted), likelihoods[0] ** 2, rtol=1e-5)


def test_one_loud_frame_wins_the_product_but_not_the_vote(variant):
    scores = np.array([[1.0, 0], [1, 0], [0, 9], [3, 3], [np.nan, np.nan]])
    mask = np.arange(5) < 4
    assert variant(partial(fuse_frames, rule="product"))(scores, mask=mask).tolist() == [5, 12]
    assert variant(partial(fuse_frames, rule="voting"))(scores, mask=mask).tolist() == [2.5, 1.5]


def test_an_unknown_rule_is_named():
    with pytest.raises(DataError, match="'sum'"):
        fuse_frames(np.zeros((1, 2)), "sum")
