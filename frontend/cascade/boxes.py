"""OpenCV's Viola–Jones detectors, in the paper's order: frontal, left profile, right profile.

The paper has one face in a frame. Here each face goes through that order on its own.
"""

import math
import threading
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from jaxpose.errors import InstallationError
from jaxpose.frontend.detection.scanning import Detection
from jaxpose.frontend.media.picture import Picture

type Grey = UInt8[np.ndarray, "rows columns"]

LEFT, FRONTAL, RIGHT = -1, 0, 1
CONFIDENT_VOTES = 20
"""The votes that a positive result needs. The left detector gives a few to right profiles."""

_ZERO_LOGIT_VOTES = 5
"""A box with this many votes has a logit of 0."""
_WINDOW = 20
"""The detectors' side, in pixels."""
_SCALED_FACE_PIXELS = 28
"""The pixels that the smallest face is scaled to."""
_TILE, _OVERLAP = 60, 8
"""In units of `min_face`. The detectors need 120 bytes per pixel, so large images are tiled."""
_MARGIN = 0.15
"""Padding around the picture, as a fraction of its shorter side, for a face that fills it."""
_FACE_IN_BOX = {
    FRONTAL: (0.0, 0.094, 0.89),
    RIGHT: (0.154, 0.086, 0.75),
    LEFT: (-0.154, 0.086, 0.75),
}
"""The mean face's offset and size, relative to the side of its box."""
_TURN = 0.7
_SCALE_FACTOR = 1.1
_PROFILE_SEARCH_RADIUS = 1.0
"""Around the centre of a frontal box, relative to its side."""
_local = threading.local()


class RawBox(NamedTuple):
    centre: Float[np.ndarray, " 2"]
    side: float
    view: int
    """`LEFT`, `FRONTAL` or `RIGHT`: the detector that found it."""
    votes: int
    """The number of overlapping windows that fired."""


def find_boxes(picture: Picture, min_face: float) -> list[Detection]:
    """Proposals for all faces of `min_face` pixels and more. One face may give several."""
    if (scale := 2**picture.base_level) > 1:
        boxes = find_boxes(Picture(picture.pixels), min_face / scale)
        return [box._replace(centre=box.centre * scale, size=box.size * scale) for box in boxes]
    side, overlap = math.ceil(_TILE * min_face), math.ceil(_OVERLAP * min_face)
    if max(picture.width, picture.height) <= side:
        return _find_boxes_in_tile(picture.pixels, min_face)
    boxes = find_boxes(picture, _OVERLAP / 2 * min_face)
    lefts, tops = (
        range(0, max(extent - overlap, 1), side - overlap)
        for extent in (picture.width, picture.height)
    )
    for left, top in product(lefts, tops):
        found = _find_boxes_in_tile(picture.pixels[top : top + side, left : left + side], min_face)
        boxes += [box._replace(centre=box.centre + np.array([left, top])) for box in found]
    return boxes


def _find_boxes_in_tile(
    pixels: UInt8[np.ndarray, "height width 3"], min_face: float
) -> list[Detection]:
    scale = _SCALED_FACE_PIXELS / min_face
    size = np.ceil(np.multiply(pixels.shape[1::-1], scale)).astype(int)
    if size.min() < _WINDOW:
        return []
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    grey = cv2.resize(
        grey, size.tolist(), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    )
    margin = round(_MARGIN * size.min())
    boxes = []
    for hit in _run_detectors(np.pad(grey, margin, "edge")):
        *offset, side = np.multiply(_FACE_IN_BOX[hit.view], hit.side / scale)
        centre, logit = (
            (hit.centre - margin) / scale + offset,
            math.log(hit.votes / _ZERO_LOGIT_VOTES),
        )
        boxes.append(Detection(centre, side, 0.0, _TURN * hit.view, logit))
    return boxes


def _run_detectors(grey: Grey) -> list[RawBox]:
    frontal = _run_detector(grey, FRONTAL, _WINDOW, math.inf)
    hits = list(frontal)
    for hit in frontal:
        if hit.votes >= CONFIDENT_VOTES:
            area, corner = _crop_square(grey, hit.centre, _PROFILE_SEARCH_RADIUS * hit.side)
            near = _detect_profiles(area, 0.8 * hit.side, 1.5 * hit.side)
            hits += [profile._replace(centre=profile.centre + corner) for profile in near]
    return hits + list(_detect_profiles(_blank_faces(grey, frontal), _WINDOW, math.inf))


def _detect_profiles(grey: Grey, min_size: float, max_size: float) -> Iterator[RawBox]:
    left = _run_detector(grey, LEFT, min_size, max_size)
    yield from left
    yield from _run_detector(_blank_faces(grey, left), RIGHT, min_size, max_size)


def _blank_faces(grey: Grey, hits: list[RawBox]) -> Grey:
    """A copy with each confident face blanked, so that no later detector finds it again."""
    rest = grey.copy()
    for hit in hits:
        if hit.votes >= CONFIDENT_VOTES:
            _crop_square(rest, hit.centre, 0.4 * hit.side)[0][:] = 128
    return rest


def _crop_square(
    grey: Grey, centre: Float[np.ndarray, " 2"], extent: float
) -> tuple[Grey, np.ndarray]:
    (left, top), (right, bottom) = np.maximum([centre - extent, centre + extent], 0).astype(int)
    return grey[top:bottom, left:right], np.array([left, top])


def _run_detector(grey: Grey, view: int, min_size: float, max_size: float) -> list[RawBox]:
    """The profile detector is trained on left profiles, so right profiles are mirrored."""
    classifier = _get_classifier("frontalface_alt2" if view == FRONTAL else "profileface")
    windows = classifier.detectMultiScale(
        cv2.flip(grey, 1) if view == RIGHT else grey,
        _SCALE_FACTOR,
        minNeighbors=0,
        minSize=(int(min_size),) * 2,
        maxSize=(int(min(max_size, *grey.shape)),) * 2,
    )
    # OpenCV drops a lone window, which may be all that a full profile gives: list each twice.
    boxes, votes = cv2.groupRectangles(2 * sorted(map(tuple, windows)), 1)
    hits = []
    for (left, top, side, _), count in zip(boxes, votes, strict=True):
        x = grey.shape[1] - left - side / 2 if view == RIGHT else left + side / 2
        hits.append(RawBox(np.array([x, top + side / 2]), float(side), view, int(count) // 2))
    return hits


def _get_classifier(name: str) -> "cv2.CascadeClassifier":
    """One instance per thread, since a classifier stores the image that it searches."""
    if not hasattr(_local, name):
        file = Path(cv2.__file__).parent / "data" / f"haarcascade_{name}.xml"
        if not file.is_file():
            raise InstallationError(
                "the Viola–Jones detectors come with opencv-contrib-python; "
                "uninstall any other OpenCV, and install that again"
            )
        setattr(_local, name, cv2.CascadeClassifier(str(file)))
    return getattr(_local, name)
