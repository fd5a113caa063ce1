"""MediaPipe's short-range and full-range BlazeFace detectors."""

import math
from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from jaxtyping import Float, UInt8

from jaxpose.frontend.detection.scanning import (
    ROLLS,
    TILE_FACES,
    Detection,
    Detector,
    DetectorWindow,
    make_full_window,
    make_tiles,
)
from jaxpose.frontend.media.picture import Picture, Window, make_cell_centres, make_rotation
from jaxpose.frontend.runtime.litert import FULL_RANGE, SHORT_RANGE, Network

_PROPOSAL_LOGIT = -0.2


def plan_windows(picture: Picture, min_face: float) -> list[DetectorWindow]:
    found = max(picture.width, picture.height) / TILE_FACES
    chosen = [
        (_FULL_RANGE_DETECTOR, tile)
        for tile in make_tiles(picture, min_face, found, TILE_FACES, step=2.5)
    ]
    for roll in ROLLS:
        chosen += [
            (CLOSE_UP_DETECTOR, make_full_window(picture, roll, margin=0.15)),
            (_FULL_RANGE_DETECTOR, make_full_window(picture, roll)),
        ]
    return chosen


@cache
def _make_anchors(side: int) -> Float[np.ndarray, "anchors 2"]:
    """The centres that a detector's outputs are offsets from, in its unit square."""
    grids = {SHORT_RANGE.side: [(16, 2), (8, 6)], FULL_RANGE.side: [(48, 1)]}[side]
    return np.concatenate(
        [np.repeat(make_cell_centres(cells, cells), each, 0) for cells, each in grids]
    )


def _detect_faces(
    network: Network, crop: UInt8[np.ndarray, "side side 3"], window: Window
) -> Iterator[Detection]:
    """Each cluster of firing anchors, averaged."""
    offsets, logits = network(crop)
    firing = np.flatnonzero(logits[:, 0] > _PROPOSAL_LOGIT)
    firing = firing[np.argsort(-logits[firing, 0])]
    # An anchor holds a centre, a size, two eyes, the nose, the mouth and two ears.
    offsets = offsets[firing].reshape(-1, 8, 2) / network.side
    sizes = offsets[:, 1, 0] * window.height
    points = window.map_to_picture(offsets + _make_anchors(network.side)[firing, None])
    weights = 1 / (1 + np.exp(-logits[firing, 0]))
    unclaimed = sizes > 0
    for best in range(len(firing)):
        if not unclaimed[best]:
            continue
        distances = np.linalg.norm(points[:, 0] - points[best, 0], axis=1)
        cluster = unclaimed & (distances < 0.35 * sizes[best])
        unclaimed &= ~cluster
        fraction = weights[cluster] / weights[cluster].sum()
        mean = np.tensordot(fraction, points[cluster], 1)
        yield _make_detection(
            mean, float(fraction @ sizes[cluster]), float(logits[firing[best], 0])
        )


def _make_detection(points: Float[np.ndarray, "8 2"], size: float, logit: float) -> Detection:
    centre, _, left_eye, right_eye, nose, mouth, left_ear, right_ear = points
    # The horizontal axis degenerates in profile, so it is combined with the vertical one.
    across = right_eye - left_eye + right_ear - left_ear
    down = mouth - (left_eye + right_eye) / 2
    down = down * size / (2 * np.linalg.norm(down) + 1e-9) + (-across[1], across[0])
    roll = math.atan2(-down[0], down[1])
    turn = float(((nose - (left_ear + right_ear) / 2) @ make_rotation(roll))[0] / size)
    # In profile the mouth lies ahead of the eyes, which biases the roll.
    return Detection(centre, size, roll + 0.37 * turn * abs(turn), turn, logit)


CLOSE_UP_DETECTOR, _FULL_RANGE_DETECTOR = (
    Detector(net.side, partial(_detect_faces, net)) for net in (SHORT_RANGE, FULL_RANGE)
)
