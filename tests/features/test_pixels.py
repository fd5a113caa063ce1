from functools import partial

import chex
import numpy as np

from jaxpose.features import extract_pixel_vectors

IMAGES = np.random.default_rng(0).uniform(0.3, 0.9, (2, 51, 51))
MASK = np.broadcast_to(np.hypot(*np.indices((51, 51)) - 25) < 24, IMAGES.shape)


def test_the_papers_vector_is_the_2601_intensities(dtype, variant):
    vectors = variant(extract_pixel_vectors)(IMAGES.astype(dtype), MASK)
    chex.assert_type(vectors, dtype)
    chex.assert_trees_all_close(vectors, (IMAGES * MASK).reshape(2, 1, 2601))


def test_patches_cover_every_pixel():
    numbered = np.arange(2601.0).reshape(1, 51, 51)
    patches = extract_pixel_vectors(numbered, np.ones((1, 51, 51), bool), patches=(4, 2))
    chex.assert_shape(patches, (1, 8, 17 * 31))
    assert len(np.unique(patches)) == 2601


def test_contrast_normalisation_ignores_light_and_background(dtype, variant):
    features = variant(partial(extract_pixel_vectors, contrast_radius=4.0))
    relit = np.where(MASK, 0.7 * IMAGES**1.3 * np.linspace(0.8, 1.2, 51), 1)
    before, after = (np.asarray(features(x.astype(dtype), MASK)) for x in (IMAGES, relit))
    assert np.abs(after - before).mean() < 0.05 * np.abs(before).mean()
    chex.assert_tree_all_finite(features(np.zeros_like(IMAGES, dtype), np.zeros_like(MASK)))
