"""Photometric augmentation of training faces: background, lighting and camera."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8
from scipy.spatial import Delaunay

from jaxpose._numerics.threads import map_parallel
from jaxpose.frontend.landmarks.faces import CHIP_SIDE, Face

type Augmentation = Literal["background", "light", "camera"]
type Colours = Float[np.ndarray, "side side 3"]

_CHIP = (CHIP_SIDE, CHIP_SIDE)
_MIN_RESOLUTION = 0.28
"""As a fraction of the chip's resolution. It gives a face of about 30 pixels."""


def augment_faces(
    faces: Sequence[Face],
    frontal: Float[np.ndarray, "468 2"],
    changes: Sequence[Augmentation],
    random: np.random.Generator,
) -> list[Face]:
    """Augment each face's pixels and keep its mesh. `frontal` defines the triangulation."""
    triangles = Delaunay(frontal).simplices

    def augment_face(job: tuple[Face, np.random.Generator]) -> Face:
        face, random = job
        colours = face.chip * np.float32(1 / 255)
        if "background" in changes and random.random() < 0.7:
            colours = _replace_background(colours, face, random)
        if "light" in changes:
            colours *= compute_shading(face, triangles, random)[..., None]
        if "camera" in changes:
            return replace(face, chip=simulate_camera(colours, random))
        return replace(face, chip=convert_to_bytes(colours))

    return list(map_parallel(augment_face, list(zip(faces, random.spawn(len(faces)), strict=True))))


def _replace_background(colours: Colours, face: Face, random: np.random.Generator) -> Colours:
    """The background is the area outside the mesh with the colour of the chip's front edge."""
    outside = np.ones(_CHIP, np.float32)
    cv2.fillConvexPoly(outside, cv2.convexHull(face.chip_points.astype(np.int32)), 0)
    wall = np.median(colours[:, -3:] if face.head.yaw > 0 else colours[:, :3], axis=(0, 1))
    likeness = np.exp(-np.square((colours - wall) / 0.14).sum(2))
    fraction = cv2.GaussianBlur(outside * likeness, (0, 0), 0.7)[..., None]
    blotches = random.uniform() + random.normal(0, 0.15, (6, 6, 1)) + random.normal(0, 0.05, 3)
    return colours + fraction * (
        cv2.resize(blotches.clip(0, 1).astype(np.float32), _CHIP) - colours
    )


def compute_shading(
    face: Face, triangles: Int[np.ndarray, "triangles 3"], random: np.random.Generator
) -> Float[np.ndarray, "side side"]:
    """Lambertian shading of the mesh, under ambient light and one mostly overhead source."""
    points = np.column_stack([face.chip_points, face.mesh[:, 2] * CHIP_SIDE / face.window.height])
    first, second, third = points[triangles.T]
    normals = np.zeros_like(points)
    np.add.at(normals, triangles, np.cross(third - first, second - first)[:, None])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-9
    lamp = np.array([random.normal(), random.normal(-1.2, 1.3), -1])
    strength = random.uniform(0.2, 0.9)
    light = 1 - strength + strength * np.maximum(normals @ lamp / np.linalg.norm(lamp), 0)
    facing = np.clip(-normals[:, 2], 0.003, 1)
    light /= np.quantile(light[facing >= np.median(facing)], 0.8)
    # Splat the landmarks' values onto a half-size image, with hidden ones weighted down.
    x, y = np.clip(points[:, :2].T / 2, 0, CHIP_SIDE // 2 - 1).astype(int)
    sums = np.zeros((CHIP_SIDE // 2, CHIP_SIDE // 2, 2), np.float32)
    np.add.at(sums, (y, x), np.column_stack([facing * light, facing]))
    near, far = (cv2.GaussianBlur(sums, (0, 0), deviation) for deviation in (1.1, 3))
    smooth = near + 0.3 * far + 1e-4
    return cv2.resize(smooth[..., 0] / smooth[..., 1], _CHIP)


def simulate_camera(
    colours: Colours, random: np.random.Generator, coarsest: float = _MIN_RESOLUTION
) -> UInt8[np.ndarray, "side side 3"]:
    """Apply a random resolution, exposure, colour balance, noise and JPEG quality."""
    full = len(colours)
    side = int(full * coarsest ** random.uniform())
    blurred = cv2.GaussianBlur(colours, (0, 0), random.uniform(0.1, 0.6) * full / side)
    small = cv2.resize(blurred, (side, side), interpolation=cv2.INTER_AREA)
    gains = random.uniform(0.6, 1.2) * random.lognormal(0, 0.1, 3)
    if random.random() < 0.5:
        small = np.einsum("yxc,c->yx", small, random.dirichlet([3, 5, 1.5]))[..., None]
    exposed = np.clip(small * gains, 0, 1) ** random.lognormal(0, 0.25)
    noisy = convert_to_bytes(exposed + random.normal(0, random.uniform(0, 0.016), (side, side, 1)))
    saved = cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(40, 96))])[1]
    return cv2.resize(np.asarray(cv2.imdecode(saved, cv2.IMREAD_COLOR)), (full, full))


def convert_to_bytes(colours: Colours) -> UInt8[np.ndarray, "side side 3"]:
    return (colours.clip(0, 1) * 255).round().astype(np.uint8)
