"""Decoding a video file into frames at a player's times, past any damage."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from jaxtyping import UInt8

from jaxpose._io.files import describe_error
from jaxpose.errors import MediaError, UnreachableError
from jaxpose.frontend.media import containers
from jaxpose.frontend.media.damage import PacketMonitor, has_unexplained_errors
from jaxpose.frontend.media.display import convert_frame

TIME_EPSILON = 1e-6

_SEEKABLE_FORMATS = re.compile("mp4|matroska")
_MAX_CLOCK_STEP_SECONDS = 10
"""Where a format allows discontinuities, FFmpeg's player takes a longer step for one."""
_MIN_GAP_SECONDS = 0.5
"""A longer pause means lost frames if there is a sign of damage, and otherwise a still image."""
_NEARBY_PACKETS = 64
"""A decoder shows the gap within this many packets of the damage that caused it."""
_KEYFRAME_TIMEOUT_SECONDS = 10
"""Frames after a gap still show the scene before it, so they are dropped until a keyframe."""

type DamageCallback = Callable[[str, float], None]
"""Receives a message, and the time of the damage in seconds."""


class LazyFrame(NamedTuple):
    """A frame whose pixels are converted only if they are needed."""

    read_pixels: Callable[[], UInt8[np.ndarray, "height width 3"]]
    time: float
    duration: float
    follows_gap: bool = False


@dataclass
class _Clock:
    """Maps timestamps to times that start at 0 and always increase."""

    origin: float
    may_jump: bool
    time: float = -1.0
    end: float = 0.0

    def advance(self, timestamp: float | None, duration: float) -> float:
        """Move to the next frame, and return the pause since the end of the previous one."""
        time = self.end
        if timestamp is not None:
            step = timestamp - self.origin - self.end
            if self.may_jump and not -_MIN_GAP_SECONDS < step <= _MAX_CLOCK_STEP_SECONDS:
                self.origin += step
            elif max(self.end + step, 0) > self.time + TIME_EPSILON:
                time = max(timestamp - self.origin, 0.0)
        pause, self.time, self.end = time - self.end, time, time + duration
        return pause


def decode_frames(path: Path, seek_time: float, report: DamageCallback) -> Iterator[LazyFrame]:
    """From about `seek_time` if the format has an index, and otherwise from the first frame."""
    clock, offset = _Clock(0.0, False), 0
    try:
        while True:
            for container, stream in containers.open_streams(path, offset):
                if clock.time < 0:
                    clock.origin = (container.start_time or 0) / av.time_base
                    clock.may_jump = containers.allows_discontinuities(container)
                if seek_time and _SEEKABLE_FORMATS.search(container.format.name):
                    timestamp = round((seek_time + clock.origin) / (stream.time_base or 1))
                    container.seek(timestamp, stream=stream)
                monitor = PacketMonitor(container)
                yield from _decode_stream(path, stream, monitor, clock, report)
                has_unread_tail = monitor.has_unread_tail(stream)
            if not has_unread_tail:
                return
            if not (clock.may_jump and monitor.position > offset):
                break
            # FFmpeg does not follow MPEG-TS into a new program, so the rest is opened anew.
            offset = monitor.position
    except OSError as error:
        raise UnreachableError(
            f"cannot be read past {clock.end:.1f} s: {describe_error(error)}"
        ) from error
    except MediaError:
        if clock.time < 0:
            raise
    except av.FFmpegError:
        pass
    report(_describe_damage(clock.end), math.inf)


def _decode_stream(
    path: Path,
    stream: av.VideoStream,
    monitor: PacketMonitor,
    clock: _Clock,
    report: DamageCallback,
) -> Iterator[LazyFrame]:
    container, codec, reformatter = monitor.container, stream.codec_context, VideoReformatter()
    codec.thread_type, codec.options = "AUTO", {**containers.DECODER_OPTIONS}
    nominal_duration = containers.get_frame_duration(stream)
    # The container's aspect ratio overrides the codec's, until the codec's changes.
    codec_aspect, aspect = codec.sample_aspect_ratio, float(stream.sample_aspect_ratio or 1)
    scan_for_errors = cache(partial(has_unexplained_errors, path))
    follows_gap, last_suspect_index, keyframe_deadline = False, -math.inf, 0.0
    for index, packet in enumerate(_read_packets(container)):
        is_damaged = monitor.follows_skipped_bytes(packet)
        frames: list[av.VideoFrame] = []
        if packet.stream_index == stream.index:
            frames, has_errors = _decode_packet(stream, packet)
            # Joining two intact MPEG-TS files marks a packet as corrupt too.
            is_damaged |= has_errors or (packet.is_corrupt and not clock.may_jump)
        if is_damaged or packet.is_corrupt:
            last_suspect_index = index
        if is_damaged:
            report(_describe_damage(clock.end), clock.end)
        for frame in frames:
            duration = float(frame.duration * (frame.time_base or 0)) or nominal_duration
            is_first, gap_start = clock.time < 0, clock.end
            is_pause = clock.advance(frame.time, duration) > _MIN_GAP_SECONDS and not is_first
            is_near_damage = index - last_suspect_index < _NEARBY_PACKETS
            if is_pause and (is_near_damage or scan_for_errors()):
                report(_describe_damage(gap_start), clock.time)
                follows_gap = True
                if is_near_damage and not keyframe_deadline:
                    keyframe_deadline = clock.time + _KEYFRAME_TIMEOUT_SECONDS
            if frame.key_frame and codec.sample_aspect_ratio != codec_aspect:
                codec_aspect = codec.sample_aspect_ratio
                aspect = float(codec_aspect or 1)
            if frame.key_frame or clock.time >= keyframe_deadline:
                read_pixels = partial(convert_frame, reformatter, frame, aspect)
                yield LazyFrame(read_pixels, clock.time, duration, follows_gap)
                follows_gap, keyframe_deadline = False, 0.0
    if clock.time >= 0 and (message := monitor.describe_truncation(stream, clock.end)):
        report(message, math.inf)
    elif "matroska" in container.format.name and not container.duration and scan_for_errors():
        report(_describe_damage(clock.end), math.inf)


def _read_packets(container: InputContainer) -> Iterator[av.Packet[Any]]:
    """Without the last packet under a replaced MPEG-TS ID, which arrives too late to decode."""
    positions: dict[int, int] = {}
    for packet in container.demux():
        if container.format.name == "mpegts" and packet.pos is not None:
            if packet.pos < positions.get(packet.stream_index, 0):
                continue
            positions[packet.stream_index] = packet.pos
        yield packet


def _decode_packet(
    stream: av.VideoStream, packet: av.Packet[Any]
) -> tuple[list[av.VideoFrame], bool]:
    """The packet's frames, and whether the decoder met an error. A player continues past one."""
    try:
        frames = stream.decode(packet)
    except av.FFmpegError:
        return [], True
    return frames, any(frame.is_corrupt for frame in frames)


def _describe_damage(time: float) -> str:
    return f"truncated or damaged at {time:.1f} s"
