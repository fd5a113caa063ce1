"""Writing frames into a video file."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc

from jaxpose._io.files import describe_error, write_atomically
from jaxpose.errors import MediaError
from jaxpose.frontend.media.containers import open_container
from jaxpose.frontend.media.video import Frame

_TICK = Fraction(1, 90000)


def write_video(path: str | Path, frames: Iterable[Frame], comment: str = "") -> None:
    """Encode as BT.709 H.264 in MP4, at the frames' times and the first one's size made even."""
    try:
        with (
            write_atomically(path) as temporary,
            av.open(temporary, "w", format="mp4") as container,
        ):
            container.metadata["comment"] = comment
            stream, ticks = None, -1
            durations: dict[int | None, int] = {}

            def encode_frame(stream: av.VideoStream, frame: av.VideoFrame | None) -> None:
                for packet in stream.encode(frame):
                    packet.duration = durations.pop(packet.pts)
                    container.mux(packet)

            for pixels, time, duration in frames:
                if stream is None:
                    stream = _add_stream(container, pixels.shape[0], pixels.shape[1], duration)
                frame = av.VideoFrame.from_ndarray(pixels, format="rgb24").reformat(
                    stream.codec_context.width,
                    stream.codec_context.height,
                    "yuv420p",
                    dst_colorspace=Colorspace.ITU709,
                    dst_color_range=ColorRange.MPEG,
                )
                ticks = max(ticks + 1, round(time / _TICK))
                frame.pts, frame.time_base = ticks, _TICK
                durations[ticks] = round(duration / _TICK)
                encode_frame(stream, frame)
            if stream is None:
                raise MediaError(f"cannot write {path}: there are no frames")
            encode_frame(stream, None)
    except av.FFmpegError as error:
        raise MediaError(f"cannot write {path}: {describe_error(error)}") from error


def read_video_comment(path: Path) -> str:
    with open_container(path) as container:
        return container.metadata.get("comment", "")


def _add_stream(
    container: av.container.OutputContainer, height: int, width: int, frame_duration: float
) -> av.VideoStream:
    rate = Fraction(1 / frame_duration).limit_denominator(1001)
    stream = container.add_stream("libx264", rate, {"preset": "veryfast", "crf": "20", "bf": "0"})
    codec = stream.codec_context
    codec.height, codec.width, codec.time_base = height + height % 2, width + width % 2, _TICK
    codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
    codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
    return stream
