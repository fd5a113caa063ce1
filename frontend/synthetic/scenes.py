"""Videos of synthetic people who turn their heads."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxpose._numerics.threads import map_parallel
from jaxpose.frontend.media.video import Frame
from jaxpose.frontend.synthetic.people import BACKDROP, Person, paste_drawing

SLOT_SIDE = 320
"""The side of each person's square, in pixels."""


class Appearance(NamedTuple):
    """A person who turns both ways, in a slot that is numbered from the left."""

    person: Person
    slot: int
    start: float
    end: float
    widest_yaw: float = 60.0


def render_scene(appearances: Sequence[Appearance], rate: int = 12) -> Iterator[Frame]:
    """The frames from time 0 until the last person leaves."""
    slot_count = max(appearance.slot for appearance in appearances) + 1

    def render_frame(index: int) -> Frame:
        time = index / rate
        pixels = np.full((SLOT_SIDE, slot_count * SLOT_SIDE, 3), BACKDROP, np.uint8)
        for person, slot, start, end, widest_yaw in appearances:
            if start <= time < end:
                yaw = widest_yaw * math.sin(2 * math.pi * (time - start) / (end - start))
                paste_drawing(pixels, person.draw(yaw, SLOT_SIDE), slot * SLOT_SIDE, 0)
        return Frame(pixels, time, 1 / rate)

    return map_parallel(
        render_frame, range(round(rate * max(appearance.end for appearance in appearances)))
    )
