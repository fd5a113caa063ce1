"""Input size limits, which are above what cameras produce and which bound memory use."""

from jaxpose.errors import MediaError

MAX_PHOTO_PIXELS = 260_000_000
FULL_SIZE_PIXELS = 65_000_000
"""A larger photo is searched at half its size."""
MAX_FRAME_PIXELS = 70_000_000
MAX_SIDE = 32_000
"""OpenCV's limit for warps."""
MAX_FACES = 1000
"""In one photo or frame."""


def check_size(width: int, height: int, pixels: int) -> None:
    if width * height > pixels or max(width, height) > MAX_SIDE:
        raise make_size_error(pixels)


def make_size_error(pixels: int) -> MediaError:
    return MediaError(
        f"too large: the limits are {pixels // 10**6} megapixels and {MAX_SIDE:,} a side"
    )
