"""OpenCV's YuNet detector, which finds many small faces in one pass."""

import math
import threading
from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from jaxpose.frontend.detection.scanning import (
    ROLLS,
    Detection,
    Detector,
    DetectorWindow,
    make_full_window,
    make_tiles,
)
from jaxpose.frontend.media.picture import Picture, Window, make_rotation
from jaxpose.frontend.runtime.downloads import YUNET
from jaxpose.frontend.runtime.litert import read_network

_MIN_FACE_PIXELS = 16
"""The smallest face that it finds reliably, in pixels of its input."""
_MIN_SCORE = 0.55
_MARGIN = 0.15
_LOAD_LOCK = threading.Lock()
_local = threading.local()


def plan_windows(picture: Picture, min_face: float) -> list[DetectorWindow]:
    found = make_full_window(picture, 0, _MARGIN).height * _MIN_FACE_PIXELS / _WHOLE.side
    small = make_tiles(picture, min_face, found, _TILE.side / _MIN_FACE_PIXELS, step=8)
    return [(_TILE, tile) for tile in small] + [
        (_WHOLE, make_full_window(picture, roll, _MARGIN)) for roll in ROLLS
    ]


def _detect_faces(
    side: int, crop: UInt8[np.ndarray, "side side 3"], window: Window
) -> Iterator[Detection]:
    # A network may not be shared by threads, and plans anew for each size.
    if (key := str(side)) not in (networks := vars(_local)):
        networks[key] = _create_network(side)
    _, rows = networks[key].detect(cv2.cvtColor(crop, cv2.COLOR_RGB2BGR))
    # A row holds a corner, a size, two eyes, the nose, two corners of the mouth, and a score.
    for row in () if rows is None else rows:
        corner, extent, *points = row[:14].reshape(7, 2) / side
        placed = window.map_to_picture(np.array([corner + extent / 2, *points]))
        yield _make_detection(placed, float(extent[1] * window.height), float(row[14]))


def _make_detection(points: Float[np.ndarray, "6 2"], height: float, score: float) -> Detection:
    """Convert to the conventions of MediaPipe's detectors, with factors fitted on London."""
    centre, left_eye, right_eye, nose, left_lip, right_lip = points
    # The horizontal axis degenerates in profile, so it is combined with the vertical one.
    across = right_eye - left_eye + right_lip - left_lip
    down = (left_lip + right_lip - left_eye - right_eye) / 2 + (-across[1], across[0])
    roll = math.atan2(-down[0], down[1])
    turn = 0.55 * math.atan2(((nose - centre) @ make_rotation(roll))[0], np.linalg.norm(across) / 2)
    centre = centre + make_rotation(roll) @ (0, 0.07 * height)
    return Detection(centre, 0.8 * height, roll, turn, math.log(score / (1.001 - score)) - 0.5)


def _create_network(side: int) -> cv2.FaceDetectorYN:
    with _LOAD_LOCK:
        # OpenCV 5 logs a warning about one of its own settings.
        usual = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        try:
            weights, nothing = np.frombuffer(read_network(YUNET), np.uint8), np.empty(0, np.uint8)
            return cv2.FaceDetectorYN.create("onnx", weights, nothing, (side, side), _MIN_SCORE)
        finally:
            cv2.utils.logging.setLogLevel(usual)


CLOSE_UP_DETECTOR, _WHOLE, _TILE = (
    Detector(side, partial(_detect_faces, side)) for side in (128, 256, 448)
)
