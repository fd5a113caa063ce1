"""Following faces across frames by their position and pixels, with no recogniser.

Known faces are followed by their landmarks: over a stride of a few frames while they change
smoothly, and otherwise frame by frame. The whole frame is scanned periodically, and a face that a
scan finds is followed backwards to the frame in which it appeared.

A *trajectory* ends where the face's pixels change abruptly, as at a cut. It is divided into
*tracklets*, within which the face changes so little that one keyframe represents it.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from jaxpose.frontend.detection.scanning import ScanCache
from jaxpose.frontend.finding import DEFAULT_FRONT_END, FrontEnd, find_faces
from jaxpose.frontend.landmarks.faces import Face, crop_face
from jaxpose.frontend.media.picture import Picture
from jaxpose.frontend.media.video import Frame

SCAN_SECONDS, SCAN_FRAMES = 0.5, 15
"""A scan is due after either. The frames since the previous scan are kept in memory."""
TRACK_TIMEOUT_SECONDS = 0.5
MAX_DISPLACEMENT = 1.5
"""How far a face can move between two sightings, in face sizes."""
SMOOTH_CHANGE = 0.15
"""One face mostly changes by less between frames. Two faces, even in profile, differ by more."""

_STRIDE_SECONDS = 0.11
"""The longest stride: three frames at 30 frames per second."""
_TRACKLET_CHANGE, _TRACKLET_SECONDS = 0.33, 2.5
"""The change from its first face that ends a tracklet. It falls to 0 over that time."""
_YOUNG_TRACKLET_SECONDS, _MAX_AGE_FRACTION = 1, 0.25
"""A tracklet also ends after the longer of that time and that fraction of its target's age.

A short track thus has several keyframes even if its face is still.
"""
_MIN_FACE_SIZE = 12
_SCAN_CACHE_LIFETIME = 8
"""In scans. The detector then runs on every window again, and may find a faint face."""


class Sighting(NamedTuple):
    """A face in one frame."""

    trajectory: int
    tracklet: int
    frame: int
    start: float
    end: float
    face: Face
    is_interpolated: bool
    picture: Picture


@dataclass
class _FrameState:
    index: int
    picture: Picture
    start: float
    end: float
    faces: list[Face] = field(default_factory=list)


class _Label(NamedTuple):
    trajectory: int
    tracklet: int
    first_face: Face
    first_time: float


@dataclass(eq=False)
class _Target:
    """A face that is being followed, as it was last seen."""

    label: _Label
    face: Face
    frame: _FrameState
    start: float

    def add_sighting(
        self, label: _Label, face: Face, frame: _FrameState, is_interpolated: bool = False
    ) -> Sighting:
        frame.faces.append(face)
        if frame.index >= self.frame.index:
            self.label, self.face, self.frame = label, face, frame
        position = label.trajectory, label.tracklet, frame.index, frame.start, frame.end
        return Sighting(*position, face, is_interpolated, frame.picture)


def track_faces(
    frames: Iterable[Frame],
    min_face: float | None = None,
    every_frame: bool = False,
    front_end: FrontEnd = DEFAULT_FRONT_END,
) -> Iterator[Sighting]:
    """Every sighting of every face, up to one scan interval out of order.

    With `every_frame`, each frame is scanned. `min_face` sizes the scans, but any smaller face
    that they find is followed too.
    """
    tracker = _Tracker(min_face, every_frame, front_end)
    for stride in _split_strides(frames, 0 if every_frame else _STRIDE_SECONDS):
        tracker.rescale_targets(stride[0].picture)
        if len(stride) > 1:
            yield from tracker.follow_stride(stride)
        for frame in stride:
            yield from tracker.follow_frame(frame)
    if tracker.unscanned:
        yield from tracker.scan_frame()


def _split_strides(frames: Iterable[Frame], seconds: float) -> Iterator[list[_FrameState]]:
    """The first frame alone, and then runs of one frame or of at most `seconds`."""
    stride: list[_FrameState] = []
    for index, (pixels, time, duration) in enumerate(frames):
        frame = _FrameState(index, Picture(pixels), time, time + duration)
        is_resized = stride and stride[0].picture.pixels.shape != pixels.shape
        is_full = stride and (len(stride) == SCAN_FRAMES or frame.end - stride[0].start > seconds)
        if index == 1 or is_resized or is_full:
            yield stride
            stride = []
        stride.append(frame)
    if stride:
        yield stride


@dataclass
class _Tracker:
    min_face: float | None
    every_frame: bool
    front_end: FrontEnd
    scan_cache: ScanCache = field(default_factory=dict)
    scan_count: int = 0
    targets: list[_Target] = field(default_factory=list)
    unscanned: list[_FrameState] = field(default_factory=list)
    ids: Iterator[int] = field(default_factory=count)

    def rescale_targets(self, picture: Picture) -> None:
        """A video may change its resolution midway."""
        for target in self.targets:
            if target.face.picture_size != (size := (picture.width, picture.height)):
                target.face = target.face.rescale_to(size)

    def follow_stride(self, stride: list[_FrameState]) -> Iterator[Sighting]:
        """Fit each face in the last frame, and interpolate its mesh if it changes smoothly."""
        *between, last = stride
        visible = [
            target
            for target in self.targets
            if target.frame.index == stride[0].index - 1
            and last.start - target.frame.end < _STRIDE_SECONDS
        ]
        for target, face in self._follow_targets(visible, last):
            meshes = np.linspace(target.face.mesh, face.mesh, len(stride) + 1)[1:-1]
            pairs = zip(between, meshes, strict=True)
            path = [crop_face(f.picture, face.landmarks._replace(mesh=mesh)) for f, mesh in pairs]
            faces = [step for step in (*path, face) if step]
            steps = pairwise([target.face, *faces, target.face])
            is_free = all(map(_is_unclaimed, faces, stride, strict=False))
            is_complete = is_free and len(faces) == len(stride)
            if is_complete and all(a.measure_change(b) < SMOOTH_CHANGE for a, b in steps):
                for step, frame in zip(faces, between, strict=False):
                    yield target.add_sighting(target.label, step, frame, is_interpolated=True)
                yield self._extend_target(target, face, last)

    def follow_frame(self, frame: _FrameState) -> Iterator[Sighting]:
        self.unscanned.append(frame)
        self.targets = [
            t for t in self.targets if frame.start - t.frame.end <= TRACK_TIMEOUT_SECONDS
        ]
        for target, face in self._follow_targets(self._list_missing(frame), frame):
            if _is_unclaimed(face, frame):
                yield self._extend_target(target, face, frame)
        if (
            frame.index == 0
            or self.every_frame
            or any(target.frame.index == frame.index - 1 for target in self.targets)
            or len(self.unscanned) >= SCAN_FRAMES
            or frame.end - self.unscanned[0].start >= SCAN_SECONDS
        ):
            yield from self.scan_frame()

    def scan_frame(self) -> Iterator[Sighting]:
        """Find the faces in the newest frame that belong to no target."""
        *earlier, newest = self.unscanned
        self.unscanned = []
        if self.every_frame or self.scan_count % _SCAN_CACHE_LIFETIME == 0:
            self.scan_cache.clear()
        self.scan_count += 1
        search = newest.picture, self.min_face, newest.faces, self.scan_cache
        faces = find_faces(*search, front_end=self.front_end, min_size=_MIN_FACE_SIZE)
        resumed = _match_targets(faces, self._list_missing(newest))
        for index, face in enumerate(faces):
            if (target := resumed.get(index)) is None:
                label = _Label(next(self.ids), next(self.ids), face, newest.start)
                self.targets.append(target := _Target(label, face, newest, newest.start))
            unseen = [f for f in earlier if index not in resumed or f.index > target.frame.index]
            if index in resumed and unseen:
                # The gap may be filled with new tracklets, which must not lie inside an old one.
                target.label = _Label(target.label.trajectory, next(self.ids), face, newest.start)
            yield self._extend_target(target, face, newest)
            yield from self._follow_backwards(target, unseen)

    def _follow_backwards(self, target: _Target, frames: list[_FrameState]) -> Iterator[Sighting]:
        label, later = target.label, target.face
        for frame in reversed(frames):
            (face,) = self.front_end.follow(frame.picture, [later])
            if not (face and _is_unclaimed(face, frame)):
                return
            label, later = self._update_label(label, later, face, frame), face
            yield target.add_sighting(label, face, frame)

    def _extend_target(self, target: _Target, face: Face, frame: _FrameState) -> Sighting:
        label = self._update_label(target.label, target.face, face, frame)
        age, duration = frame.start - target.start, frame.start - label.first_time
        if duration > max(_YOUNG_TRACKLET_SECONDS, _MAX_AGE_FRACTION * age):
            label = _Label(label.trajectory, next(self.ids), face, frame.start)
        return target.add_sighting(label, face, frame)

    def _update_label(
        self, label: _Label, neighbour: Face, face: Face, frame: _FrameState
    ) -> _Label:
        """The label of `face`, given that of its `neighbour` in the adjacent sighting."""
        if neighbour.measure_change(face) >= SMOOTH_CHANGE:
            return _Label(next(self.ids), next(self.ids), face, frame.start)
        remaining = 1 - abs(frame.start - label.first_time) / _TRACKLET_SECONDS
        if label.first_face.measure_change(face) > remaining * _TRACKLET_CHANGE:
            return _Label(label.trajectory, next(self.ids), face, frame.start)
        return label

    def _list_missing(self, frame: _FrameState) -> list[_Target]:
        return [target for target in self.targets if target.frame.index < frame.index]

    def _follow_targets(
        self, targets: list[_Target], frame: _FrameState
    ) -> list[tuple[_Target, Face]]:
        faces = self.front_end.follow(frame.picture, [target.face for target in targets])
        found = [(target, face) for target, face in zip(targets, faces, strict=True) if face]
        # Where two targets reach one face, the one with more similar pixels claims it first.
        return sorted(found, key=lambda pair: pair[0].face.measure_change(pair[1]))


def _match_targets(faces: list[Face], lost: list[_Target]) -> dict[int, _Target]:
    """The lost target that each face resumes, by the face's index."""
    if not (faces and lost):
        return {}
    from scipy.optimize import linear_sum_assignment  # Slow to import, and seldom needed.

    distances = [
        [math.dist(t.face.window.centre, face.window.centre) / t.face.size for t in lost]
        for face in faces
    ]
    costs = np.where(np.less(distances, MAX_DISPLACEMENT), distances, 2 * MAX_DISPLACEMENT)
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    return {row: lost[column] for row, column in pairs if costs[row, column] < MAX_DISPLACEMENT}


def _is_unclaimed(face: Face, frame: _FrameState) -> bool:
    return not any(map(face.overlaps, frame.faces))
