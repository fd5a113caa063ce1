"""Detecting the damage to a video file that FFmpeg skips without raising an error."""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from jaxpose._io.spreadsheets import parse_number
from jaxpose.frontend.media.containers import (
    get_frame_duration,
    get_stated_duration,
    open_container,
    select_stream,
)

_MISSING_SECONDS = 0.5
"""How far short of its stated duration a video may end before it counts as truncated."""
_SEQUENTIAL_FORMATS = "asf", "flv", "matroska,webm", "mpeg", "mpegts"
"""Those whose packets lie in order of time, and whose demuxer skips what it cannot parse."""
_TS_PACKET_SIZES = 188, 192, 204
_LOG_LEVEL_LOCK = threading.Lock()


@dataclass
class PacketMonitor:
    """Follows the positions and times of a file's packets, of all its streams."""

    container: InputContainer
    latest_end: float = 0.0
    """Audio may outlast the video, so any stream can confirm the file's duration."""
    position: int = 0
    usual_padding: int = 4096
    """The most bytes seen between two packets whose times are contiguous."""
    stream_indices: set[int] = field(default_factory=set)
    last_packet: av.Packet[Any] | None = None

    def follows_skipped_bytes(self, packet: av.Packet[Any]) -> bool:
        """Record `packet`, and return whether both bytes and time are missing before it."""
        if not packet.size or packet.pts is None or not packet.time_base:
            return False
        start = (
            float(packet.pts * packet.time_base)
            - min(self.container.start_time or 0, 0) / av.time_base
        )
        duration = float((packet.duration or 0) * packet.time_base)
        is_first = packet.stream_index not in self.stream_indices
        self.stream_indices.add(packet.stream_index)
        is_contiguous = -1 < start - self.latest_end <= 1.5 * duration
        padding = packet.pos - self.position if packet.pos and self.position else 0
        self.latest_end = max(self.latest_end, start + duration)
        self.position = max((packet.pos or self.position) + packet.size, self.position)
        self.last_packet = packet
        if is_contiguous:
            self.usual_padding = max(self.usual_padding, padding)
        is_sequential = self.container.format.name in _SEQUENTIAL_FORMATS
        return (
            is_sequential and not (is_contiguous or is_first) and padding > 2 * self.usual_padding
        )

    def has_unread_tail(self, stream: av.VideoStream) -> bool:
        """Whether bytes follow the last packet, in a format that keeps no large index there."""
        name = self.container.format.name
        is_fragmented = "mp4" in name and not stream.frames
        unread = (self.container.size or 0) - self.position
        allowance = 2 * self.usual_padding + self.position // 100
        return (name in ("mpegts", "mpeg") or is_fragmented) and unread > allowance

    def describe_truncation(self, stream: av.VideoStream, end: float) -> str | None:
        """A message if the file is truncated, given the `end` of its last frame in seconds."""
        name, stated = self.container.format.name, get_stated_duration(self.container, stream)
        # FLV's stated duration includes the delay of reordered frames.
        delay = stream.codec_context.reorder_depth * get_frame_duration(stream)
        if stated and max(self.latest_end, end) < stated - _MISSING_SECONDS - delay:
            return f"truncated: ends at {end:.1f} s of {stated:.1f} s"
        if name == "mpegts" and all((self.container.size or 0) % n for n in _TS_PACKET_SIZES):
            return f"truncated at {end:.1f} s"
        if name != "gif" or not self.last_packet:
            return None
        # A GIF states no duration, but each of its images ends in a zero, and the last in a ";".
        tail = bytes(self.last_packet)[-64:]
        return None if tail.endswith(b"\0") or b"\0;" in tail else f"truncated at {end:.1f} s"


def has_unexplained_errors(path: Path) -> bool:
    """Whether FFmpeg logs an error, or the stated size is wrong, with no missing end to explain it.

    Matroska or FLV from which whole clusters or tags were removed shows no other sign.
    """
    with _LOG_LEVEL_LOCK, open_container(path, flv_full_metadata="1") as container:
        monitor = PacketMonitor(container)
        level, skips_repeated = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        try:
            with av.logging.Capture() as messages, suppress(av.FFmpegError):
                for packet in container.demux():
                    monitor.follows_skipped_bytes(packet)
        finally:
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skips_repeated)
        is_too_small = parse_number(container.metadata.get("filesize", "")) > path.stat().st_size
        has_errors = any(source == container.format.name for _, source, _ in messages)
        is_truncated = monitor.describe_truncation(select_stream(container), 0)
        return (is_too_small or has_errors) and not is_truncated
