"""FERET, grey and colour, as NIST distributes it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxpose.poses import POSES

_ENDING = r"\.(?:tiff?|ppm|pgm|jpe?g|png)(?:\.bz2)?"
_GREY = re.compile(
    r"(?P<stem>(?P<identity>\d{5})(?P<view>[a-z]{2})\d{3}(?P<flag>[a-z]?)_(?P<session>\d{6}))"
    + _ENDING
)
_COLOUR = re.compile(
    r"(?P<stem>(?P<identity>\d{5})_(?P<session>\d{6})_(?P<view>[a-z]{2})(?P<flag>(?:_[a-z])?))"
    + _ENDING
)
_EYE = re.compile(r"^(left|right)_eye_coord(?:inate)?s=\s*(\d+)\s+(\d+)", re.MULTILINE)

_SCALES = {"images": 1.0, "smaller": 0.5, "thumbnails": 0.25}
"""Colour FERET holds each photo in three sizes, and its positions are those of the largest."""
_B_SERIES = {"ba": 0, "bj": 0, "bk": 0, "bb": 60, "bc": 40, "bd": 25, "be": 15}
_B_SERIES |= {"bf": -15, "bg": -25, "bh": -40, "bi": -60}
_GROUPS = {"fa": (0, 0), "fb": (0, 0), "ql": (-22.5, 0), "qr": (22.5, 0)}
_GROUPS |= {"hl": (-67.5, 1), "hr": (67.5, 1), "pl": (-90, 2), "pr": (90, 2)}
"""The yaw, and the pose group of Wibowo et al., section 3.1, which is not the bin of that yaw."""


def read_rows(files: Sequence[Path]) -> Iterator[dict[str, str]]:
    """Each photo once, at its largest size: colour before grey, then by flag and date."""
    truths = {file.stem.lower(): file for file in files if file.suffix.lower() in (".gnd", ".txt")}
    photos = [
        (match, file)
        for file in files
        if (match := _COLOUR.fullmatch(file.name.lower()) or _GREY.fullmatch(file.name.lower()))
    ]
    photos.sort(key=lambda photo: (photo[0].re is _GREY, -_get_scale(photo[1])))
    photos.sort(key=lambda p: (p[0]["identity"], p[0].re is _GREY, p[0]["flag"], p[0]["session"]))
    seen = set()
    for match, file in photos:
        if match["stem"] not in seen:
            seen.add(match["stem"])
            row = {name: match[name] for name in ("identity", "view", "session")}
            row |= {"path": str(file), "edition": "grey" if match.re is _GREY else "colour"}
            yield (
                row
                | _get_angle(match["view"])
                | _read_eyes(truths.get(match["stem"]), _get_scale(file))
            )


def _get_scale(photo: Path) -> float:
    return _SCALES.get(photo.parent.parent.name.lower(), 1.0)


def _get_angle(view: str) -> dict[str, str]:
    if view in _GROUPS:
        yaw, pose = _GROUPS[view]
        return {"yaw": str(yaw), "pose": POSES[pose]}
    return {"yaw": str(_B_SERIES[view])} if view in _B_SERIES else {}


def _read_eyes(truth: Path | None, scale: float) -> dict[str, str]:
    found = _EYE.findall(truth.read_text("latin-1")) if truth else []
    eyes = sorted((int(x), int(y)) for _, x, y in found)
    if len(set(eyes)) != 2 or (0, 0) in eyes:
        return {}
    return {"eyes": " ".join(str((value + 0.5) * scale) for eye in eyes for value in eye)}
