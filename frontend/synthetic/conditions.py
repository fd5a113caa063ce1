"""Simulated conditions that make strangers look alike: a mask, sunglasses, infrared, one camera.

The decision model is fitted on pairs of strangers who share one, and learns to discount it.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import cv2
import numpy as np
from jaxtyping import Float
from scipy.spatial import Delaunay

from jaxpose.frontend.alignment.augmentation import (
    Colours,
    compute_shading,
    convert_to_bytes,
    simulate_camera,
)
from jaxpose.frontend.finding import FrontEnd
from jaxpose.frontend.landmarks.faces import CHIP_HEADS, CHIP_SIDE, Face, Landmarks, crop_face
from jaxpose.frontend.landmarks.mesh import EYE_CORNERS, MIRROR
from jaxpose.frontend.media.picture import Picture

type Condition = Literal["mask", "sunglasses", "infrared", "camera"]
type Opacity = Float[np.ndarray, "side side"]

_HEAD_HEIGHT = CHIP_SIDE / CHIP_HEADS
_NOSE_BRIDGE = [6, 197, 195, 5]
_JAW = [116, 93, 132, 58, 172, 136, 150, 176, 152, 4]


def simulate_condition(
    face: Face, condition: Condition, style_seed: int, front_end: FrontEnd
) -> Face:
    """The face in that condition. Equal seeds give the same mask, sunglasses or camera."""
    random = np.random.default_rng(style_seed)
    colours = _SIMULATORS[condition](face.chip * np.float32(1 / 255), face, random)
    copy = replace(face, chip=convert_to_bytes(colours))
    # A covering misleads the landmarks too, and in the same way for everybody who wears it.
    covered = condition in ("mask", "sunglasses") and math.isfinite(face.presence)
    return _refit_landmarks(copy, front_end) if covered else copy


def _refit_landmarks(face: Face, front_end: FrontEnd) -> Face:
    """The face as the front end fits it in its own chip, or as it was if that fails."""
    picture, depth = Picture(face.chip), face.mesh[:, 2] * CHIP_SIDE / face.window.height
    start = crop_face(picture, Landmarks(np.column_stack([face.chip_points, depth]), face.presence))
    fitted = start and front_end.follow(picture, [start])[0]
    side = max(round(face.window.height), 1)
    return fitted.rescale_to((side, side)) if fitted else face


def _draw_mask(colours: Colours, face: Face, random: np.random.Generator) -> Colours:
    outline = face.chip_points[np.r_[random.choice(_NOSE_BRIDGE), _JAW, MIRROR[_JAW]]]
    opacity = np.zeros(colours.shape[:2], np.float32)
    cv2.fillConvexPoly(opacity, cv2.convexHull(outline.round().astype(np.int32)), (1,))
    cloth = random.uniform(0.05, 0.95) + random.normal(0, 0.12, 3) * random.integers(2)
    pleats = np.sin(np.arange(CHIP_SIDE) * random.uniform(0.4, 0.9))[:, None, None]
    return _blend_colour(colours, opacity, cloth * (1 + random.uniform(0, 0.08) * pleats))


def _draw_sunglasses(colours: Colours, face: Face, random: np.random.Generator) -> Colours:
    eyes = face.chip_points[EYE_CORNERS].mean(1) + np.array([0, 0.015 * _HEAD_HEIGHT])
    width, height = random.uniform([0.3, 0.18], [0.42, 0.3]) * _HEAD_HEIGHT
    width *= math.cos(math.radians(face.head.yaw))
    opacity = np.zeros(colours.shape[:2], np.float32)
    for eye in eyes.tolist():
        cv2.ellipse(opacity, (eye, (width, height), 0), (1,), cv2.FILLED)
    cv2.polylines(opacity, [(eyes - (0, height / 4)).astype(np.int32)], False, (1,), 2)
    tint = random.uniform(0.02, 0.2) + random.normal(0, 0.02, 3)
    return _blend_colour(colours, opacity * min(random.uniform(0.8, 1.2), 1), tint)


def _render_infrared(colours: Colours, face: Face, random: np.random.Generator) -> Colours:
    """A night camera: grey and noisy, with pale skin under a lamp beside the lens."""
    grey = (colours @ random.dirichlet([8, 1.5, 0.5])) ** random.uniform(0.45, 0.9)
    radius = np.hypot(*np.ogrid[-1 : 1 : CHIP_SIDE * 1j, -1 : 1 : CHIP_SIDE * 1j])
    grey *= random.uniform(0.8, 1.25) * (1 - random.uniform(0, 0.35) * radius**2)
    grey = cv2.GaussianBlur(grey, (0, 0), random.uniform(0.5, 2.5))
    # Two photos share a camera's noise level, but not its noise.
    noise = np.random.default_rng(int(face.chip.sum())).normal(size=grey.shape)
    return np.dstack([grey + random.uniform(0, 0.04) * noise] * 3)


def _render_camera(colours: Colours, face: Face, random: np.random.Generator) -> Colours:
    """One session: the same wall, lamp, lens and exposure."""
    wall = np.ones(colours.shape[:2], np.float32)
    head = ((CHIP_SIDE / 2, 0.42 * CHIP_SIDE), (0.72 * CHIP_SIDE, 1.05 * CHIP_SIDE), 0)
    cv2.ellipse(wall, head, (0,), cv2.FILLED)
    cv2.fillConvexPoly(wall, cv2.convexHull(face.chip_points.astype(np.int32)), (0,))
    colours = _blend_colour(colours, wall, random.uniform(0.1, 0.95) + random.normal(0, 0.05, 3))
    shading = compute_shading(face, Delaunay(face.chip_points).simplices, random)
    return simulate_camera(np.float32(colours * shading[..., None]), random) / 255


def _blend_colour(
    colours: Colours, opacity: Opacity, paint: Float[np.ndarray, "*pixels 3"]
) -> Colours:
    return colours + cv2.GaussianBlur(opacity, (0, 0), 0.7)[..., None] * (paint - colours)


_SIMULATORS: dict[Condition, Callable[[Colours, Face, np.random.Generator], Colours]] = {
    "mask": _draw_mask,
    "sunglasses": _draw_sunglasses,
    "infrared": _render_infrared,
    "camera": _render_camera,
}
