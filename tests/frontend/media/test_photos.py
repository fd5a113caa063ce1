import bz2
import re
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from jaxpose.errors import MediaError
from jaxpose.frontend.finding import FRONT_ENDS, find_subject
from jaxpose.frontend.media import photos
from jaxpose.frontend.media.photos import read_photo
from jaxpose.frontend.synthetic import person

PIXELS = person(0).draw(20)[:, 40:]
STORED = {
    1: PIXELS,
    2: PIXELS[:, ::-1],
    3: PIXELS[::-1, ::-1],
    4: PIXELS[::-1],
    5: PIXELS.swapaxes(0, 1),
    6: np.rot90(PIXELS),
    7: PIXELS[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90(PIXELS, -1),
}
"""What a file with each EXIF orientation holds."""


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.webp", "a.heic"])
def test_every_exif_orientation_is_applied(tmp_path, name):
    for orientation, pixels in STORED.items():
        tags = Image.Exif()
        tags[0x0112] = orientation
        Image.fromarray(pixels).save(tmp_path / name, exif=tags.tobytes(), quality=98)
        assert np.abs(read_photo(tmp_path / name).astype(int) - PIXELS).mean() < 2, orientation


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.png", "RGBA"), ("a.png", "P"), ("a.JPG", "CMYK"), ("a.webp", "RGB"), ("a.heic", "RGB")],
)
def test_colour_formats_give_the_same_picture(tmp_path, name, mode):
    Image.fromarray(PIXELS).convert(mode).save(tmp_path / name)
    assert np.abs(read_photo(tmp_path / name).mean(0) - PIXELS.mean(0)).mean() < 3


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
@pytest.mark.parametrize("scale", [16, 257])
def test_deep_grey_is_scaled_and_not_clipped(tmp_path, name, scale):
    Image.fromarray(PIXELS[..., 1].astype(np.uint16) * scale).save(tmp_path / name)
    assert (read_photo(tmp_path / name) == PIXELS[..., 1:2]).all()


@pytest.mark.parametrize("ending", ["jpg", "png", "webp", "tif", "ppm", "heic"])
def test_half_a_file_is_never_read_as_a_photo(tmp_path, ending):
    Image.fromarray(PIXELS).save(path := tmp_path / f"a.{ending}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(MediaError):
        read_photo(path)


@pytest.mark.parametrize(
    ("length", "cause"), [(0, "empty"), (3000, "truncated"), (None, "no such")]
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, length, cause):
    Image.fromarray(PIXELS).save(tmp_path / "whole.jpg")
    if length is not None:
        (tmp_path / "bad.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:length])
    with pytest.raises(MediaError, match=cause):
        read_photo(tmp_path / "bad.jpg")


@pytest.mark.parametrize("name", ["a.tif", "a.ppm"])
def test_a_photo_in_bz2_is_read_unless_cut_short(tmp_path, name):
    pixels = np.tile(np.arange(240, dtype=np.uint8).reshape(80, 3), (90, 1, 1))
    Image.fromarray(pixels).save(tmp_path / name)
    content, packed = bz2.compress((tmp_path / name).read_bytes()), tmp_path / f"{name}.bz2"
    packed.write_bytes(content)
    np.testing.assert_array_equal(read_photo(packed), pixels)
    packed.write_bytes(content[:-20])
    with pytest.raises(MediaError, match="ended before"):
        read_photo(packed)


def measure_error(path, expected=PIXELS):
    return np.abs(read_photo(path).astype(int) - expected).mean()


def make_exif(*entries):
    """From (tag, type, count, four value bytes), with no check of the types."""
    table = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + table + bytes(4)


@pytest.mark.parametrize(
    "exif",
    [
        make_exif((0x0112, 3, 1, b"\6"), (0x011A, 2, 4, b"abc")),
        make_exif((0x0112, 4, 1, b"\6"), (0x8769, 2, 4, b"abc")),
        make_exif((0x0112, 2, 2, b"6")),
    ],
    ids=["resolution as text", "pointer as text", "orientation as text"],
)
def test_exif_with_a_mistyped_entry_still_turns_the_photo(tmp_path, exif):
    Image.fromarray(STORED[6]).save(tmp_path / "a.jpg", exif=exif, quality=98)
    assert measure_error(tmp_path / "a.jpg") < 2


def test_a_png_with_a_large_xmp_block_is_read(tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", '<x tiff:Orientation="6"/>' + " " * 5_000_000, zip=True)
    Image.fromarray(STORED[6]).save(tmp_path / "a.png", pnginfo=text)
    assert measure_error(tmp_path / "a.png") == 0


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_more(tmp_path, options):
    Image.fromarray(PIXELS).save(path := tmp_path / "a.jpg", quality=95, **options)
    content, expected = path.read_bytes(), read_photo(path)
    path.write_bytes(content[:-2])
    assert measure_error(path, expected) == 0
    lengths = np.linspace(len(content) // 5, len(content) - 100, 12).astype(int).tolist()
    for length in [*lengths, *(match.start() for match in re.finditer(b"\xff\xd3", content))]:
        for tail in (b"", bytes(len(content) - length)):
            path.write_bytes(content[:length] + tail)
            with pytest.raises(MediaError, match="truncated"):
                read_photo(path)


@pytest.mark.parametrize("white", [1, 1.02, 1.5, 255, 65535])
def test_a_float_tiff_is_scaled_to_its_white(tmp_path, white):
    grey = np.clip(PIXELS[..., 1] * 2.0, 0, 255)
    values = (grey / 255 * white).astype(np.float32)
    values[0, :3] = np.nan, np.inf, 50 * white
    Image.fromarray(values).save(tmp_path / "a.tif")
    assert measure_error(tmp_path / "a.tif", grey[..., None]) < 1.5


@pytest.mark.parametrize(
    ("name", "mode"), [("a.png", "RGBA"), ("a.webp", "RGBA"), ("a.tif", "RGBA"), ("a.png", "LA")]
)
def test_pixels_under_transparency_are_not_read(tmp_path, name, mode):
    image = Image.fromarray(np.hstack([PIXELS, PIXELS])).convert(mode)
    image.putalpha(
        Image.fromarray(np.hstack([np.full(PIXELS.shape[:2], a, "u1") for a in (0, 255)]))
    )
    image.save(tmp_path / name, lossless=True, exact=True)
    hidden, visible = np.hsplit(read_photo(tmp_path / name), 2)
    assert (hidden == 255).all() and (
        visible == np.hsplit(np.asarray(image.convert("RGB")), 2)[1]
    ).all()


def test_an_icc_profile_is_applied_and_an_invalid_one_ignored(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    for profile, pixels in [(swapped, PIXELS[..., ::-1]), (srgb, PIXELS), (b"invalid", PIXELS)]:
        Image.fromarray(pixels).save(tmp_path / "a.png", icc_profile=profile)
        assert measure_error(tmp_path / "a.png") < 1


@pytest.mark.parametrize(
    ("name", "tags"), [("a.DNG", {}), ("a.tif", {50706: b"\1\4\0\0"}), ("a.tif", {254: 1})]
)
def test_a_raw_file_is_rejected_and_not_read_as_its_thumbnail(tmp_path, name, tags):
    Image.fromarray(PIXELS).save(tmp_path / name, "TIFF", tiffinfo=tags)
    with pytest.raises(MediaError, match="RAW is not supported"):
        read_photo(tmp_path / name)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.gif", "a.heic"])
def test_random_damage_raises_only_media_errors(tmp_path, name):
    tags, random, failure_count = Image.Exif(), np.random.default_rng(0), 0
    tags[0x0112] = 6
    Image.fromarray(PIXELS[:48, :48]).save(path := tmp_path / name, exif=tags.tobytes())
    content = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(60):
        damaged = content.copy()
        damaged[random.integers(0, min(len(content), 300), 3)] = random.integers(0, 256, 3)
        path.write_bytes(damaged)
        try:
            read_photo(path)
        except MediaError as error:
            failure_count += 1
            assert "\n" not in str(error)
    assert failure_count


@pytest.mark.parametrize("front_end", ["mediapipe", "cascade"])
@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_halved_photo_keeps_its_coordinates(tmp_path, monkeypatch, name, front_end):
    monkeypatch.setattr(photos, "FULL_SIZE_PIXELS", 1000)
    Image.fromarray(person(0).draw(side=601)).save(tmp_path / name)
    full, halved = (photos.read_picture(tmp_path / name, min_face) for min_face in (20, None))
    assert (len(full.pixels), len(halved.pixels) // 2) == (601, 150)
    boxes = [find_subject(picture, FRONT_ENDS[front_end]).box for picture in (full, halved)]
    np.testing.assert_allclose(*boxes, atol=12)
