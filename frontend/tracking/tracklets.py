"""Reducing sightings to tracklets: each one's boxes, and the crop of its best face."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxpose._io.stored_faces import StoredFace
from jaxpose.frontend.alignment.portraits import Portrait
from jaxpose.frontend.landmarks.faces import Box
from jaxpose.frontend.media.photos import encode_jpeg
from jaxpose.frontend.tracking.tracker import Sighting

_ENCODING_DELAY_SECONDS = 1
"""A crop is encoded only after this time, since a better face often replaces it sooner."""


class Keyframe(NamedTuple):
    time: float
    box: Box
    size: float
    score: float
    """From 0 to 1, for a sharp frontal face."""


class Tracklet(NamedTuple):
    id: int
    trajectory: int
    start: float
    end: float
    boxes: Int[np.ndarray, "frames 5"]
    """Each frame's index and box, in order."""
    keyframes: dict[int, Keyframe]
    """By ID. There is one, except in a whole track."""
    is_whole_track: bool = False
    """Tracks files of formats 1 and 2 hold tracks that are already linked and confirmed."""

    @property
    def best_keyframe_id(self) -> int:
        return max(self.keyframes, key=lambda keyframe_id: self.keyframes[keyframe_id].score)

    @property
    def frame_ranges(self) -> list[tuple[int, int]]:
        """The first index of each unbroken run of frames, and the index after its last."""
        frames = self.boxes[:, 0]
        runs = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
        return [(int(run[0]), int(run[-1]) + 1) for run in runs]


def collect_tracklets(
    sightings: Iterable[Sighting], front_end: str
) -> tuple[list[Tracklet], dict[int, StoredFace]]:
    """The tracklets in order of appearance, and the crops by keyframe ID."""
    rows: dict[tuple[int, int], list[tuple[float, float, list[int]]]] = defaultdict(list)
    keyframes: dict[int, Keyframe] = {}
    crops: dict[int, StoredFace] = {}
    pending: dict[int, Portrait] = {}
    for trajectory, tracklet_id, frame, start, end, face, is_interpolated, picture in sightings:
        rows[tracklet_id, trajectory].append((start, end, [frame, *face.box]))
        best = keyframes.get(tracklet_id)
        required = best.score if best else -1
        # The upper bound is cheap, whereas the score needs the face's texture.
        if (
            not (best and is_interpolated)
            and face.max_keyframe_score > required
            and face.keyframe_score > required
        ):
            keyframes[tracklet_id] = Keyframe(start, face.box, face.size, face.keyframe_score)
            pending[tracklet_id] = Portrait.from_face(picture, face, front_end)
        for key in [k for k in pending if keyframes[k].time < start - _ENCODING_DELAY_SECONDS]:
            crops[key] = pending.pop(key).encode(encode_jpeg)
    crops |= {key: portrait.encode(encode_jpeg) for key, portrait in pending.items()}
    tracklets = []
    for (tracklet_id, trajectory), own in rows.items():
        starts, ends, boxes = zip(*sorted(own), strict=True)
        extent = starts[0], ends[-1], np.array(boxes)
        keyframe = {tracklet_id: keyframes[tracklet_id]}
        tracklets.append(Tracklet(tracklet_id, trajectory, *extent, keyframe))
    return sorted(tracklets, key=lambda tracklet: (tracklet.start, tracklet.id)), crops
