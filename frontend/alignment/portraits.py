"""A face crop with a wide margin, which any front end can process without the photo."""

import io
import json
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8

from jaxpose._io.stored_faces import StoredFace
from jaxpose.errors import FaceError
from jaxpose.frontend.landmarks.faces import Box, Face, Landmarks, crop_face
from jaxpose.frontend.landmarks.mesh import LANDMARK_COUNT
from jaxpose.frontend.media.photos import decode_photo, encode_png
from jaxpose.frontend.media.picture import Picture

GIVEN_PRESENCE = 100.0
"""The presence that is stored for landmarks that the user gave."""
_HEADS = 2.5
"""The crop's side, in head heights."""
_MAX_HEAD_PIXELS = 220
"""The picture is halved until the head is at most this tall."""


class Portrait(NamedTuple):
    pixels: UInt8[np.ndarray, "height width 3"]
    box: Box
    landmarks: Landmarks
    smooth: bool
    front_end: str
    """The front end that was in use when the landmarks were found or given."""

    @staticmethod
    def from_face(picture: Picture, face: Face, front_end: str) -> Portrait:
        halvings = max(
            math.ceil(math.log2(face.head.height / _MAX_HEAD_PIXELS)), picture.base_level
        )
        halvings = min(halvings, min(picture.width, picture.height).bit_length() - 1)
        scale, extent = 2**halvings, _HEADS * face.head.height / 2
        # Aligned to the pyramid's pixel grid, so that the restored chip is identical.
        left, top = np.maximum((face.window.centre - extent) // (2 * scale), 0).astype(int) * 2
        right, bottom = np.ceil((face.window.centre + extent) / scale).astype(int)
        pixels = picture.get_level(halvings)[top:bottom, left:right].copy()
        mesh = face.mesh / scale - (left, top, 0)
        x, y, width, height = (round(value / scale) for value in face.box)
        box = int(x - left), int(y - top), width, height
        return Portrait(pixels, box, face.landmarks._replace(mesh=mesh), face.smooth, front_end)

    @staticmethod
    def decode(stored: StoredFace) -> Portrait:
        fields = json.loads(stored.geometry)
        hidden = (
            np.isin(np.arange(LANDMARK_COUNT), fields["hidden"]) if "hidden" in fields else None
        )
        return Portrait(
            decode_photo(io.BytesIO(stored.crop)),
            tuple(fields["box"]),
            Landmarks(np.array(fields["mesh"]), fields["presence"], hidden),
            fields["smooth"],
            fields.get("frontend", "mediapipe"),
        )

    def encode(self, encode_pixels: Callable[[np.ndarray], bytes] = encode_png) -> StoredFace:
        mesh, presence, hidden = self.landmarks
        geometry = {
            "box": self.box,
            "mesh": mesh.round(4).tolist(),
            "presence": min(presence, GIVEN_PRESENCE),
            "smooth": self.smooth,
            "frontend": self.front_end,
        }
        if hidden is not None:
            geometry["hidden"] = np.flatnonzero(hidden).tolist()
        return StoredFace(json.dumps(geometry, separators=(",", ":")), encode_pixels(self.pixels))

    def restore_face(self) -> Face:
        face = crop_face(Picture(self.pixels), self.landmarks, self.smooth)
        if face is None:
            raise FaceError("the landmarks lie outside the portrait")
        return face
