"""Boxes, labels and meshes drawn over pictures."""

import unicodedata
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from anyascii import anyascii
from jaxtyping import Float, UInt8
from noto_cjk_sans_jp_regular import FONT_PATH

from jaxpose.frontend.landmarks.faces import Face
from jaxpose.frontend.media.picture import Picture

NAMED = (40, 200, 90)
UNKNOWN = (255, 170, 30)

_FONT_WEIGHT = 400
_CELL = 204
_SHEET_WIDTH = 6 * _CELL
_SHEET_HEIGHT = 3 * _CELL


def draw_box(
    pixels: UInt8[np.ndarray, "height width 3"],
    box: Sequence[int],
    label: str,
    colour: tuple[int, int, int],
) -> None:
    """Outline `box`, with its label above it and inside the picture."""
    left, top, width, height = box
    scale = max(0.45, len(pixels) / 1100)
    cv2.rectangle(pixels, (left, top), (left + width, top + height), colour, round(2.5 * scale))
    label, font_size = _make_drawable(label), round(32 * scale)
    _, _, length, _ = cv2.getTextSize((0, 0), label, (0, 0), _load_font(), font_size, _FONT_WEIGHT)
    line_height = round(1.5 * font_size)
    left, top = max(0, min(left, pixels.shape[1] - length - 6)), max(top, line_height)
    cv2.rectangle(pixels, (left, top - line_height), (left + length + 6, top), colour, -1)
    origin = left + 3, top - round(0.4 * font_size)
    cv2.putText(pixels, label, origin, (0, 0, 0), _load_font(), font_size, _FONT_WEIGHT)


@cache
def _load_font() -> cv2.FontFace:
    """Chinese, Japanese and Korean. OpenCV takes Arabic and Hebrew from its built-in font."""
    return cv2.FontFace(str(FONT_PATH))


@cache
def _make_drawable(label: str) -> str:
    """The label, with each word that the fonts cannot draw transliterated to ASCII."""
    words = unicodedata.normalize("NFC", label.encode(errors="replace").decode()).split(" ")
    return " ".join(word if all(map(_has_glyph, word)) else anyascii(word) for word in words)


def _has_glyph(character: str) -> bool:
    """OpenCV draws a missing glyph as a question mark."""
    drawn = np.zeros((2, 32, 32), np.uint8)
    for canvas, text in zip(drawn, (character, "?"), strict=True):
        cv2.putText(canvas, text, (4, 24), (255,), _load_font(), 20)
    return not np.array_equal(*drawn)


def draw_inspection_sheet(
    picture: Picture,
    faces: Sequence[Face],
    labels: Sequence[str],
    warps: Sequence[Float[np.ndarray, "side side"]],
) -> UInt8[np.ndarray, "height width 3"]:
    """The picture with its boxes, and beside it each face's mesh and warp."""
    scale = min(_SHEET_HEIGHT / picture.height, (_SHEET_WIDTH - 2 * _CELL) / picture.width)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    overview = cv2.resize(picture.pixels, size, interpolation=cv2.INTER_AREA)
    cells = []
    for number, (face, label, warp) in enumerate(zip(faces, labels, warps, strict=True), 1):
        draw_box(overview, [round(value * scale) for value in face.box], str(number), NAMED)
        close = picture.crop(face.window, _CELL)
        in_view = face.mesh if face.hidden is None else face.mesh[~face.hidden]
        for x, y in face.window.map_from_picture(in_view[:, :2]) * _CELL:
            cv2.circle(close, (int(x), int(y)), 0, NAMED)
        draw_box(close, (0, 0, 0, 0), f"{number}: {label}", NAMED)
        grey = cv2.resize(warp * 255, (_CELL, _CELL), interpolation=cv2.INTER_NEAREST)
        cells.append(np.hstack([close, np.dstack([grey.astype(np.uint8)] * 3)]))

    # Faces fill the column beside the overview, then whole rows under it.
    beside = -(-size[1] // _CELL)
    positions = [(row, 2) for row in range(beside)]
    positions += [(beside + index // 3, index % 3) for index in range(len(cells) - beside)]
    sheet = np.full(((positions[-1][0] + 1) * _CELL, _SHEET_WIDTH, 3), 255, np.uint8)
    sheet[: size[1], : size[0]] = overview
    for cell, (row, column) in zip(cells, positions, strict=False):
        sheet[row * _CELL : (row + 1) * _CELL, 2 * column * _CELL : 2 * (column + 1) * _CELL] = cell
    return sheet
