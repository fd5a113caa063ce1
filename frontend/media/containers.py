"""Opening a video file, and choosing the streams that a player would show."""

import stat
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import av
from av.container import InputContainer

from jaxpose._io.files import describe_error
from jaxpose.errors import MediaError
from jaxpose.frontend.media.limits import MAX_FRAME_PIXELS, check_size

DEFAULT_FRAME_RATE = 25
DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}
_PLAYLIST_FORMATS, _PLAYLIST_SUFFIXES = ("hls", "dash"), (".m3u8", ".m3u", ".mpd")
_PLAYLIST_TIMEOUT_SECONDS = 5
"""FFmpeg waits for a live playlist's next segment, even while it opens the file."""
_LIVE_MESSAGE = "a live playlist, which has no end; record it to a file first"


def open_container(path: Path, **demuxer_options: str) -> InputContainer:
    # The whitelist keeps a playlist from reaching the network.
    options = {"protocol_whitelist": "file", **DECODER_OPTIONS, **demuxer_options}
    options["resync_size"] = str(2**31 - 1)  # MPEG-TS otherwise gives up after 64 KiB of damage.
    timeout = _PLAYLIST_TIMEOUT_SECONDS if path.suffix.lower() in _PLAYLIST_SUFFIXES else None
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise MediaError("not a regular file; save the stream to a file first")
        container = av.open(path, options=options, timeout=(timeout, None))
    except OSError as error:
        raise MediaError(describe_error(error)) from error
    except av.ExitError as error:
        raise MediaError(_LIVE_MESSAGE) from error
    except av.FFmpegError as error:
        raise MediaError("not a video, or an empty or damaged one") from error
    if container.format.name in _PLAYLIST_FORMATS and container.duration is None:
        container.close()
        raise MediaError(_LIVE_MESSAGE)
    return container


def allows_discontinuities(container: InputContainer) -> bool:
    """Whether the format may reset its clock or replace a stream midway, as MPEG-TS and -PS may."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


def select_stream(container: InputContainer) -> av.VideoStream:
    """FFmpeg's choice among the video streams, unless that is cover art."""
    cover_art = av.stream.Disposition.attached_pic
    streams = [stream for stream in container.streams.video if not stream.disposition & cover_art]
    if not streams:
        raise MediaError("no video stream")
    best = container.streams.best("video")
    stream = next((stream for stream in streams if stream is best), streams[0])
    _check_stream(stream)
    return stream


def _check_stream(stream: av.VideoStream) -> None:
    if not stream.codec_context:
        raise MediaError("the video's codec is unknown to FFmpeg")
    check_size(stream.codec_context.width, stream.codec_context.height, MAX_FRAME_PIXELS)


def open_streams(path: Path, offset: int = 0) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """The selected stream and any that precede or follow it, each in a newly opened container.

    The file is read from byte `offset` on.
    """
    reopen = partial(open_container, path, skip_initial_bytes=str(offset))
    with reopen() as container:
        sequence = _list_stream_sequence(container)
    if len(sequence) < 2:
        # PyAV ignores a stream that appears only midway, unless FFmpeg merges it into a known one.
        with reopen(merge_pmt_versions="1") as container:
            yield container, select_stream(container)
        return
    for index in sequence:
        with reopen() as container:
            (stream,) = (stream for stream in container.streams.video if stream.index == index)
            _check_stream(stream)
            yield container, stream


def _list_stream_sequence(container: InputContainer) -> list[int]:
    """The indices of the selected stream and of others whose bytes do not overlap, in order."""
    sequence = [select_stream(container).index]
    if len(container.streams.video) == 1 or not allows_discontinuities(container):
        return sequence
    spans: dict[int, tuple[int, int]] = {}
    for packet in container.demux(container.streams.video):
        if packet.pos is not None:
            first, _ = spans.get(packet.stream_index, (packet.pos, 0))
            spans[packet.stream_index] = first, packet.pos
    sequence = [index for index in sequence if index in spans]
    for index, (first, last) in spans.items():
        if all(last < spans[other][0] or first > spans[other][1] for other in sequence):
            sequence.append(index)
    return sorted(sequence, key=spans.__getitem__)


def get_frame_duration(stream: av.VideoStream) -> float:
    """The nominal one, in seconds."""
    return float(1 / (stream.guessed_rate or DEFAULT_FRAME_RATE))


def get_duration(container: InputContainer, stream: av.VideoStream) -> float | None:
    """In seconds, from the header or else as FFmpeg estimates it."""
    if container.format.name == "avi" and stream.frames:
        # FFmpeg shortens the duration of a truncated AVI, but not its frame count.
        return float(stream.frames * stream.time_base)
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return container.duration / av.time_base if container.duration else None


def get_stated_duration(container: InputContainer, stream: av.VideoStream) -> float | None:
    is_stated = container.duration_estimation_method == "stream"
    return get_duration(container, stream) if is_stated else None
