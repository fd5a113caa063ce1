"""Files as cameras and their users save them, through to the name that each face gets."""

import json
import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from jaxpose.frontend.media.photos import write_photo
from jaxpose.frontend.media.video import Video
from jaxpose.frontend.synthetic import person
from jaxpose.videos import annotate_video, recognize_video
from tests.frontend.media.test_video import encode_video

FACE = person(1).draw(15)


def list_names(recognizer, gallery, video, **options):
    result = recognize_video(recognizer, video, gallery, **options)
    assert result.complete
    return [(t.identity, round(t.start, 2), round(t.end, 2)) for t in result.tracks]


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.JPG", "CMYK"),
        ("a.jpg", "L"),
        ("a.png", "P"),
        ("a.png", "RGBA"),
        ("a.png", "LA"),
        ("a.png", "I;16"),
        ("a.tif", "I;16"),
        ("a.TIFF", "CMYK"),
        ("a.pgm", "L"),
        ("a.webp", "RGB"),
        ("a.HEIC", "RGB"),
    ],
)
def test_any_photo_format_gives_the_same_person(recognizer, gallery, tmp_path, name, mode):
    deep = Image.fromarray(FACE[..., 1].astype(np.uint16) * 257)
    (deep if mode == "I;16" else Image.fromarray(FACE).convert(mode)).save(tmp_path / name)
    assert [face.identity for face in recognizer.identify(tmp_path / name, gallery)] == ["p1"]


def test_16_bit_colour_and_a_wrong_ending_give_the_same_person(recognizer, gallery, tmp_path):
    cv2.imwrite(tmp_path / "a.png", FACE[..., ::-1].astype(np.uint16) * 257)
    photo = (tmp_path / "a.png").rename(tmp_path / "a.jpg")
    assert [face.identity for face in recognizer.identify(photo, gallery)] == ["p1"]


def write_hdr_video(stream):
    context = stream.codec_context
    context.pix_fmt, context.options = "yuv420p10le", {"x265-params": "log-level=none"}
    context.color_primaries, context.color_trc, context.colorspace = 9, 18, 9  # BT.2020 and HLG


@pytest.mark.parametrize(
    ("name", "codec", "prepare"),
    [
        ("a.MOV", "libx265", write_hdr_video),
        ("a.webm", "libvpx-vp9", lambda stream: setattr(stream.codec_context, "width", 319)),
        ("a.gif", "gif", lambda stream: setattr(stream.codec_context, "pix_fmt", "rgb8")),
    ],
    ids=["10-bit HEVC", "odd VP9", "GIF"],
)
def test_any_video_format_gives_the_same_person(
    recognizer, gallery, tmp_path, name, codec, prepare
):
    encode_video(tmp_path / name, [FACE] * 6, codec, prepare)
    assert list_names(recognizer, gallery, tmp_path / name) == [("p1", 0, 0.6)]


def test_a_change_of_size_midway_keeps_the_track(recognizer, gallery, tmp_path):
    wide, video = np.pad(FACE, [(0, 0), (320, 0), (0, 0)], "edge"), tmp_path / "a.h264"
    for scale in (1, 0.5, 1.5):
        encode_video(tmp_path / "part.h264", [cv2.resize(wide, None, fx=scale, fy=scale)] * 5)
        with video.open("ab") as file:
            file.write((tmp_path / "part.h264").read_bytes())
    assert list_names(recognizer, gallery, video) == [("p1", 0, 1.5)]
    result = recognize_video(recognizer, video, gallery, keep_boxes=True)
    annotate_video(result, tmp_path / "out.mp4")
    assert [frame.pixels.shape for frame in Video(tmp_path / "out.mp4")] == [wide.shape] * 15


def test_a_batch_of_videos_good_and_bad(run, portraits):
    for index in range(5):
        write_photo(f"Zoë 민수/{index}.png", FACE)
    encode_video("nobody.mp4", [np.full((64, 64, 3), 99, np.uint8)] * 3)
    encode_video("cut.mkv", [person(2).draw(yaw) for yaw in range(-20, 20)])
    os.truncate("cut.mkv", Path("cut.mkv").stat().st_size * 2 // 3)
    videos = "cut.mkv", "Zoë 민수", "nobody.mp4"
    options = "--frames", "--gallery", portraits, "--json", "-"
    status, out, (error_line,) = run("recognize", *videos, *options)
    assert status == 1 and error_line.startswith("jaxpose: cut.mkv: truncated")
    assert [
        (result["source"], result["complete"], [track["identity"] for track in result["tracks"]])
        for result in json.loads(out)["results"]
    ] == [("cut.mkv", False, ["p2"]), ("Zoë 민수", True, ["p1"]), ("nobody.mp4", True, [])]
    arguments = (
        "recognize",
        "Zoë 민수",
        "--frames",
        "--gallery",
        portraits,
        "--csv",
        "Zoë 민수/2.png",
    )
    assert "is one of the inputs" in run(*arguments)[2][0]
