import numpy as np
import pytest

from jaxpose.frontend.alignment.aligner import WarpStyle
from jaxpose.frontend.alignment.warp import EyeWindow, make_warp
from jaxpose.frontend.finding import find_subject
from jaxpose.frontend.landmarks.mesh import EYE_CORNERS, LEFT_SIDE, MIRROR
from jaxpose.frontend.landmarks.yaw import fit_yaw
from jaxpose.frontend.media.picture import Picture, Window, make_rotation
from jaxpose.frontend.synthetic import person

EVERY = np.ones(468, bool)


def test_a_crop_samples_its_window_at_every_scale():
    y, x = np.indices((1024, 1024))
    picture = Picture(np.dstack([x // 4, y // 4, 0 * x]).astype(np.uint8))
    for side in (40, 600):
        window = Window(np.array([500.0, 530.0]), -0.7 * side, side, 0.4)
        expected = window.map_to_picture((np.indices((32, 32))[::-1].transpose(1, 2, 0) + 0.5) / 32)
        assert np.abs(picture.crop(window, 32)[..., :2] - (expected / 4 - 0.5)).max() < 1.5


def test_a_shape_model_restores_hidden_and_unusable_landmarks(recognizer):
    shape = recognizer.aligner.shapes[2]
    assert shape.visible[LEFT_SIDE].all()
    assert not shape.visible[MIRROR[LEFT_SIDE]].all()
    np.testing.assert_allclose(shape.basis.T @ shape.basis, np.eye(24), atol=1e-9)
    mesh = (
        40 * shape.reference @ make_rotation(0.3)
        + 30 * shape.basis[:, 6].reshape(-1, 2)
        + (300, 200)
    )
    usable = shape.reference[:, 1] < 1
    damaged = np.where((shape.visible & usable)[:, None], mesh, mesh + 25)
    np.testing.assert_allclose(shape.fit(damaged, usable), mesh, atol=0.05)


@pytest.mark.parametrize(("kind", "undoes_stretch"), [("piecewise", True), ("similarity", False)])
def test_both_warps_undo_a_similarity_and_only_one_a_stretch(recognizer, kind, undoes_stretch):
    reference = recognizer.aligner.shapes[0].reference
    warp = make_warp(kind, reference, EVERY, (51, 51))
    pixels = np.indices((200, 200))[::-1].transpose(1, 2, 0) + 0.5

    def measure_error(matrix):
        """Paint each pixel with its own x in the reference, and see whether the warp finds it."""
        painted = 128 + 60 * ((pixels - 100) @ np.linalg.inv(matrix))[..., 0]
        warped = 255 * warp(painted.clip(0, 255).round().astype(np.uint8), reference @ matrix + 100)
        return np.abs(warped.ravel() - 128 - 60 * warp.grid[:, 0])[warp.mask.ravel()].max()

    assert measure_error(35 * make_rotation(0.5)) < 1.5
    assert (measure_error(np.diag([25.0, 40.0])) < 1.5) == undoes_stretch


@pytest.mark.parametrize("reference", ["own", "shared"])
@pytest.mark.parametrize("yaw", [35, 70])
def test_a_left_facing_face_is_mirrored_onto_the_right_facing_one(recognizer, yaw, reference):
    faces = [
        find_subject(Picture(person(seed).draw(y))) for seed, y in [(0, yaw), (0, -yaw), (1, yaw)]
    ]
    images, _ = recognizer.aligner.warp_views(
        recognizer.aligner.make_views(faces), WarpStyle(reference=reference)
    )
    assert images.shape == (3, 51, 51)
    assert np.abs(images[0] - images[1]).mean() < 0.3 * np.abs(images[0] - images[2]).mean()


def test_yaw_calibration_undoes_saturation():
    yaws = np.repeat(np.arange(-90.0, 91, 15), 30)
    readings = 60 * np.tanh(yaws / 65) + np.random.default_rng(0).normal(0, 0.5, len(yaws))
    calibration = fit_yaw(readings, np.digitize(np.abs(yaws), [20, 50]), yaws)
    for yaw in (-90, -50, 0, 20, 45):
        assert calibration(60 * np.tanh(yaw / 65)) == pytest.approx(yaw, abs=2)


def test_yaw_calibration_without_labels_is_nominal():
    calibration = fit_yaw(np.array([3.0, 40]), np.array([-1, -1]), np.full(2, np.nan))
    assert (calibration(-10), calibration(80)) == (-10, 90)


@pytest.mark.parametrize("eyes", [[(60, 80), (126, 80)], [(90, 70), (110, 85)]])
def test_the_eye_window_puts_both_eyes_at_their_positions(eyes):
    mesh = np.zeros((468, 2))
    mesh[EYE_CORNERS] = np.array(eyes)[:, None] + 0.5 + [(-3, 0), (3, 0)]
    window = EyeWindow(np.ones((56, 64), bool))
    y, x = (255 * window(ramp, mesh) for ramp in np.indices((200, 200), np.uint8))
    np.testing.assert_allclose([(x[14, column], y[14, column]) for column in (15, 48)], eyes, 1e-5)
    assert y[55, 32] > y[14, 32]
