"""Streaming the frames of an excerpt of a video."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8

from jaxpose.errors import DataError, MediaError, UnreachableError
from jaxpose.frontend.media.containers import (
    DEFAULT_FRAME_RATE,
    get_duration,
    open_container,
    select_stream,
)
from jaxpose.frontend.media.decoding import TIME_EPSILON, LazyFrame, decode_frames
from jaxpose.frontend.media.directories import is_still_photo, list_frames
from jaxpose.frontend.media.limits import MAX_FRAME_PIXELS, check_size
from jaxpose.frontend.media.photos import read_photo

_MAX_SECONDS = 1e9
_SEEK_MARGINS = (1, 8, 64)
"""In seconds. A decoder may need to start well before a frame, to show that frame."""


class Frame(NamedTuple):
    pixels: UInt8[np.ndarray, "height width 3"]
    time: float
    """Seconds from the start of the file."""
    duration: float


class Excerpt(NamedTuple):
    """The frames from `start` to `end` seconds; at most `rate` of them a second, if it is given."""

    start: float = 0.0
    end: float | None = None
    rate: float | None = None

    def check(self) -> None:
        if (
            not 0
            <= self.start
            < (_MAX_SECONDS if self.end is None else min(self.end, _MAX_SECONDS))
        ):
            raise DataError(f"the start, {self.start:g} s, must be from 0 and before the end")
        if not (self.rate is None or 0 < self.rate < math.inf):
            raise DataError(f"the frame rate must be above 0; got {self.rate:g}")


FULL_EXCERPT = Excerpt()


class Video:
    """An excerpt of a video file or of a directory of frames. A photo is a video of one frame.

    Iterating gives each of its frames that decodes, then `MediaError` for any damage. A frame
    lasts until the next one that is given, but not across lost frames or the excerpt's bounds.
    """

    def __init__(self, path: str | Path, excerpt: Excerpt = FULL_EXCERPT) -> None:
        excerpt.check()
        self._path = Path(path).absolute()
        self._is_directory, self._is_photo = self._path.is_dir(), is_still_photo(self._path)
        self._excerpt = FULL_EXCERPT if self._is_photo else excerpt
        self.files = list_frames(self._path) if self._is_directory else [self._path]
        self.damage: str | None = None
        """The first damage so far."""
        self.duration: float | None = len(self.files) / DEFAULT_FRAME_RATE
        """Of the whole, in seconds, as FFmpeg reports it; `None` if it reports none."""
        if not self.files:
            raise MediaError("a directory with no frames")
        if not (self._is_directory or self._is_photo):
            with open_container(self._path) as container:
                self.duration = get_duration(container, select_stream(container))

    @property
    def end(self) -> float | None:
        return min(filter(None, (self._excerpt.end, self.duration)), default=None)

    def __iter__(self) -> Iterator[Frame]:
        self.damage, rate = None, self._excerpt.rate
        held, held_slot = None, None
        is_images = self._is_directory or self._is_photo
        for lazy in self._trim_frames(self._list_images() if is_images else self._seek_start()):
            slot = math.floor((lazy.time + TIME_EPSILON) * rate) if rate else lazy.time
            if held and slot == held_slot and not lazy.follows_gap:
                held = held._replace(duration=lazy.time + lazy.duration - held.time)
                continue
            try:
                frame = Frame(lazy.read_pixels(), lazy.time, lazy.duration)
            except MediaError as error:
                if getattr(error.__cause__, "errno", None):
                    raise UnreachableError(str(error)) from error
                self._record_damage(str(error), math.inf)
                continue
            if held:
                yield held
            held, held_slot = frame, slot
        if held:
            yield held
        if self.damage:
            raise MediaError(self.damage)
        if not held:
            is_part = self._excerpt[:2] != FULL_EXCERPT[:2]
            cause = "from that start to that end" if is_part else "could be decoded"
            raise MediaError(f"no frame {cause}")

    def _record_damage(self, message: str, time: float) -> None:
        if time >= self._excerpt.start:
            self.damage = self.damage or message

    def _trim_frames(self, frames: Iterator[LazyFrame]) -> Iterator[LazyFrame]:
        """The frames that are on screen during the excerpt, clipped to its bounds."""
        start, end = self._excerpt.start, self._excerpt.end or math.inf
        for frame, following in pairwise(chain(frames, [None])):
            assert frame is not None
            # Some formats state only the usual duration of a frame.
            stop = frame.time + frame.duration
            if following and not following.follows_gap:
                stop = following.time
            if stop > start + TIME_EPSILON and frame.time < end - TIME_EPSILON:
                time = max(frame.time, start)
                yield frame._replace(time=time, duration=min(stop, end) - time)
            if stop > end - TIME_EPSILON:
                return

    def _list_images(self) -> Iterator[LazyFrame]:
        read = _read_frame if self._is_directory else read_photo
        for index, file in enumerate(self.files):
            yield LazyFrame(partial(read, file), index / DEFAULT_FRAME_RATE, 1 / DEFAULT_FRAME_RATE)

    def _seek_start(self) -> Iterator[LazyFrame]:
        """The frames from one that is no later than the excerpt's start."""
        start, decode = self._excerpt.start, partial(decode_frames, self._path)
        for margin in (margin for margin in _SEEK_MARGINS if margin < start):
            first = next(frames := decode(start - margin, self._record_damage), None)
            if first and first.time <= start:
                return chain([first], frames)
            self.damage = None
        return decode(0, self._record_damage)


def _read_frame(file: Path) -> UInt8[np.ndarray, "height width 3"]:
    try:
        pixels = read_photo(file)
        check_size(pixels.shape[1], pixels.shape[0], MAX_FRAME_PIXELS)
    except MediaError as error:
        raise MediaError(f"{file.name}: {error}") from error.__cause__
    return pixels
