import math

import cv2
import numpy as np
import pytest
from measurements.front_end import count_crowd_detections
from scipy.optimize import linear_sum_assignment

from jaxpose.errors import FaceError
from jaxpose.frontend.finding import find_faces, find_subject
from jaxpose.frontend.landmarks.mesh import MIRROR
from jaxpose.frontend.media.picture import Picture, Window
from jaxpose.frontend.runtime.litert import MESH
from jaxpose.frontend.synthetic import BACKDROP, paste_drawing, person
from jaxpose.poses import POSES


@pytest.mark.parametrize(
    ("yaw", "pose"),
    [
        (-75, "profile"),
        (-35, "half-profile"),
        (-8, "frontal"),
        (35, "half-profile"),
        (75, "profile"),
    ],
)
def test_yaw_has_the_sign_of_the_nose_and_the_right_bin(recognizer, yaw, pose):
    (face,) = find_faces(Picture(person(1).draw(yaw)))
    assert POSES[recognizer.aligner.estimate_pose(face)] == pose
    assert abs(recognizer.aligner.estimate_yaw(face) - yaw) < 16
    assert np.sign(face.mesh[1, 0] - face.window.centre[0]) == np.sign(yaw)


@pytest.mark.parametrize("degrees", [-90, -50, 25, 70])
@pytest.mark.parametrize("yaw", [0, 40])
def test_a_tilted_face_gives_the_upright_chip(degrees, yaw):
    picture = Picture(person(2).draw(yaw))
    tilted = picture.crop(Window(np.full(2, 160.0), 320, 320, -math.radians(degrees)), 320)
    (upright,), (face,) = find_faces(picture), find_faces(Picture(tilted))
    assert abs(math.degrees(face.head.roll - upright.head.roll) - degrees) < 4
    assert np.abs(face.chip.astype(int) - upright.chip).mean() < 10


def test_twenty_small_faces_in_a_1080p_frame_are_found_once_each():
    crowd = [person(seed).draw(15 * (seed % 7 - 3), 256) for seed in range(20)]
    *counts, false = count_crowd_detections(crowd, 60, seed=0)
    assert counts.count(1) >= 18
    assert (max(counts), false) == (1, 0)


def test_large_and_small_faces_together_and_the_least_size():
    frame = np.full((1080, 1920, 3), BACKDROP, np.uint8)
    paste_drawing(frame, person(0).draw(side=1000), 0, 80)
    paste_drawing(frame, person(1).draw(30, 130), 1500, 200)
    large, small = find_faces(Picture(frame))
    assert large.box[2] > 300
    assert 1500 < small.box[0] < small.box[0] + small.box[2] < 1630
    assert len(find_faces(Picture(frame), min_face=100)) == 1
    assert find_subject(Picture(frame)).box[2] > 300


def test_a_face_that_fills_the_frame_is_found():
    (face,) = find_faces(Picture(drawing := person(3).draw()))
    x, y, width, height = face.box
    (tight,) = find_faces(Picture(cv2.resize(drawing[y : y + height, x : x + width], (92, 112))))
    assert tight.box[2] > 80


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (400, 600)])
def test_noise_and_odd_shapes_hold_no_face(shape):
    assert not find_faces(Picture(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)))


def test_a_portrait_with_two_faces_or_none_is_rejected():
    with pytest.raises(FaceError, match="2 faces of similar size"):
        find_subject(Picture(np.hstack([person(0).draw(), person(1).draw()])))
    with pytest.raises(FaceError, match="no face"):
        find_subject(Picture(np.zeros((200, 200, 3), np.uint8)))


def test_the_mirror_table_is_the_networks_own_symmetry():
    cost = 0
    for seed in range(6):
        crop = Picture(person(seed).draw()).crop(Window(np.array([160, 178.0]), 215, 215), 192)
        direct, flipped = (MESH(x)[0].reshape(-1, 3) for x in (crop, crop[:, ::-1]))
        cost += ((direct[:, None] - (flipped * (-1, 1, 1) + (192, 0, 0))) ** 2).sum(-1)
    assert (linear_sum_assignment(cost)[1] == MIRROR).all()
