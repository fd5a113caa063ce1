"""A long 1080p video of real heads that move, turn and cross, with the truth of who is where."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from jaxpose.frontend.media.encoding import write_video
from jaxpose.frontend.media.photos import read_photo
from jaxpose.frontend.media.picture import Picture, Window
from jaxpose.frontend.media.video import Frame
from jaxpose.recognition import Sample, find_subjects

WIDTH, HEIGHT, RATE = 1920, 1080, 25
SIZES = 60, 300
MAX_PEOPLE_PER_SHOT = 8

_CROP, _CROP_FACES = 320, 2.1
"""A head's picture: its side in pixels, and in face sizes."""
_PAN = 480

type Views = dict[tuple[float, float], UInt8[np.ndarray, "side side 3"]]
"""One person's head, by yaw and pitch."""


class Placement(NamedTuple):
    """One person's part in one shot."""

    person: str
    start: float
    end: float
    path: Float[np.ndarray, "2 3"]
    """The face's x, y and size, at the start and at the end."""
    seed: int

    def get_position(self, time: float) -> Float[np.ndarray, " 3"]:
        fraction = (time - self.start) / (self.end - self.start)
        x, y, size = self.path[0] + fraction * (self.path[1] - self.path[0])
        sway = 0.12 * size * math.sin(1.9 * time + self.seed)
        return np.array([x + sway, y + sway / 3, size])


class Shot(NamedTuple):
    start: int
    end: int
    placements: list[Placement]


def plan_shots(people: Sequence[str], seconds: int, seed: int) -> list[Shot]:
    """Shots of 4 to 20 s, of up to eight people. A third of those come late or leave early."""
    random, shots, start = np.random.default_rng(seed), [], 0
    while start < seconds:
        end = min(start + int(random.integers(4, 21)), seconds)
        names = random.permutation(people)[
            : random.integers(min(MAX_PEOPLE_PER_SHOT, len(people)) + 1)
        ]
        placements = []
        for name, path in zip(names, _draw_paths(random, len(names)), strict=True):
            late, early = (end - start) * random.uniform(0, 0.4, 2) * (random.random() < 1 / 3)
            placements.append(
                Placement(str(name), start + late, end - early, path, int(random.integers(1 << 30)))
            )
        shots.append(Shot(start, end, placements))
        start = end
    return shots


def crop_heads(photos: Sequence[Sample]) -> dict[str, Views]:
    """Each photo's head, centred on where the front end finds its face."""
    faces = defaultdict(list)
    for subject in find_subjects(photos).found:
        faces[subject.sample.identity].append((subject.sample, subject.face))
    heads: dict[str, Views] = defaultdict(dict)
    for name, own in faces.items():
        side = _CROP_FACES * float(np.median([face.size for _, face in own]))
        for sample, face in own:
            angles = sample.yaw or 0, float(sample.columns.get("pitch", 0))
            window = Window(face.window.centre, side, side)
            heads[name][angles] = Picture(read_photo(sample.path)).crop(window, _CROP)
    return heads


def write_crowd(path: Path, shots: Sequence[Shot], heads: Mapping[str, Views]) -> None:
    write_video(path, (frame for shot in shots for frame in _render_frames(shot, heads)))


def _draw_paths(random: np.random.Generator, count: int) -> Float[np.ndarray, "count 2 3"]:
    """Faces are apart at both ends of a shot, but may cross in between."""
    while True:
        means = np.exp(random.uniform(math.log(SIZES[0]), math.log(SIZES[1]), (count, 1)))
        sizes = np.clip(means * random.uniform(0.85, 1.15, (count, 2)), *SIZES)[..., None]
        first = random.uniform(0, 1, (count, 1, 2))
        fractions = np.clip(first + random.normal(0, 0.12, (count, 2, 2)), 0, 1)
        positions = 0.8 * sizes + fractions * ((WIDTH, HEIGHT) - 1.6 * sizes)
        if all(
            (np.hypot(*(positions[a] - positions[b]).T) > 0.8 * (sizes[a] + sizes[b]).T).all()
            for a, b in combinations(range(count), 2)
        ):
            return np.concatenate([positions, sizes], -1)


def _render_frames(shot: Shot, heads: Mapping[str, Views]) -> Iterator[Frame]:
    random = np.random.default_rng(shot.start)
    blotches = random.normal(random.uniform(90, 170, 3), 22, (27, 60, 3)).clip(0, 255)
    size = WIDTH + _PAN, HEIGHT
    backdrop = cv2.resize(blotches.astype(np.uint8), size, interpolation=cv2.INTER_CUBIC)
    pan = _PAN / (shot.end - shot.start) * (random.random() < 0.5)
    far_to_near = sorted(shot.placements, key=lambda placement: placement.path[:, 2].sum())
    measurements = [
        _generate_views(heads[placement.person], placement.seed) for placement in far_to_near
    ]
    radius = np.hypot(*np.ogrid[-1 : 1 : _CROP * 1j, -1 : 1 : _CROP * 1j])
    opacity = np.clip((1 - radius) * 7, 0, 1).astype(np.float32)
    for index in range(shot.start * RATE, shot.end * RATE):
        time = index / RATE
        left = round(pan * (time - shot.start))
        pixels = backdrop[:, left : left + WIDTH].copy()
        for placement, turning in zip(far_to_near, measurements, strict=True):
            if placement.start <= time < placement.end:
                _paste_head(pixels, next(turning), opacity, placement.get_position(time))
        yield Frame(pixels, time, 1 / RATE)


def _generate_views(views: Views, seed: int) -> Iterator[UInt8[np.ndarray, "side side 3"]]:
    """A view a frame. From any view, it steps to a neighbouring one every 0.3 to 1.2 s."""
    random, angles = np.random.default_rng(seed), list(views)
    now = angles[random.integers(len(angles))]
    while True:
        yield from [views[now]] * round(RATE * random.uniform(0.3, 1.2))
        nearest = sorted(angles, key=lambda other: math.dist(now, other))[1:5]
        now = nearest[random.integers(len(nearest))]


def _paste_head(
    pixels: UInt8[np.ndarray, "height width 3"],
    head: UInt8[np.ndarray, "side side 3"],
    opacity: Float[np.ndarray, "side side"],
    position: Float[np.ndarray, " 3"],
) -> None:
    side = round(_CROP_FACES * position[2])
    left, top = (round(centre - side / 2) for centre in position[:2])
    region = pixels[max(top, 0) : top + side, max(left, 0) : left + side]
    x, y = max(-left, 0), max(-top, 0)
    inside = np.s_[y : y + region.shape[0], x : x + region.shape[1]]
    manner = cv2.INTER_AREA if side < _CROP else cv2.INTER_CUBIC
    weights = cv2.resize(opacity, (side, side))[inside]
    scaled = cv2.resize(head, (side, side), interpolation=manner)[inside]
    region[:] = cv2.blendLinear(scaled, region, weights, 1 - weights)
