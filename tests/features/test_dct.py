import numpy as np
import pytest
from scipy.fft import dctn

from jaxpose.errors import DataError
from jaxpose.features import dctmod2, mask_blocks

ZIGZAG = "00 01 10 20 11 02 03 12 21 30 40 31 22 13 04 05 14 23 32 41 50"
IMAGES = np.random.default_rng(0).random((2, 56, 64))


def block_loop(image, block, overlap, coefficients):
    step, order = block - overlap, [tuple(map(int, pair)) for pair in ZIGZAG.split()]

    def transform_block(y, x):
        whole = dctn(image[y : y + block, x : x + block], norm="ortho")
        return np.array([whole[position] for position in order[:coefficients]])

    for y in range(step, image.shape[0] - block - step + 1, step):
        for x in range(step, image.shape[1] - block - step + 1, step):
            across = (transform_block(y, x + step) - transform_block(y, x - step)) / 2
            down = (transform_block(y + step, x) - transform_block(y - step, x)) / 2
            yield [*np.column_stack([across, down])[:3].ravel(), *transform_block(y, x)[3:]]


@pytest.mark.parametrize("settings", [(8, 7, 15), (8, 4, 21), (7, 2, 10), (6, 0, 3)])
def test_dctmod2_agrees_with_a_block_loop_over_scipy(settings, dtype):
    vectors = dctmod2(IMAGES.astype(dtype), *settings)
    expected = list(block_loop(IMAGES[1], *settings))
    np.testing.assert_allclose(vectors[1], expected, atol=50 * np.finfo(dtype).eps)
    assert mask_blocks(IMAGES > 0, *settings[:2]).shape == vectors.shape[:2]


def test_the_papers_size_from_8_bit_images():
    images = (IMAGES * 255).astype(np.uint8)
    assert dctmod2(images).shape == (2, 2585, 18)
    np.testing.assert_allclose(dctmod2(images), dctmod2(images + 1000.0), atol=0.01)
    assert dctmod2(images[:0]).shape == (0, 2585, 18)


def test_positions_and_the_mask_name_the_same_block():
    mask = np.zeros((1, 56, 64), bool)
    mask[0, 20, 31] = True
    vectors = dctmod2(IMAGES[:1], positions=True)
    np.testing.assert_array_equal(vectors[mask_blocks(mask)][:, 18:], [[15, 26]])


@pytest.mark.parametrize(
    ("images", "settings", "cause"),
    [
        (IMAGES[0], {}, "faces × height × width"),
        (IMAGES, {"overlap": 8}, "overlap must be from 0 to 7"),
        (IMAGES, {"coefficients": 65}, "coefficients must be from 3"),
        (IMAGES[:, :9], {}, "takes 10 pixels"),
    ],
)
def test_bad_settings_are_named(images, settings, cause):
    with pytest.raises(DataError, match=cause):
        dctmod2(images, **settings)
