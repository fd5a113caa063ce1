"""Streams, clocks, damage and colours, as a player handles them."""

import io
import os
import re
from fractions import Fraction

import av
import numpy as np
import pytest

from jaxpose.errors import MediaError
from jaxpose.frontend.media.encoding import write_video
from jaxpose.frontend.media.video import Excerpt, Frame, Video
from tests.frontend.media.test_video import PIXELS, encode_video

COLOUR = np.full((64, 64, 3), (200, 40, 90), np.uint8)
BT709 = 1


def make_noise(count, level=128, side=64):
    """Frames that do not compress, around one grey level."""
    noise = np.random.default_rng(0).integers(-40, 40, (count, side, side, 1))
    return list(np.repeat(level + noise, 3, -1).astype(np.uint8))


def encode_segment(frames, container_format="mpegts", codec="libx264", start=0, options=None):
    """At 25 frames a second from `start` seconds, with a keyframe each second."""
    with av.open(content := io.BytesIO(), "w", container_format, options=options) as container:
        stream = container.add_stream(codec, 25, {"g": "25", "sc_threshold": "0", "b": "2M"})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = 25 * start + index, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return content.getvalue()


def read_frames(path, *excerpt):
    """The frames, and any error after them."""
    frames = []
    try:
        frames.extend(Video(path, Excerpt(*excerpt)))
    except MediaError as error:
        return frames, str(error)
    return frames, None


def get_levels(frames):
    return [round(frame.pixels.mean() / 64) for frame in frames]


@pytest.mark.parametrize("starts", [(1, 3), (1, 3600), (3600, 1), (1, 1)])
@pytest.mark.parametrize("changes_stream", [False, True])
@pytest.mark.parametrize(
    ("container_format", "codec"), [("mpegts", "libx264"), ("vob", "mpeg2video")]
)
def test_a_clock_jump_or_a_new_stream_loses_no_frame_or_time(
    tmp_path, container_format, codec, changes_stream, starts
):
    options = {"mpegts_start_pid": "300"} if changes_stream and codec == "libx264" else None
    first = encode_segment(make_noise(50, 64), container_format, codec, starts[0])
    second = encode_segment(make_noise(50, 192), container_format, codec, starts[1], options)
    if changes_stream and container_format == "vob":
        second = second.replace(b"\0\0\1\xe0", b"\0\0\1\xe1")
    (tmp_path / "a.mpg").write_bytes(first + second)
    frames, error = read_frames(tmp_path / "a.mpg")
    assert (get_levels(frames), error) == ([1] * 50 + [3] * 50, None)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(100) / 25, abs=0.05)


@pytest.mark.parametrize("program", ["1", "5"])
def test_a_stream_that_appears_only_midway_is_read_or_reported(tmp_path, program):
    outer = encode_segment(make_noise(250, 64, 256), codec="mpeg2video")
    options = {"mpegts_start_pid": "300", "mpegts_service_id": program}
    inner = encode_segment(make_noise(50, 192, 256), codec="mpeg2video", options=options)
    (tmp_path / "a.ts").write_bytes(outer + inner + outer)
    frames, error = read_frames(tmp_path / "a.ts")
    assert get_levels(frames).count(3) >= 48 if program == "1" else "damaged at" in error


def test_mpeg_ts_is_followed_into_a_new_program(tmp_path):
    options = {"mpegts_start_pid": "512", "mpegts_service_id": "7", "mpegts_pmt_start_pid": "4100"}
    parts = (
        encode_segment(make_noise(100, 64)),
        encode_segment(make_noise(100, 192), options=options),
    )
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    frames, error = read_frames(tmp_path / "a.ts")
    assert (get_levels(frames), error) == ([1] * 100 + [3] * 100, None)


@pytest.mark.parametrize("is_zero_filled", [False, True])
@pytest.mark.parametrize(
    ("container_format", "codec", "options"),
    [
        ("avi", "mpeg4", None),
        ("mpegts", "libx264", None),
        ("matroska", "libx264", {"live": "1"}),
        ("mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
    ],
)
def test_a_missing_end_is_reported_in_any_format(
    tmp_path, container_format, codec, options, is_zero_filled
):
    content = encode_segment(make_noise(100), container_format, codec, options=options)
    (tmp_path / "a").write_bytes(content)
    assert read_frames(tmp_path / "a")[1] is None
    kept = content[: len(content) * 3 // 5 + 1]
    (tmp_path / "a").write_bytes(kept.ljust(len(content) * is_zero_filled, b"\0"))
    frames, error = read_frames(tmp_path / "a")
    assert 40 < len(frames) < 70 and "truncated" in error


@pytest.mark.parametrize("name", ["a.mkv", "a.flv"])
def test_a_missing_end_does_not_turn_still_images_into_gaps(tmp_path, name):
    encode_video(path := tmp_path / name, make_noise(40), times=[*range(10), *range(30, 60)])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    frames, error = read_frames(path)
    assert "truncated" in error and len(frames) > 20 and frames[9].duration == pytest.approx(2.1)


def test_matroska_that_starts_late_starts_at_zero(tmp_path):
    (tmp_path / "a.mkv").write_bytes(encode_segment(make_noise(50), "matroska", start=600))
    frames, error = read_frames(tmp_path / "a.mkv")
    assert [f.time for f in frames] == pytest.approx(np.arange(50) / 25) and not error
    assert read_frames(tmp_path / "a.mkv", 1.6)[0][0].time == pytest.approx(1.6)


@pytest.mark.parametrize("first_count", [1, 20], ids=["cover art", "preview"])
def test_the_stream_that_a_player_picks_is_read(tmp_path, first_count):
    with av.open(tmp_path / "a.mkv", "w") as container:
        streams = [container.add_stream("libx264", 10) for _ in range(2)]
        contents = make_noise(first_count, side=32), make_noise(20)
        streams[1].disposition = av.stream.Disposition.default
        for stream, frames in zip(streams, contents, strict=True):
            stream.codec_context.height = stream.codec_context.width = len(frames[0])
        for stream, frames in zip(streams, contents, strict=True):
            for frame in (*(av.VideoFrame.from_ndarray(f, format="rgb24") for f in frames), None):
                container.mux(stream.encode(frame))
    assert [len(frame.pixels) for frame in Video(tmp_path / "a.mkv")] == [64] * 20


def test_an_unknown_codec_a_live_playlist_and_a_pipe_are_rejected(tmp_path):
    avi = encode_segment(make_noise(5), "avi", "mpeg4")
    (tmp_path / "a.avi").write_bytes(avi.replace(b"FMP4", b"QQQQ"))
    (tmp_path / "a.ts").write_bytes(encode_segment(make_noise(25)))
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:10\n#EXTINF:1.0,\na.ts\n"
    (tmp_path / "live.m3u8").write_text(playlist)
    (tmp_path / "whole.m3u8").write_text(playlist + "#EXT-X-ENDLIST\n")
    os.mkfifo(tmp_path / "pipe")
    for name, cause in [("a.avi", "codec"), ("live.m3u8", "live"), ("pipe", "not a regular")]:
        with pytest.raises(MediaError, match=cause):
            Video(tmp_path / name)
    assert len(list(Video(tmp_path / "whole.m3u8"))) == 25


def list_packets(content):
    with av.open(io.BytesIO(content)) as container:
        return [(packet.pos, packet.size) for packet in container.demux() if packet.size]


def test_frames_after_a_bad_msmpeg4_packet_are_read(tmp_path):
    content = bytearray(encode_segment(make_noise(50), "avi", "msmpeg4"))
    position, size = list_packets(content)[10]
    content[position : position + size] = b"\xff" * size
    (tmp_path / "a.avi").write_bytes(content)
    frames, error = read_frames(tmp_path / "a.avi")
    assert len(frames) == 49 and error == "truncated or damaged at 0.4 s"


@pytest.mark.parametrize("rate", [None, 0.1])
@pytest.mark.parametrize("loss", ["zeroed", "removed"])
@pytest.mark.parametrize(
    ("container_format", "codec"),
    [("asf", "wmv2"), ("matroska", "libx264"), ("flv", "libx264"), ("mpegts", "libx264")],
)
def test_no_frame_spans_a_damaged_range(tmp_path, container_format, codec, loss, rate):
    scenes = [*make_noise(50, 64), *make_noise(50, 128), *make_noise(75, 192)]
    content = encode_segment(scenes, container_format, codec)
    start, end = (list_packets(content)[index][0] for index in (49, 102))
    filler = bytes(end - start) if loss == "zeroed" else b""
    (tmp_path / "a").write_bytes(content[:start] + filler + content[end:])
    frames, error = read_frames(tmp_path / "a", 0, None, rate)
    assert "damaged" in error and get_levels(frames)[-1] == 3
    assert not [frame for frame in frames if frame.time < 3.9 and frame.time + frame.duration > 2.2]
    assert {3} == set(get_levels([frame for frame in frames if frame.time > 3.9]))


def test_whole_clusters_removed_from_matroska_are_no_still_image(tmp_path):
    content = encode_segment(make_noise(150), "matroska")
    clusters = [match.start() for match in re.finditer(b"\x1f\x43\xb6\x75", content)]
    assert len(clusters) == 6
    (tmp_path / "a.mkv").write_bytes(content[: clusters[2]] + content[clusters[4] :])
    frames, error = read_frames(tmp_path / "a.mkv")
    assert sum(frame.duration for frame in frames) == pytest.approx(4)
    assert error == "truncated or damaged at 2.0 s"


def encode_planes(path, planes, options):
    """One lossless frame, whose Y, U and V are stored as they are."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 10, {"qp": "0"} | options)
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *planes.shape[1:], "yuv444p"
        frame = av.VideoFrame.from_ndarray(planes.round().astype(np.uint8), format="yuv444p")
        container.mux([*stream.encode(frame), *stream.encode(None)])


def convert_to_yuv(red_weight, blue_weight):
    red, green, blue = COLOUR[0, 0] / 255
    luma = red_weight * red + (1 - red_weight - blue_weight) * green + blue_weight * blue
    chroma = (blue - luma) / (1 - blue_weight), (red - luma) / (1 - red_weight)
    return 16 + 219 * luma, *(128 + 112 * value for value in chroma)


@pytest.mark.parametrize(
    ("height", "stored", "tags"),
    [
        (720, convert_to_yuv(0.2126, 0.0722), ""),
        (480, convert_to_yuv(0.299, 0.114), ""),
        (720, convert_to_yuv(0.299, 0.114), "colormatrix=smpte170m"),
        (64, (92.5, 128 - 52.5, 128 + 55), "colormatrix=YCgCo:fullrange=on"),
    ],
    ids=["untagged HD", "untagged SD", "tagged HD", "YCgCo"],
)
def test_the_colour_matrix_is_a_players(tmp_path, height, stored, tags):
    planes = np.broadcast_to(np.reshape(stored, (3, 1, 1)), (3, height, 640))
    encode_planes(tmp_path / "a.mp4", planes, {"x264-params": tags})
    (frame,) = Video(tmp_path / "a.mp4")
    np.testing.assert_allclose(frame.pixels.mean((0, 1)), COLOUR[0, 0], atol=3)


def test_a_written_video_is_tagged_with_its_colour_matrix(tmp_path):
    write_video(tmp_path / "a.mp4", [Frame(COLOUR, 0, 0.04)])
    with av.open(tmp_path / "a.mp4") as container:
        (frame,) = container.decode(video=0)
    assert (frame.colorspace, frame.color_primaries, frame.color_trc) == (BT709,) * 3
    stored = frame.to_ndarray(format="yuv444p").mean((1, 2))
    np.testing.assert_allclose(stored, convert_to_yuv(0.2126, 0.0722), atol=2)


def test_interlaced_frames_have_no_combing(tmp_path):
    planes = np.full((3, 64, 64), 128)
    planes[0, ::2, :32], planes[0, 1::2, 32:] = 230, 230
    encode_planes(tmp_path / "a.mp4", planes, {"x264-params": "tff=1"})
    (frame,) = Video(tmp_path / "a.mp4")
    assert np.abs(np.diff(frame.pixels[4:-4].astype(int), axis=0)).mean() < 3


def test_a_pixel_aspect_ratio_that_changes_midway_is_followed(tmp_path):
    def set_aspect_ratio(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    encode_video(tmp_path / "square.ts", [PIXELS] * 9)
    encode_video(tmp_path / "wide.ts", [PIXELS[:, ::2].copy()] * 9, prepare=set_aspect_ratio)
    square, wide = ((tmp_path / name).read_bytes() for name in ("square.ts", "wide.ts"))
    for content in (square + wide, wide + square):
        (tmp_path / "a.ts").write_bytes(content)
        assert [frame.pixels.shape for frame in Video(tmp_path / "a.ts")] == [PIXELS.shape] * 18


def test_pixels_under_transparency_are_black(tmp_path):
    with av.open(tmp_path / "a.mov", "w") as container:
        stream = container.add_stream("png", 10)
        stream.codec_context.height, stream.codec_context.width = PIXELS.shape[:2]
        stream.codec_context.pix_fmt = "rgba"
        hidden = np.pad(PIXELS, [(0, 0), (0, 0), (0, 1)])
        container.mux(stream.encode(av.VideoFrame.from_ndarray(hidden, format="rgba")))
        container.mux(stream.encode(None))
    (frame,) = Video(tmp_path / "a.mov")
    assert not frame.pixels.any()
