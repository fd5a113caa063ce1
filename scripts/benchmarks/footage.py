"""Portraits and videos of synthetic people, before a backdrop that never holds still."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from jaxpose.frontend.media.encoding import write_video
from jaxpose.frontend.media.photos import write_photo
from jaxpose.frontend.media.video import Frame
from jaxpose.frontend.synthetic import paste_drawing, person

RATE = 30
_SIDE = 300
_PAN = 400


def write_portraits(directory: Path, people: int, yaws: tuple[int, ...] = (0,)) -> None:
    for seed in range(people):
        for yaw in yaws:
            write_photo(directory / f"p{seed}" / f"{yaw}.jpg", person(seed).draw(yaw, 400))


def write_clip(path: Path, faces: int, seconds: int) -> None:
    """720p. Heads sway and turn 30° either way; each comes and goes a little after the last."""
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(720, 1280 + _PAN, 3)), (6, 6, 1))
    backdrop = (128 + 30 * noise / noise.std()).clip(0, 255).astype(np.uint8)
    head = cache(lambda seed, yaw: person(seed).draw(yaw, _SIDE))

    def render_frames() -> Iterator[Frame]:
        for index in range(seconds * RATE):
            time, left = index / RATE, abs(2 * index % (2 * _PAN) - _PAN)
            pixels = backdrop[:, left : left + 1280].copy()
            for seed in range(faces):
                if 7 * seed <= index < seconds * RATE - 11 * (faces - 1 - seed):
                    sway, yaw = (round(30 * math.sin(time * pace + seed)) for pace in (1.7, 1.1))
                    paste_drawing(pixels, head(seed, yaw), 90 + 400 * seed + sway, 200 + sway // 3)
            yield Frame(pixels, time, 1 / RATE)

    write_video(path, render_frames())
