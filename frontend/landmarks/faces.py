"""A face as every front end returns it: its landmarks, and an upright crop called a chip."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from jaxpose.frontend.landmarks.mesh import Head, measure_head
from jaxpose.frontend.media.picture import Picture, Window

type Box = tuple[int, int, int, int]

CHIP_SIDE = 144
CHIP_HEADS = 1.5
"""A chip's side, in head heights."""

FACE_HEADS = 1.15
"""A face's size, and the side of its detection, in head heights."""
_QUALITY_SPANS = (
    (14, 40),  # Size, in pixels.
    (0.3, 0.47),  # Fine over coarse contrast: about 0.7 if crisp.
    (0.5, 1.5),  # Coarse contrast, in grey levels: about 6 if well exposed.
    (-10, 0),  # Presence.
)
"""For each measure, the range over which a face's quality rises from 0.1 to 1."""
_FULL_SCORE_SIZE = 200


class Landmarks(NamedTuple):
    mesh: Float[np.ndarray, "468 3"]
    presence: float
    """The front end's confidence: about 25 for a clear face, and below 0 for an uncertain one."""
    hidden: Bool[np.ndarray, " 468"] | None = None
    """The self-occluded landmarks, if the front end estimates them."""


@dataclass(frozen=True, eq=False)
class Face:
    """One face, with all the pixels that recognition needs."""

    mesh: Float[np.ndarray, "468 3"]
    """Landmarks in the picture's pixels, hidden ones included."""
    presence: float
    chip: UInt8[np.ndarray, "side side 3"]
    """The face upright, at a standard size."""
    window: Window
    """Where the chip lies in the picture."""
    picture_size: tuple[int, int]
    smooth: bool = False
    """Whether the mesh is fitted to given points, in which case no shape model is applied."""
    hidden: Bool[np.ndarray, " 468"] | None = None

    @property
    def landmarks(self) -> Landmarks:
        return Landmarks(self.mesh, self.presence, self.hidden)

    @property
    def chip_points(self) -> Float[np.ndarray, "468 2"]:
        return self.window.map_from_picture(self.mesh[:, :2]) * CHIP_SIDE

    @cached_property
    def head(self) -> Head:
        return measure_head(self.mesh)

    @cached_property
    def box(self) -> Box:
        """x, y, width and height of the part of the mesh that is inside the picture."""
        corners = np.clip([self.mesh[:, :2].min(0), self.mesh[:, :2].max(0)], 0, self.picture_size)
        left, top, right, bottom = (round(value) for value in corners.ravel())
        return left, top, right - left, bottom - top

    @property
    def size(self) -> float:
        """The side of a square around the face, in pixels."""
        return FACE_HEADS * self.head.height

    @cached_property
    def texture(self) -> tuple[float, float]:
        """Its sharpness, as fine over coarse contrast; and that coarse contrast, in grey levels."""
        grey = cv2.cvtColor(self.chip[28:124, 28:116], cv2.COLOR_RGB2GRAY).astype(np.float32)
        fine, middle, coarse = (
            cv2.GaussianBlur(grey, (0, 0), s)[12:-12, 12:-12] for s in (1, 2, 4)
        )
        contrast = float((middle - coarse).std())
        return float((fine - middle).std()) / (contrast + 1e-3), contrast

    @cached_property
    def quality(self) -> float:
        """1, or less if it is tiny, blurred, dark or badly fitted."""
        measures = self.size, *self.texture, self.presence
        return math.prod(
            float(np.interp(value, span, (0.1, 1)))
            for value, span in zip(measures, _QUALITY_SPANS, strict=True)
        )

    @property
    def max_keyframe_score(self) -> float:
        """The upper bound on `keyframe_score` that its pose and size give."""
        return (1 - abs(self.head.yaw) / 100) * min(self.size / _FULL_SCORE_SIZE, 1) ** 0.25

    @property
    def keyframe_score(self) -> float:
        """From 0 to 1: how well it suits recognition, relative to other frames of the same face."""
        return self.max_keyframe_score * self.quality

    def rescale_to(self, size: tuple[int, int]) -> Face:
        """The same face, in its picture resized to `size`."""
        x, y = np.divide(size, self.picture_size)
        centre, side = self.window.centre * (x, y), self.window.height * y
        window = Window(centre, side, side, self.window.roll)
        return replace(self, mesh=self.mesh * (x, y, y), window=window, picture_size=size)

    def measure_change(self, other: Face) -> float:
        """The mean absolute difference of the two faces' pixels, relative to their contrast."""
        (first, first_contrast), (second, second_contrast) = self._thumbnail, other._thumbnail
        difference = cv2.norm(first, second, cv2.NORM_L1) / first.size
        return difference / ((first_contrast + second_contrast) / 2 + 1)

    @cached_property
    def _thumbnail(self) -> tuple[UInt8[np.ndarray, "16 16 3"], float]:
        middle = slice(CHIP_SIDE // 6, CHIP_SIDE - CHIP_SIDE // 6)
        pixels = cv2.resize(self.chip[middle, middle], (16, 16), interpolation=cv2.INTER_AREA)
        return pixels, float(cv2.meanStdDev(pixels)[1].mean())

    def overlaps(self, other: "Face") -> bool:
        """Whether the two are too close to be different faces."""
        distance = math.dist(self.window.centre, other.window.centre)
        return distance < 0.65 * max(self.size, other.size)


def crop_face(picture: Picture, landmarks: Landmarks, smooth: bool = False) -> Face | None:
    """The face with `landmarks`, or `None` if its centre is outside the picture."""
    head = measure_head(landmarks.mesh)
    side = CHIP_HEADS * head.height
    window = Window(head.centre, side, side, head.roll)
    upright = window.map_from_picture(landmarks.mesh[:, :2])
    window = window._replace(centre=window.map_to_picture((upright.min(0) + upright.max(0)) / 2))
    size = picture.width, picture.height
    if not ((window.centre > 0) & (window.centre < size)).all():
        return None
    chip = picture.crop(window, CHIP_SIDE)
    return Face(landmarks.mesh, landmarks.presence, chip, window, size, smooth, landmarks.hidden)
