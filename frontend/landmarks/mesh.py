"""The 468-point face mesh: its symmetry, and the head pose that it implies."""

import math
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float

LANDMARK_COUNT = 468

MIRROR = np.loadtxt(files(__package__).joinpath("mirror.txt").read_text().splitlines(), int).ravel()
"""Each landmark's counterpart on the other side of the face."""

FOREHEAD = [10, 151, 9, 8]
CHIN = [152, 175, 199, 200]
MIDDLE = [234, 454, 10, 152, 6, 1]
"""Landmarks around the middle of the face: by the ears, forehead, chin and nose."""
EYE_CORNERS = [[33, 133], [362, 263]]
"""Of the eye on the image's left, then of the other."""
LEFT_SIDE = [33, 133, 61, 234, 93, 132, 58, 172, 127, 162, 21, 54, 50, 205, 70, 116]
"""Landmarks spread over the side of a frontal face that is on the image's left."""


class Head(NamedTuple):
    """Where a mesh is, and how it is turned."""

    centre: Float[np.ndarray, " 2"]
    height: float
    """From forehead to chin, in pixels."""
    roll: float
    """Radians, clockwise."""
    yaw: float
    """Degrees, uncalibrated: a full profile reads about 70."""


def measure_head(mesh: Float[np.ndarray, "468 3"]) -> Head:
    """The pose of a mesh whose third coordinate grows away from the camera."""
    across = (mesh[MIRROR[LEFT_SIDE]] - mesh[LEFT_SIDE]).sum(0)
    # Unlike the line between the eyes, this one keeps its length in profile.
    down = mesh[CHIN].mean(0) - mesh[FOREHEAD].mean(0)
    return Head(
        centre=mesh[:, :2].mean(0),
        height=float(np.linalg.norm(down)),
        roll=math.atan2(-down[0], down[1]),
        yaw=math.degrees(math.atan2(across[2], math.hypot(across[0], across[1]))),
    )


def mirror_mesh(mesh: Float[np.ndarray, "*faces 468 axes"]) -> Float[np.ndarray, "*faces 468 axes"]:
    """The mesh of the mirror image about x = 0, with its left and right landmarks swapped."""
    swapped = mesh[..., MIRROR, :]
    swapped[..., 0] *= -1
    return swapped


def convert_to_complex(
    points: Float[np.ndarray, "*points axes"],
) -> Complex[np.ndarray, " *points"]:
    """x + iy, on which a similarity transform is a multiplication and an addition."""
    return points[..., 0] + 1j * points[..., 1]


def fit_similarity(
    source: Float[np.ndarray, "points axes"], target: Float[np.ndarray, "points 2"]
) -> tuple[complex, complex]:
    """The complex factor and shift that take `source` to `target` in least squares."""
    before, after = convert_to_complex(source), convert_to_complex(target)
    centred = before - before.mean()
    factor = complex(np.vdot(centred, after) / np.vdot(centred, centred))
    return factor, after.mean() - factor * before.mean()
