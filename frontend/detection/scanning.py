"""Multi-scale detection with any network: scanning proposes faces, and a close-up confirms."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from jaxpose._numerics.threads import map_parallel
from jaxpose.frontend.media.picture import Picture, Window


class Detection(NamedTuple):
    """A square around a face."""

    centre: Float[np.ndarray, " 2"]
    size: float
    roll: float
    """Radians, clockwise."""
    turn: float
    """The nose's offset from the ears' midpoint, in face sizes: about ±0.7 in profile."""
    logit: float


TILE_FACES = 10
"""Every detector is reliable, even in profile, down to this fraction of the whole picture."""
ROLLS = 0, -math.radians(70), math.radians(70)
"""The roll angles at which the whole picture is scanned."""

_CLOSE_UP_SPAN = 2.2
_MAX_STATIC_DIFFERENCE = 6
"""A window is static if no 4 × 4 block of its pixels has changed by more grey levels."""


class Detector(NamedTuple):
    side: int
    detect: Callable[[UInt8[np.ndarray, "side side 3"], Window], Iterable[Detection]]
    """The faces in a window's crop, in the picture's pixels."""


type DetectorWindow = tuple[Detector, Window]


class _CachedWindow(NamedTuple):
    thumbnail: UInt8[np.ndarray, "side side 3"]
    found: list[Detection]


type ScanCache = dict[tuple[int, ...], _CachedWindow]
"""Each window's thumbnail and detections, from the last frame in which it was scanned."""


def scan_windows(
    picture: Picture, views: Sequence[DetectorWindow], scan_cache: ScanCache | None = None
) -> list[Detection]:
    """Proposals from all `views`, in order of decreasing logit."""
    cached = {} if scan_cache is None else scan_cache

    def scan_window(index: int) -> list[Detection]:
        (detector, window), key = views[index], (picture.width, picture.height, index)
        crop = picture.crop(window, detector.side)
        thumbnail = cv2.resize(crop, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        if (
            key not in cached
            or cv2.norm(thumbnail, cached[key].thumbnail, cv2.NORM_INF) > _MAX_STATIC_DIFFERENCE
        ):
            cached[key] = _CachedWindow(
                thumbnail, _keep_inside(picture, detector.detect(crop, window))
            )
        return cached[key].found

    found = chain.from_iterable(map_parallel(scan_window, range(len(views))))
    return suppress_duplicates(sorted(found, key=lambda face: -face.logit))


def detect_close_up(
    picture: Picture, detector: Detector, proposal: Detection, span: float = _CLOSE_UP_SPAN
) -> Detection | None:
    """Detect the face near `proposal` again, in a window of `span` face sizes."""
    centre, size, roll = proposal.centre, proposal.size, proposal.roll
    window = Window(centre, span * size, span * size, roll)
    near = [
        face
        for face in _keep_inside(
            picture, detector.detect(picture.crop(window, detector.side), window)
        )
        if math.dist(face.centre, centre) < 0.7 * size and 0.6 < face.size / size < 1.6
    ]
    return min(near, key=lambda face: math.dist(face.centre, centre), default=None)


def suppress_duplicates(faces: list[Detection]) -> list[Detection]:
    """Non-maximum suppression of `faces`, which are in order of decreasing logit."""
    centres, sizes = np.array([f.centre for f in faces]), np.array([f.size for f in faces])
    kept, free = [], np.ones(len(faces), bool)
    for index, face in enumerate(faces):
        if free[index]:
            kept.append(face)
            small, large = np.minimum(sizes, face.size), np.maximum(sizes, face.size)
            near = np.hypot(*(centres - face.centre).T) < 0.35 * large
            free &= ~(near & (large < 1.6 * small))
    return kept


def make_full_window(picture: Picture, roll: float, margin: float = 0.0) -> Window:
    """`margin` lets a network detect a face that fills the frame."""
    side = (1 + margin) * max(picture.width, picture.height)
    return Window(np.array([picture.width, picture.height]) / 2, side, side, roll)


def make_tiles(
    picture: Picture, min_face: float, found: float, across: float, step: float
) -> Iterator[Window]:
    """A pyramid of tiles for face sizes from `min_face` up to `found`, which is covered already.

    A tile is `across` of its smallest faces wide, and overlaps by one of the level above, whose
    faces are up to `step` times as large.
    """
    shrinkage = found / min_face
    levels = math.ceil(math.log(shrinkage, step)) if shrinkage > 1.1 else 0
    for _ in range(levels):
        overlap, found = found, found / shrinkage ** (1 / levels)
        side = across * found
        columns, rows = (
            np.linspace(
                side / 2, extent - side / 2, math.ceil((extent - overlap) / (side - overlap))
            )
            if extent > side
            else [extent / 2]
            for extent in (picture.width, picture.height)
        )
        yield from (Window(np.array([x, y]), side, side) for y in rows for x in columns)


def _keep_inside(picture: Picture, faces: Iterable[Detection]) -> list[Detection]:
    size = picture.width, picture.height
    return [face for face in faces if ((face.centre > 0) & (face.centre < size)).all()]
