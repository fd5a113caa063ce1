"""The average head of the face model, at any yaw."""

from functools import cache

import numpy as np
import safetensors.numpy
from jaxtyping import Float

from jaxpose.data import SYNTHETIC_FACES
from jaxpose.frontend.landmarks.mesh import LANDMARK_COUNT, mirror_mesh
from jaxpose.frontend.media.picture import make_rotation

VIEW_YAWS = (0.0, 42.0, 80.0)
"""The angles of the three views that the model holds."""


def make_mean_head(yaw: float) -> Float[np.ndarray, "468 3"]:
    """The mesh of the average person, turned by up to 80° either way."""
    mesh = blend_views(_load_mean_shapes(), yaw)[1][:LANDMARK_COUNT].astype(float)
    return mirror_mesh(mesh) if yaw < 0 else mesh


@cache
def _load_mean_shapes() -> Float[np.ndarray, "views vertices 3"]:
    return safetensors.numpy.load_file(SYNTHETIC_FACES)["shapes"][0]


def blend_views(
    shapes: Float[np.ndarray, "views vertices 3"], yaw: float
) -> tuple[list[float], Float[np.ndarray, "vertices 3"]]:
    """Each view's weight in a head that is turned right by `abs(yaw)`, and the blended shape."""
    angle = min(abs(yaw), VIEW_YAWS[-1])
    fractions = [float(np.interp(angle, VIEW_YAWS, row)) for row in np.eye(len(VIEW_YAWS))]
    turned = [
        _rotate_shape(shape, angle - own) for shape, own in zip(shapes, VIEW_YAWS, strict=True)
    ]
    return fractions, np.tensordot(fractions, turned, 1)


def _rotate_shape(
    shape: Float[np.ndarray, "vertices 3"], degrees: float
) -> Float[np.ndarray, "vertices 3"]:
    turned = shape.copy()
    plan = shape[:LANDMARK_COUNT, ::2] - (0.5, 0)
    turned[:LANDMARK_COUNT, ::2] = plan @ make_rotation(np.radians(degrees)).T + (0.5, 0)
    return turned
