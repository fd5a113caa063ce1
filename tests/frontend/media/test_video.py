import wave
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from jaxpose.errors import MediaError
from jaxpose.frontend.media.directories import is_still_photo
from jaxpose.frontend.media.encoding import write_video
from jaxpose.frontend.media.photos import write_photo
from jaxpose.frontend.media.video import Excerpt, Frame, Video

PIXELS = np.kron(
    np.arange(24, dtype=np.uint8).reshape(2, 4, 3) * 10, np.ones((32, 32, 1), np.uint8)
)


def encode_video(
    path, frames, codec="libx264", prepare=lambda stream: None, options=None, times=None
):
    """At ten frames a second, or at those `times` in tenths."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 10, {"g": "5"} | ({"bf": "0"} if times else {}))
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        prepare(stream)
        pictures = [av.VideoFrame.from_ndarray(pixels, format="rgb24") for pixels in frames]
        packets = (packet for picture in (*pictures, None) for packet in stream.encode(picture))
        for index, packet in enumerate(packets):
            if times:
                packet.pts = packet.dts = times[index]
            container.mux(packet)


@pytest.mark.parametrize(
    "name",
    [
        "a.mp4",
        "a.mkv",
        "a.ts",
        "a.avi",
        "a.h264",
        "a.webm",
        "open-gop.mov",
        "refresh.mp4",
        "frames",
    ],
)
def test_an_excerpt_has_the_same_frames_as_the_full_video(tmp_path, name):
    frames, path = [np.roll(PIXELS, 3 * index, 1) for index in range(90)], tmp_path / name
    if name == "frames":
        for index, pixels in enumerate(frames):
            write_photo(path / f"{index}.png", pixels)
    else:
        gop = {"x264-params": "keyint=17:scenecut=0:b-adapt=0:open-gop=" + str(+("open" in name))}
        if name == "refresh.mp4":
            gop = {"x264-params": "intra-refresh=1:keyint=40:scenecut=0"}
        codec, gop = ("libvpx-vp9", {"g": "17"}) if name == "a.webm" else ("libx264", gop)
        encode_video(
            path, frames, codec, lambda stream: setattr(stream.codec_context, "options", gop)
        )
    whole = list(Video(path))
    for first in (0, 30, 33, 34, 44, 52, 89):
        part = list(Video(path, Excerpt(whole[first].time, whole[first].time + 0.39)))
        assert part and part[-1].time + part[-1].duration > min(part[0].time + 0.38, whole[-1].time)
        for ours, theirs in zip(part, whole[first:], strict=False):
            assert ours.time == pytest.approx(theirs.time)
            np.testing.assert_array_equal(ours.pixels, theirs.pixels)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_frame_lasts_until_the_next_and_within_the_excerpt(tmp_path, name):
    encode_video(tmp_path / name, [PIXELS] * 4, times=[0, 20, 40, 41])
    for excerpt, spans in [
        ((), [(0, 2), (2, 2), (4, 0.1), (4.1, 0.1)]),
        ((2.5, 3), [(2.5, 0.5)]),
    ]:
        frames = Video(tmp_path / name, Excerpt(*excerpt))
        np.testing.assert_allclose([frame[1:] for frame in frames], spans)


def test_an_animated_gif_is_a_video_and_a_still_one_a_photo(tmp_path):
    pictures = [Image.fromarray(PIXELS), Image.fromarray(255 - PIXELS)]
    pictures[0].save(tmp_path / "1.gif")
    pictures[0].save(tmp_path / "2.gif", save_all=True, append_images=pictures[1:])
    assert [is_still_photo(tmp_path / name) for name in ("1.gif", "2.gif")] == [True, False]


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
def test_a_title_that_is_not_utf_8_is_no_obstacle(tmp_path, name):
    def set_title(stream):
        stream.container.metadata["title"] = stream.metadata["handler_name"] = "Jos?? at home"

    encode_video(path := tmp_path / name, [PIXELS] * 2, prepare=set_title)
    content = path.read_bytes()
    assert b"Jos??" in content
    path.write_bytes(content.replace(b"Jos??", b"Jos\xe9\xff"))
    assert len(list(Video(path))) == 2


def test_a_rate_leaves_frames_out_but_no_time(tmp_path):
    encode_video(tmp_path / "a.mp4", [PIXELS] * 10)
    frames = [frame[1:] for frame in Video(tmp_path / "a.mp4", Excerpt(rate=3))]
    np.testing.assert_allclose(frames, [(0, 0.4), (0.4, 0.3), (0.7, 0.3)])
    assert len(list(Video(tmp_path / "a.mp4", Excerpt(rate=10)))) == 10


def test_uneven_times_and_odd_sizes_survive_h264(tmp_path):
    times = [0, 0.04, 0.5, 0.52, 2]
    write_video(tmp_path / "a.mp4", [Frame(PIXELS[:63, :127].copy(), time, 0.04) for time in times])
    assert [frame.time for frame in Video(tmp_path / "a.mp4")] == pytest.approx(times, abs=1e-3)
    with av.open(str(tmp_path / "a.mp4")) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == (
            "h264",
            "yuv420p",
            128,
            64,
        )


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_rotation_and_mirror_tags_are_applied(tmp_path, turns, mirror):
    encode_video(
        tmp_path / "a.mp4", [PIXELS], prepare=lambda s: s.set_display_rotation(90 * turns, mirror)
    )
    expected = np.rot90(PIXELS, turns)[:, :: -1 if mirror else 1]
    (frame,) = Video(tmp_path / "a.mp4")
    assert np.abs(frame.pixels.astype(int) - expected).mean() < 4


def test_non_square_pixels_are_stretched(tmp_path):
    def set_aspect_ratio(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    encode_video(tmp_path / "a.mp4", [PIXELS], prepare=set_aspect_ratio)
    assert next(iter(Video(tmp_path / "a.mp4"))).pixels.shape == (64, 192, 3)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.webm", "libvpx"), ("a.avi", "mpeg4")],
)
def test_a_truncated_file_gives_its_frames_and_then_an_error(tmp_path, name, codec):
    noise = list(np.random.default_rng(0).integers(0, 256, (60, 64, 64, 3), np.uint8))
    index_first = {"movflags": "faststart"} if name.endswith("mp4") else None
    encode_video(path := tmp_path / name, noise, codec, options=index_first)
    assert [frame.time for frame in Video(path)] == pytest.approx(np.arange(60) / 10)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    frames = []
    with pytest.raises(MediaError, match=r"truncated|damaged"):
        frames.extend(Video(path))
    assert 10 < len(frames) < 60


def test_a_lost_packet_is_reported_after_the_rest_of_the_video(tmp_path):
    noise = list(np.random.default_rng(0).integers(0, 256, (60, 64, 64, 3), np.uint8))
    encode_video(path := tmp_path / "a.ts", noise)
    path.write_bytes(path.read_bytes()[: 188 * 200] + path.read_bytes()[188 * 201 :])
    frames = []
    with pytest.raises(MediaError, match="damaged"):
        frames.extend(Video(path))
    assert len(frames) > 55


def test_a_hole_in_a_webm_is_reported_and_a_long_still_is_not(tmp_path):
    noise = list(np.random.default_rng(0).integers(0, 256, (60, 64, 64, 3), np.uint8))
    encode_video(path := tmp_path / "a.webm", noise, "libvpx", times=[*range(30), *range(90, 120)])
    assert len(list(Video(path))) == 60
    content = bytearray(path.read_bytes())
    content[len(content) // 4 : len(content) // 3] = bytes(len(content) // 3 - len(content) // 4)
    path.write_bytes(content)
    with pytest.raises(MediaError, match="damaged"):
        list(Video(path))


def test_a_gif_that_is_cut_short_is_reported(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (9, 64, 64, 3), np.uint8)
    first, *rest = map(Image.fromarray, noise)
    first.save(path := tmp_path / "a.gif", save_all=True, append_images=rest, duration=200)
    assert [frame.time for frame in Video(path)] == pytest.approx(np.arange(9) / 5)
    path.write_bytes(path.read_bytes()[:-8000])
    with pytest.raises(MediaError, match="truncated"):
        list(Video(path))


@pytest.mark.parametrize(
    ("name", "times", "shown"),
    [
        ("negative.mp4", [-2, -1, 0, 1, 2], [0, 0.1, 0.2]),
        ("negative.ts", [-2, -1, 0, 1, 2], [0, 0.1, 0.2, 0.3, 0.4]),
        ("late.ts", [900, 901, 905, 906, 907], [0, 0.1, 0.5, 0.6, 0.7]),
        ("repeated.mkv", [0, 1, 1, 3, 4], [0, 0.1, 0.2, 0.3, 0.4]),
        ("missing.h264", [0, 1, 2, 3, 4], [0, 0.1, 0.2, 0.3, 0.4]),
    ],
)
def test_odd_timestamps_give_a_players_times(tmp_path, name, times, shown):
    encode_video(tmp_path / name, [PIXELS] * 5, times=times)
    assert [frame.time for frame in Video(tmp_path / name)] == pytest.approx(shown, abs=1e-3)


@pytest.mark.parametrize("pattern", ["shot 7 ({}).JPG", "{:03}"])
def test_a_directory_of_frames_is_read_in_the_order_of_their_numbers(tmp_path, pattern):
    for number in range(1, 12):
        write_photo(tmp_path / "a.png", np.full((8, 8, 3), number, np.uint8))
        (tmp_path / "a.png").rename(tmp_path / pattern.format(number))
    for clutter in (".DS_Store", "Thumbs.db", "README"):
        (tmp_path / clutter).write_text("clutter")
    assert [(f.pixels.max(), f.time) for f in Video(tmp_path)] == [
        (n + 1, n / 25) for n in range(11)
    ]
    (tmp_path / pattern.format(5)).write_text("damaged")
    frames = []
    with pytest.raises(MediaError, match=r"5.*not a photo"):
        frames.extend(Video(tmp_path))
    assert len(frames) == 10


def test_frames_with_one_time_are_all_written(tmp_path):
    write_video(tmp_path / "a.mp4", [Frame(PIXELS, time, 0.04) for time in (0, 0.04, 0.04, 0.08)])
    assert len(list(Video(tmp_path / "a.mp4"))) == 4


def test_sound_alone_text_and_a_missing_file_are_named(tmp_path):
    with wave.open(str(tmp_path / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000))
    (tmp_path / "text.mp4").write_text("not a video")
    for name, cause in [
        ("sound.wav", "no video stream"),
        ("text.mp4", "not a video"),
        ("x", "no such"),
        (".", "no frames"),
    ]:
        with pytest.raises(MediaError, match=cause):
            Video(tmp_path / name)
