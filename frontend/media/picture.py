"""A picture with an image pyramid, from which windows are cropped without aliasing."""

import math
import threading
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from jaxpose.errors import DataError
from jaxpose.frontend.media.limits import MAX_PHOTO_PIXELS, check_size


def make_rotation(angle: float) -> Float[np.ndarray, "2 2"]:
    """The matrix that turns column vectors clockwise on the screen, by `angle` radians."""
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]])


def make_cell_centres(rows: int, columns: int) -> Float[np.ndarray, "cells 2"]:
    """The x and y of each cell of a grid over the unit square, row by row."""
    return (np.indices((rows, columns))[::-1].reshape(2, -1).T + 0.5) / (columns, rows)


class Window(NamedTuple):
    """A rectangle in a picture. A negative `width` mirrors it."""

    centre: Float[np.ndarray, " 2"]
    width: float
    height: float
    roll: float = 0.0

    @property
    def axes(self) -> Float[np.ndarray, "2 2"]:
        return make_rotation(self.roll) * (self.width, self.height)

    def map_to_picture(
        self, points: Float[np.ndarray, "*points 2"]
    ) -> Float[np.ndarray, "*points 2"]:
        """From the window's unit square to the picture's pixels."""
        return (points - 0.5) @ self.axes.T + self.centre

    def map_from_picture(self, points: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 2"]:
        """From the picture's pixels to the window's unit square."""
        return (points - self.centre) @ make_rotation(self.roll) / (self.width, self.height) + 0.5


@dataclass
class Picture:
    """An image, with the halved copies that its crops have needed so far."""

    pixels: UInt8[np.ndarray, "height width 3"]
    base_level: int = 0
    """How many times `pixels` are halved already. Coordinates are those of the full size."""

    def __post_init__(self) -> None:
        shape, dtype = self.pixels.shape, self.pixels.dtype
        if shape[2:] != (3,) or 0 in shape or dtype != np.uint8:
            raise DataError(f"a picture must be uint8 RGB, height × width × 3; got {dtype} {shape}")
        check_size(shape[1], shape[0], MAX_PHOTO_PIXELS)
        self.height, self.width = (extent << self.base_level for extent in shape[:2])
        self._levels = [self.pixels]
        self._lock = threading.Lock()

    def crop(self, window: Window, side: int) -> UInt8[np.ndarray, "side side 3"]:
        """The window at `side` pixels square. The picture's edge repeats outwards."""
        level = self._choose_level(window.height / side)
        first_pixel = window.map_to_picture(np.full(2, 0.5 / side)) / 2**level - 0.5
        return cv2.warpAffine(
            self.get_level(level),
            np.column_stack([window.axes / (side * 2**level), first_pixel]),
            (side, side),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )

    def get_level(self, times: int) -> UInt8[np.ndarray, "rows columns 3"]:
        """The pyramid level that is halved `times` times, which is at least `base_level`."""
        times -= self.base_level
        with self._lock:
            while len(self._levels) <= times:
                height, width = (extent // 2 for extent in self._levels[-1].shape[:2])
                even = self._levels[-1][: 2 * height, : 2 * width]
                self._levels.append(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))
        return self._levels[times]

    def _choose_level(self, step: float) -> int:
        """The finest pyramid level at which samples `step` pixels apart do not alias."""
        level = self.base_level
        while step / 2**level > 1.6 and min(self.height, self.width) >> level > 1:
            level += 1
        return level
