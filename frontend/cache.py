"""A disk cache of each photo's landmarks, keyed by the hash of its content."""

import hashlib
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from jaxpose._io.files import LANDMARK_CACHE_PREFIX, write_privately
from jaxpose.data import CASCADE
from jaxpose.errors import FaceError
from jaxpose.frontend.finding import FrontEnd, find_subject
from jaxpose.frontend.landmarks.faces import Face, Landmarks, crop_face
from jaxpose.frontend.media.picture import Picture

LANDMARK_VERSION = 1
"""Increase it with any change to the landmarks that a front end finds in a photo."""
_LIBRARIES = ("ai-edge-litert", "opencv-contrib-python-headless", "pillow")


def find_cached_subject(
    picture: Picture, digest: bytes, directory: Path, front_end: FrontEnd
) -> Face:
    """`find_subject`, cached under `digest`. Failures are cached too, and pixels never are."""
    entry = (
        directory
        / (LANDMARK_CACHE_PREFIX + _fingerprint_front_ends())
        / f"{digest.hex()}-{front_end.name}"
    )
    # A missing or damaged entry is recomputed.
    with suppress(OSError, SafetensorError, KeyError):
        stored = load(entry.read_bytes())
        if "cause" in stored:
            raise FaceError(stored["cause"].tobytes().decode())
        landmarks = Landmarks(stored["mesh"], stored["presence"].item(), stored.get("hidden"))
        if face := crop_face(picture, landmarks):
            return face
    try:
        face = find_subject(picture, front_end)
    except FaceError as error:
        _write_entry(entry, cause=np.frombuffer(str(error).encode(), np.uint8))
        raise
    known = {name: part for name, part in face.landmarks._asdict().items() if part is not None}
    _write_entry(entry, **{name: np.ascontiguousarray(part) for name, part in known.items()})
    return face


def _write_entry(entry: Path, **arrays: np.ndarray) -> None:
    write_privately(entry, save(arrays))


@cache
def _fingerprint_front_ends() -> str:
    digest = hashlib.sha256(bytes([LANDMARK_VERSION]) + CASCADE.read_bytes())
    for name in _LIBRARIES:
        digest.update(repr([found.version for found in distributions(name=name)]).encode())
    return digest.hexdigest()[:16]
