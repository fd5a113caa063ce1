"""Converting an image of any mode, depth and colour profile to the sRGB that a viewer shows."""

import io
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_BACKGROUND = "white"
_MAX_UNIT_FLOAT = 8
"""A floating-point image with no brighter value is on a scale of 0 to 1, and not of 0 to 255."""
_NEGLIGIBLE_LEVELS = 2

type Converter = Callable[[Image.Image], Image.Image]


def make_converter(image: Image.Image) -> Converter:
    """A function from any crop of `image` to 8-bit sRGB, with transparency over white."""
    if image.mode.startswith(("I", "F")):
        scale = _estimate_scale(image)
        return lambda crop: Image.fromarray(
            np.nan_to_num(np.asarray(crop, np.float32) * scale).clip(0, 255).astype(np.uint8)
        ).convert("RGB")
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    transform = _build_transform(image.info.get("icc_profile") or b"", mode)

    def convert_crop(crop: Image.Image) -> Image.Image:
        alpha = None
        if crop.has_transparency_data:
            crop = crop.convert("RGBA")
            alpha = crop.getchannel("A")
        if transform:
            crop = transform.apply(crop.convert(mode))
        elif crop.mode != "RGB":
            crop = crop.convert("RGB")
        if alpha:
            return Image.composite(crop, Image.new("RGB", crop.size, _BACKGROUND), alpha)
        return crop

    return convert_crop


def _estimate_scale(image: Image.Image) -> float:
    """The factor from deep grey to 0..255. No depth is stored: 12 bits often sit in 16."""
    size = min(image.width, 1024), min(image.height, 1024)
    values = np.nan_to_num(np.asarray(image.resize(size, Image.Resampling.NEAREST)), posinf=0)
    # A percentile, so that a few specular highlights do not darken the rest.
    white = float(np.percentile(values, 99.9) if image.mode == "F" else values.max())
    if image.mode == "F":
        return 255 / max(white, 1 if white <= _MAX_UNIT_FLOAT else 255)
    return 255 if white <= 1 else 1 / 2 ** max(0, int(white).bit_length() - 8)


@lru_cache(8)
def _build_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """`None` if the profile is sRGB already, or is absent or invalid, when a viewer ignores it."""
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None
    samples = Image.fromarray(np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8))
    samples = samples.convert(mode)
    change = np.asarray(transform.apply(samples), int) - np.asarray(samples.convert("RGB"))
    return transform if np.abs(change).max() > _NEGLIGIBLE_LEVELS else None
