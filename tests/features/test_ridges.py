import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from jaxpose.features import ridge_cells
from jaxpose.features.grids import blur_grid, cut_patches, render_patches

Y, X = np.indices((48, 48)) - 21.5
EVERYWHERE = np.ones((1, 48, 48), bool)


@pytest.mark.parametrize("light", [False, True])
@pytest.mark.parametrize(("across", "channel"), [(X, 0), (X + Y, 1), (Y, 2), (Y - X, 3)])
def test_a_line_shows_in_the_channel_of_its_direction_and_shade(across, channel, light, dtype):
    image = 0.5 + (0.3 if light else -0.3) * np.exp(-(across**2) / 18)
    cells = ridge_cells(image[None].astype(dtype), EVERYWHERE)
    assert cells.shape == (1, 12, 12, 8) and cells.dtype == dtype
    assert cells[0, 5, 5].argmax() == channel + 4 * light


def test_exposure_shading_and_what_lies_off_the_face_hardly_matter():
    random = np.random.default_rng(0)
    one, other = 0.6 + gaussian_filter(random.normal(size=(2, 48, 48)), (0, 2, 2)) / 2
    mask = np.hypot(X, Y) < 20
    relit = np.where(mask, 0.6 * one * np.exp(X / 60), random.random((48, 48)))
    first, same, different = ridge_cells(np.stack([one, relit, other]), np.stack([mask] * 3))
    assert np.linalg.norm(first - same) < 0.3 * np.linalg.norm(first - different)


def test_blur_is_scipys_away_from_the_edges():
    image = np.random.default_rng(0).random((40, 40)).astype(np.float32)
    expected = gaussian_filter(image, 1.5, truncate=8)
    np.testing.assert_allclose(blur_grid(image, 1.5)[9:-9, 9:-9], expected[9:-9, 9:-9], atol=1e-5)
    np.testing.assert_allclose(
        blur_grid(image, 1.5, 5)[2:6, 2:6], expected[12:30:5, 12:30:5], atol=1e-5
    )


def test_patches_reach_both_edges_and_can_be_laid_out_again():
    grid = np.arange(2 * 6 * 4 * 3.0).reshape(2, 6, 4, 3)
    patches = cut_patches(grid, (3, 2), (2, 3))
    np.testing.assert_array_equal(patches[1, -1], grid[1, 4:, 1:].ravel())
    tiled = cut_patches(grid, (3, 2), (2, 2)).reshape(2, -1)
    np.testing.assert_array_equal(render_patches(tiled, (3, 2), (2, 2)), grid)
