from itertools import chain

import cv2
import jax
import numpy as np
import pytest

from jaxpose.data import CASCADE
from jaxpose.errors import DataError
from jaxpose.frontend import finding
from jaxpose.frontend.cascade import boxes, regression
from jaxpose.frontend.cascade.examples import LabelledFace, make_examples, select_good_fits
from jaxpose.frontend.cascade.finder import Cascade
from jaxpose.frontend.cascade.regression import CANVAS, CANVAS_HEADS, regress
from jaxpose.frontend.cascade.storage import load_regressor, load_shipped_regressor, save_regressor
from jaxpose.frontend.cascade.training import train_regressor
from jaxpose.frontend.finding import find_faces, find_subject
from jaxpose.frontend.landmarks.faces import crop_face
from jaxpose.frontend.landmarks.mesh import LEFT_SIDE, MIRROR, measure_head, mirror_mesh
from jaxpose.frontend.media.picture import Picture, Window
from jaxpose.frontend.synthetic import BACKDROP, paste_drawing, person
from jaxpose.poses import POSES
from jaxpose.recognition import find_subjects

SHIPPED = Cascade()


def measure_distance(mesh, face):
    """In head heights."""
    return np.hypot(*(mesh - face.mesh)[:, :2].T).mean() / face.head.height


def make_canvas_and_pose(seed, yaw):
    picture = Picture(person(seed).draw(yaw))
    head = find_subject(picture).head
    side = CANVAS_HEADS * head.height
    canvas = picture.crop(Window(head.centre, side, side), CANVAS)[..., 1]
    return canvas, np.float32([CANVAS / 2 + 3, CANVAS / 2, np.log(CANVAS / 2.4), 0, yaw / 70])


@pytest.mark.parametrize(
    ("yaw", "pose"),
    [
        (-70, "profile"),
        (-35, "half-profile"),
        (0, "frontal"),
        (35, "half-profile"),
        (70, "profile"),
    ],
)
def test_the_regressor_finds_the_mesh_the_pose_and_the_hidden_side(recognizer, yaw, pose):
    picture = Picture(person(1).draw(yaw))
    (face,) = find_faces(picture, front_end=SHIPPED)
    assert measure_distance(face.mesh, find_subject(picture)) < 0.05
    assert POSES[recognizer.aligner.estimate_pose(face)] == pose
    near, far = (LEFT_SIDE, MIRROR[LEFT_SIDE])[:: 1 if yaw >= 0 else -1]
    if pose == "profile":
        assert face.hidden[far].mean() > 0.6 and face.hidden[near].mean() < 0.15
    assert (face.hidden.mean() < 0.05) == (pose == "frontal")


def test_a_batch_gives_each_faces_own_answer_and_a_mirror_the_mirrored_one():
    canvases, poses = map(
        np.stack, zip(make_canvas_and_pose(0, 5), make_canvas_and_pose(2, 65), strict=True)
    )
    both = regress(load_shipped_regressor(), canvases, poses)
    poses = poses * np.float32([-1, 1, 1, 1, -1]) + np.float32([CANVAS, 0, 0, 0, 0])
    other = regress(load_shipped_regressor(), canvases[::-1, :, ::-1], poses[::-1])
    reflected = mirror_mesh(np.array(other.mesh[0])) + np.array([CANVAS, 0, 0])
    np.testing.assert_allclose(reflected, both.mesh[1], atol=0.05)
    np.testing.assert_allclose(other.yaw[0], -both.yaw[1], atol=0.05)
    np.testing.assert_array_equal(other.hidden[0][MIRROR], both.hidden[1])
    readings = [measure_head(mesh).yaw for mesh in np.asarray(both.mesh)]
    np.testing.assert_allclose(readings, both.yaw, atol=3)


@pytest.mark.parametrize("yaw", [-1.0, -0.2, 0.7])
def test_the_step_between_two_states_leads_from_one_to_the_other(yaw):
    shapes = load_shipped_regressor().shapes
    state, goal = np.random.default_rng(0).normal(size=(2, len(shapes.parity))).astype(np.float32)
    state[regression.YAW] = yaw
    step = regression.compute_step(shapes, state, goal)
    np.testing.assert_allclose(regression.apply_step(shapes, state, step), goal, atol=1e-5)


def test_the_regressor_lowers_for_a_tpu_and_is_small():
    inputs = (
        load_shipped_regressor(),
        np.zeros((2, CANVAS, CANVAS), np.uint8),
        np.ones((2, 5), "f4"),
    )
    assert "f64" not in jax.export.export(regress, platforms=["tpu"])(*inputs).mlir_module()
    assert CASCADE.stat().st_size < 3_000_000


@pytest.mark.parametrize("yaw", [-22, 22])
def test_the_detectors_run_in_the_papers_order_and_near_a_frontal_hit(monkeypatch, yaw):
    searches, search = [], boxes._run_detector

    def record_search(grey, view, *sizes):
        searches.append((view, grey.shape[1], search(grey, view, *sizes)))
        return searches[-1][2]

    monkeypatch.setattr(boxes, "_run_detector", record_search)
    frame = np.full((400, 900, 3), BACKDROP, np.uint8)
    paste_drawing(frame, person(1).draw(yaw), 500, 40)
    proposals = SHIPPED.propose(Picture(frame), 50, None)
    views, widths, hits = zip(*searches, strict=True)
    assert views == (boxes.FRONTAL, *(boxes.LEFT, boxes.RIGHT) * 2)
    assert max(widths[1:3]) < widths[0] / 3
    sure = [any(hit.votes >= boxes.CONFIDENT_VOTES for hit in found) for found in hits]
    assert sure == [True, yaw < 0, yaw > 0, False, False]
    assert len(proposals) > 1 and len(SHIPPED.confirm(Picture(frame), proposals)) == 1


def test_a_crowd_in_every_pose_is_found_once_each():
    frame = np.full((600, 1000, 3), BACKDROP, np.uint8)
    for seed, (row, column) in enumerate(np.ndindex(3, 5)):
        paste_drawing(frame, person(seed).draw(30 * (column - 2), 200), 200 * column, 200 * row)
    faces = find_faces(Picture(frame), 50, front_end=SHIPPED)
    cells = [tuple(face.window.centre // 200) for face in faces]
    assert len(cells) == len(set(cells)) == 15
    assert all(abs(f.head.yaw - 30 * (x - 2)) < 15 for f, (x, _) in zip(faces, cells, strict=True))


def test_a_tiled_search_finds_small_faces_on_a_seam_and_large_ones_once(monkeypatch):
    monkeypatch.setattr(boxes, "_TILE", 16)
    monkeypatch.setattr(finding, "MAX_FACES", 4)
    frame = np.full((900, 1300, 3), BACKDROP, np.uint8)
    for seed, (left, side) in enumerate([(0, 130), (570, 130), (1100, 130)]):
        paste_drawing(frame, person(seed).draw(20, side), left, 0)
    paste_drawing(frame, person(3).draw(side=750), 250, 150)
    faces = find_faces(Picture(frame), 40, front_end=SHIPPED)
    assert [face.box[2] > 200 for face in faces] == [False, True, False, False]


def test_a_face_that_fills_the_frame_is_found():
    x, y, width, height = find_subject(Picture(drawing := person(3).draw())).box
    tight = cv2.resize(drawing[y - 15 : y + height, x - 5 : x + width + 5], (92, 112))
    assert find_subject(Picture(tight), SHIPPED).box[2] > 70


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (400, 600)])
def test_noise_and_odd_shapes_hold_no_face(shape):
    noise = Picture(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))
    assert not find_faces(noise, front_end=SHIPPED)


def test_a_face_is_followed_into_a_tilt_until_it_disappears():
    picture = Picture(person(2).draw(20))
    face = find_subject(picture, SHIPPED)
    for degrees in range(10, 70, 10):
        tilted = picture.crop(Window(np.full(2, 160.0), 320, 320, -np.radians(degrees)), 320)
        (face,) = SHIPPED.follow(Picture(tilted), [face])
    assert abs(np.degrees(face.head.roll) - 60) < 6
    assert SHIPPED.follow(Picture(np.full_like(tilted, 200)), [face]) == [None]


@pytest.fixture(scope="module")
def photos(training_directory):
    found = find_subjects(training_directory).found
    return [LabelledFace(s.sample.path, s.face, float(s.sample.path.stem)) for s in found]


def test_badly_fitted_labels_are_left_out(photos):
    faces, yaws = [photo.face for photo in photos], np.array([photo.yaw for photo in photos])
    assert select_good_fits(faces, yaws).mean() > 0.9
    first, second, third = np.flatnonzero((yaws == 40) & select_good_fits(faces, yaws))[:3]
    picture, bent = Picture(person(0).draw()), faces[first].mesh * (1.8, 1, 1)
    faces[first] = crop_face(picture, faces[first].landmarks._replace(mesh=bent))
    faces[second] = crop_face(picture, faces[second].landmarks._replace(presence=-3))
    yaws[third] = -40
    assert not select_good_fits(faces, yaws)[[first, second, third]].any()


@pytest.mark.slow
def test_training_learns_to_fit_other_people_and_its_file_round_trips(photos, tmp_path):
    examples = [*chain.from_iterable(make_examples(photos, turns=8))]
    trained = train_regressor(examples)
    save_regressor(trained, tmp_path / "r")
    jax.tree.map(np.testing.assert_array_equal, load_regressor(tmp_path / "r"), trained)
    for seed, yaw in enumerate((-60, 0, 35)):
        face = find_subject(picture := Picture(person(seed).draw(yaw)))
        head = face.head
        start = head._replace(centre=head.centre + 0.1 * head.height, yaw=head.yaw - 12)
        (fit,) = Cascade(trained).fit(picture, [start])
        assert measure_distance(fit.mesh, face) < 0.05
    with pytest.raises(DataError, match="examples without"):
        train_regressor([example for example in examples if example.mesh is not None])
