"""Reading and writing still images."""

import bz2
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO

import cv2
import numpy as np
import pillow_heif
from jaxtyping import UInt8
from PIL import Image, PngImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from jaxpose._io.files import describe_error, write_atomically
from jaxpose.errors import MediaError
from jaxpose.frontend.media.colours import make_converter
from jaxpose.frontend.media.limits import (
    FULL_SIZE_PIXELS,
    MAX_PHOTO_PIXELS,
    check_size,
    make_size_error,
)
from jaxpose.frontend.media.picture import Picture

pillow_heif.register_heif_opener()
# Pillow refuses twice the size that it warns of. Its own limit is below a phone's 200 megapixels.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(
    Image.MAX_IMAGE_PIXELS, MAX_PHOTO_PIXELS // 2
)
# An editor's history can make one XMP block as large as Pillow allows all of a file's text to be.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")

RAW_SUFFIXES = frozenset(
    (".arw", ".cr2", ".cr3", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw")
)
_RAW_MESSAGE = "camera RAW is not supported; export the photo as JPEG or TIFF"
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "PPM", "BMP", "GIF", "HEIF", "AVIF", "JPEG2000")
_JPEG_END_MARKER = b"\xff\xd9"
_STRIP_PIXELS = 1 << 20
_HALVED_MIN_FACE = 64
"""A face of this size or more loses nothing that matters when its photo is halved."""
_FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}
"""OpenCV's code for each EXIF orientation. From 5 up, the image is transposed first."""


@cache
def get_photo_suffixes() -> frozenset[str]:
    """The lower-case file endings of the formats that `read_photo` reads."""
    return frozenset(end for end, name in Image.registered_extensions().items() if name in _FORMATS)


def read_photo(path: str | Path) -> UInt8[np.ndarray, "height width 3"]:
    """The photo as a viewer shows it: upright, in 8-bit sRGB. It may be a `.bz2`, like FERET's."""
    return read_picture(path, min_face=1).pixels


def read_picture(path: str | Path, min_face: float | None = None) -> Picture:
    """Like `read_photo`, but a huge photo is held at half size if `min_face` allows that."""
    path = Path(path)
    with _translate_errors(), path.open("rb") as file:
        if path.suffix.lower() in RAW_SUFFIXES:
            raise MediaError(_RAW_MESSAGE)
        content: IO[bytes] = file
        if path.suffix.lower() == ".bz2":
            # In memory, since Pillow would take the packed file's size for the photo's.
            with bz2.open(file) as unpacked:
                content = io.BytesIO(unpacked.read(3 * MAX_PHOTO_PIXELS))
        return _decode_picture(content, may_halve=(min_face or np.inf) >= _HALVED_MIN_FACE)


def decode_photo(content: IO[bytes]) -> UInt8[np.ndarray, "height width 3"]:
    with _translate_errors():
        return _decode_picture(content, may_halve=False).pixels


def is_animated(path: Path) -> bool:
    """Whether it is a GIF of several pictures."""
    with suppress(MediaError), _translate_errors():
        if path.suffix.lower() == ".gif" and path.is_file():
            with Image.open(path) as image:
                return getattr(image, "is_animated", False)
    return False


def read_software_tag(path: Path) -> object:
    with _translate_errors(), Image.open(path, formats=_FORMATS) as image:
        return image.getexif().get(Tag.Software)


def encode_png(pixels: UInt8[np.ndarray, "height width 3"]) -> bytes:
    return _encode_image(pixels, "PNG", compress_level=3)


def encode_jpeg(pixels: UInt8[np.ndarray, "height width 3"], quality: int = 95) -> bytes:
    return _encode_image(pixels, "JPEG", quality=quality)


def _encode_image(pixels: UInt8[np.ndarray, "height width 3"], kind: str, **options: int) -> bytes:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, kind, **options)
    return content.getvalue()


def write_photo(
    path: str | Path, pixels: UInt8[np.ndarray, "height width 3"], software: str | None = None
) -> None:
    """Save in the format that the file's ending names, with `software` as an EXIF tag."""
    if Path(path).suffix.lower() not in get_photo_suffixes():
        raise MediaError(f"{path}: end the name in .png or .jpg")
    tags = Image.Exif()
    tags[Tag.Software] = software
    with write_atomically(path) as temporary:
        try:
            Image.fromarray(pixels).save(
                temporary, quality=95, exif=tags.tobytes() if software else b""
            )
        except (ValueError, RuntimeError) as error:
            raise MediaError(f"cannot write {path}: {describe_error(error)}") from error


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except MediaError:
        raise
    except UnidentifiedImageError as error:
        raise MediaError(
            "not a photo, or an empty or damaged one, or a rare form such as floating-point colour"
        ) from error
    except Image.DecompressionBombError as error:
        raise make_size_error(MAX_PHOTO_PIXELS) from error
    except Exception as error:  # Pillow's parsers can raise any type on a malformed file.
        raise MediaError(describe_error(error) or type(error).__name__) from error


def _decode_picture(content: IO[bytes], may_halve: bool) -> Picture:
    with Image.open(content, formats=_FORMATS) as image:
        check_size(*image.size, MAX_PHOTO_PIXELS)
        if image.format == "TIFF" and _is_preview(image.getexif()):
            raise MediaError(f"the first image is only a preview: {_RAW_MESSAGE}")
        try:
            return _convert_image(image, may_halve)
        except OSError as error:
            if image.format not in ("JPEG", "MPO") or error.errno or not content.seekable():
                raise
            content.seek(0)
            if picture := _decode_unterminated_jpeg(content.read(), may_halve):
                return picture
            raise


def _is_preview(tags: Image.Exif) -> bool:
    return Tag.DNGVersion in tags or tags.get(Tag.NewSubfileType) == 1


def _decode_unterminated_jpeg(content: bytes, may_halve: bool) -> Picture | None:
    """`None` if more than the end marker is missing: the pixels then depend on what is appended."""
    if content.endswith(bytes(16)):  # An interrupted copy leaves zeros.
        return None
    first, second = (
        Image.open(io.BytesIO(content + filler * 64 + _JPEG_END_MARKER))
        for filler in (b"\x00", b"\xa5")
    )
    picture, other = _convert_image(first, may_halve), _convert_image(second, may_halve)
    # At a restart marker libjpeg skips what is appended, and leaves the rest mid-grey.
    corner = first.getpixel((first.width - 1, first.height - 1))
    is_unfilled = corner in (128, (128, 128, 128))
    return picture if np.array_equal(picture.pixels, other.pixels) and not is_unfilled else None


def _convert_image(image: Image.Image, may_halve: bool) -> Picture:
    halvings = int(may_halve and image.width * image.height > FULL_SIZE_PIXELS)
    is_reduced = halvings and image.draft(None, (image.width // 2, image.height // 2))
    factor = 1 if is_reduced else 2**halvings
    image.load()
    convert, orientation = make_converter(image), _get_orientation(image)
    height, width = image.height // factor, image.width // factor
    pixels: np.ndarray = np.empty((height, width, 3), np.uint8)
    strip_rows = max(_STRIP_PIXELS // width, 1)
    # In strips, so that no conversion makes another copy of the whole image.
    for top in range(0, height, strip_rows):
        bottom = min(top + strip_rows, height)
        strip = convert(image.crop((0, factor * top, factor * width, factor * bottom)))
        pixels[top:bottom] = np.asarray(strip.reduce(factor) if factor > 1 else strip)
    if 5 <= orientation <= 8:
        pixels = cv2.transpose(pixels)
    if orientation in _FLIP_CODES:
        cv2.flip(pixels, _FLIP_CODES[orientation], pixels)
    return Picture(pixels, halvings)


def _get_orientation(image: Image.Image) -> int:
    """Like a viewer, ignore EXIF that cannot be parsed."""
    with suppress(Exception):
        return int(image.getexif().get(Tag.Orientation, 1))
    return 1
