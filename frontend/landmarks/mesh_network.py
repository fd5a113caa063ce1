"""MediaPipe's mesh network, with crops that extend its range to full profile.

The network was trained on few profiles. It fits them if the crop is centred on the front of the
face and stretched horizontally, which makes a profile resemble a three-quarter view.
"""

import math

import cv2
import numpy as np

from jaxpose._numerics.threads import map_parallel
from jaxpose.frontend.detection.scanning import Detection
from jaxpose.frontend.landmarks.faces import Landmarks
from jaxpose.frontend.landmarks.mesh import Head, mirror_mesh
from jaxpose.frontend.media.picture import Picture, Window, make_rotation
from jaxpose.frontend.runtime.litert import MESH


def make_detection_window(face: Detection) -> Window:
    """The first crop of a face, from its detection alone."""
    profile = _compute_ramp(abs(face.turn), 0.3, 0.7)
    shift = np.array([math.copysign(0.2 * profile, face.turn), -0.03]) * face.size
    height = (1.5 + 0.17 * profile) * face.size
    centre = face.centre + make_rotation(face.roll) @ shift
    return Window(centre, (1 - 0.25 * profile) * height, height, face.roll)


def make_head_window(head: Head) -> Window:
    """The crop of a face whose mesh is roughly known."""
    profile = _compute_ramp(abs(head.yaw), 30, 65)
    # Landmarks crowd at the front of a turned face, so their centroid lies ahead of its middle.
    back = -math.sin(math.radians(head.yaw)) * (0.18 - 0.08 * profile)
    height = (1.8 + 0.2 * profile) * head.height
    centre = head.centre + make_rotation(head.roll) @ np.array([back, -0.02]) * head.height
    return Window(centre, (1 - 0.35 * profile) * height, height, head.roll)


def fit_mesh(picture: Picture, window: Window) -> Landmarks:
    """The mean of the meshes of a crop and of its mirror image, which cancels the side bias."""
    crop = picture.crop(window, MESH.side)
    (direct, direct_presence), (flipped, flipped_presence) = map_parallel(
        MESH, [crop, cv2.flip(crop, 1)]
    )
    flipped = mirror_mesh(flipped.reshape(-1, 3)) + np.array([MESH.side, 0, 0])
    unit = (direct.reshape(-1, 3) + flipped) / (2 * MESH.side)
    depth = (unit[:, 2] - unit[:, 2].mean()) * window.height
    presence = (direct_presence.item() + flipped_presence.item()) / 2
    return Landmarks(np.column_stack([window.map_to_picture(unit[:, :2]), depth]), presence)


def _compute_ramp(value: float, start: float, end: float) -> float:
    return min(max((value - start) / (end - start), 0.0), 1.0)
