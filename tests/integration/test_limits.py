"""The largest inputs, in processes whose memory and processor time are capped."""

import json
import struct
import subprocess
import sys
import zlib
from fractions import Fraction

import cv2
import numpy as np
import pytest
from PIL import Image

from jaxpose.frontend import finding
from jaxpose.frontend.media.encoding import write_video
from jaxpose.frontend.media.video import Frame
from jaxpose.frontend.synthetic import BACKDROP, paste_drawing, person
from jaxpose.videos import recognize_video
from tests.frontend.media.test_video import encode_video

CAPPED = """
import resource, sys
from jaxpose.cli import main
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
resource.setrlimit(resource.RLIMIT_DATA, (6 << 30, 6 << 30))
status = main(sys.argv[1:])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr)
sys.exit(status)
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's memory counters")


def run_with_memory_limit(*arguments):
    """The results, the complaints, and the peak memory in MB."""
    command = [sys.executable, "-c", CAPPED, *map(str, arguments), "--json", "-"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    *errors, peak = done.stderr.splitlines()
    assert done.returncode == bool(errors), done.stderr
    return json.loads(done.stdout or "{}").get("results"), errors, int(peak) / 1e3


def forge_image_size(path, width, height):
    """A PNG whose header states that size."""
    Image.new("RGB", (8, 8)).save(path)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    return path


def test_a_48_megapixel_photo_is_searched_and_larger_ones_are_rejected(tmp_path, portraits):
    pixels = np.full((6000, 8000, 3), BACKDROP, np.uint8)
    paste_drawing(pixels, cv2.resize(person(1).draw(side=640), (3000, 3000)), 500, 900)
    paste_drawing(pixels, person(2).draw(side=400), 7000, 5000)
    Image.fromarray(pixels).save(tmp_path / "phone.jpg")
    bombs = (
        forge_image_size(tmp_path / "a.png", 17_000, 17_000),
        forge_image_size(tmp_path / "b.png", 40_000, 9),
    )
    results, errors, peak = run_with_memory_limit(
        "identify", tmp_path / "phone.jpg", *bombs, "--gallery", portraits
    )
    assert [face["identity"] for face in results[0]["faces"]] == ["p1", "p2"]
    assert len(errors) == 2 and all("260 megapixels and 32,000" in line for line in errors)
    assert peak < 1300


def test_a_small_png_of_256_megapixels_is_searched_in_bounded_memory(tmp_path, portraits):
    image = Image.new("RGB", (16_000, 16_000), tuple(np.broadcast_to(BACKDROP, 3).tolist()))
    image.paste(Image.fromarray(person(1).draw(side=640)).resize((4000, 4000)), (11_000, 9000))
    image.save(tmp_path / "a.png", compress_level=1)
    del image
    (result,), _, peak = run_with_memory_limit(
        "identify", tmp_path / "a.png", "--gallery", portraits
    )
    (face,) = result["faces"]
    assert face["identity"] == "p1" and 11_000 < face["box"][0] < 13_000 < sum(face["box"][::2])
    assert peak < 1900


def test_a_crowd_beyond_the_limit_is_rejected(tmp_path):
    face = person(0).draw(side=100)[5:95, 10:90]
    Image.fromarray(np.tile(face, (36, 38, 1))).save(tmp_path / "crowd.jpg")
    (result,), _, peak = run_with_memory_limit("inspect", tmp_path / "crowd.jpg", "--min-face", 40)
    assert "more than 1,000 faces" in result["error"] and peak < 800


def test_a_video_keeps_its_tracks_up_to_such_a_crowd(recognizer, gallery, tmp_path, monkeypatch):
    monkeypatch.setattr(finding, "MAX_FACES", 2)
    crowd = np.hstack([person(seed).draw() for seed in range(3)])
    alone = np.where(np.arange(960)[:, None] < 320, crowd, BACKDROP).astype(np.uint8)
    write_video(tmp_path / "a.mp4", (Frame(p, i, 1) for i, p in enumerate([alone, alone, crowd])))
    result = recognize_video(recognizer, tmp_path / "a.mp4", gallery)
    assert "more than 2 faces" in result.damage and result.tracks[0].identity == "p0"


def test_frames_beyond_the_limit_are_rejected(tmp_path, portraits):
    def set_aspect_ratio(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(200)

    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W15000 H15000 F25:1 C420\nFRAME\n" + bytes(999))
    encode_video(tmp_path / "b.mp4", [np.zeros((640, 640, 3), np.uint8)], prepare=set_aspect_ratio)
    videos = tmp_path / "a.y4m", tmp_path / "b.mp4"
    _, errors, peak = run_with_memory_limit("recognize", *videos, "--gallery", portraits)
    assert len(errors) == 2 and all("70 megapixels" in line for line in errors)
    assert peak < 800


@pytest.mark.parametrize("rows", [b"a,b\n" * 1_001_000, b"," * 31_000_000], ids=["long", "wide"])
def test_a_manifest_beyond_the_limit_is_rejected(tmp_path, rows):
    (tmp_path / "m.csv").write_bytes(b"path,identity\n" + rows)
    _, (error_line,), peak = run_with_memory_limit(
        "identify", "a.jpg", "--gallery", tmp_path / "m.csv"
    )
    assert "too large for a manifest" in error_line and peak < 600
