"""Faces from landmarks that the user gives, with no network."""

import math

import numpy as np
from jaxtyping import Float

from jaxpose.errors import DataError, FaceError
from jaxpose.frontend.landmarks.faces import Face, Landmarks, crop_face
from jaxpose.frontend.landmarks.mean_head import make_mean_head
from jaxpose.frontend.landmarks.mesh import (
    EYE_CORNERS,
    LANDMARK_COUNT,
    convert_to_complex,
    fit_similarity,
    measure_head,
)
from jaxpose.frontend.media.picture import Picture

_IBUG = (
    *(162, 234, 93, 58, 172, 136, 149, 148, 152, 377, 378, 365, 397, 288, 323, 454, 389),  # jaw
    *(70, 63, 105, 66, 107, 336, 296, 334, 293, 300),  # brows
    *(168, 197, 5, 4, 98, 97, 2, 326, 327),  # nose
    *(33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380),  # eyes
    *(61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181),  # outer lips
    *(78, 82, 13, 312, 308, 317, 14, 87),  # inner lips
)
SCHEMES = {
    2: np.array(EYE_CORNERS),
    5: np.array([*EYE_CORNERS, [4, 4], [61, 61], [291, 291]]),
    68: np.array(_IBUG)[:, None],
    LANDMARK_COUNT: np.arange(LANDMARK_COUNT)[:, None],
}
"""For each number of given points, the mesh landmarks whose mean corresponds to each point."""

_YAWS = range(-80, 81, 5)
_MIN_SPAN_PIXELS = 4.0


def parse_points(values: Float[np.ndarray, "..."]) -> Float[np.ndarray, "points axes"]:
    """Reshape `values` to one row per point. They must match `SCHEMES`, or be a 3D mesh."""
    axes = 3 if values.size == 3 * LANDMARK_COUNT else 2
    if values.size / axes not in SCHEMES or values.shape[1:] not in ((), (axes,)):
        raise DataError(
            "landmarks must be x and y of 2, 5, 68 or 468 points, or x, y and z of 468; "
            f"got {' × '.join(map(str, values.shape))} numbers"
        )
    if not np.isfinite(values).all():
        raise DataError("landmarks must be finite numbers")
    return values.reshape(-1, axes).astype(float)


def make_given_face(
    picture: Picture, points: Float[np.ndarray, "points axes"], yaw: float | None = None
) -> Face:
    """Complete `points` to a mesh with the mean head, at `yaw` or at the best-fitting yaw."""
    if np.ptp(points[:, :2], axis=0).max() < _MIN_SPAN_PIXELS:
        raise FaceError("the landmarks span less than 4 pixels; give them in pixels")
    whole = points.shape[1] == 3
    mesh = points if whole else _complete_mesh(points, yaw)
    if abs(measure_head(mesh).roll) > math.pi * 3 / 4 and len(points) == 2:
        raise FaceError("the first eye must be the one on the image's left")
    face = crop_face(picture, Landmarks(mesh, math.inf), smooth=not whole)
    if face is None:
        raise FaceError("the landmarks lie outside the photo")
    return face


def _complete_mesh(
    points: Float[np.ndarray, "points 2"], yaw: float | None
) -> Float[np.ndarray, "468 3"]:
    from scipy.interpolate import RBFInterpolator  # Slow to import, and seldom needed.

    scheme = SCHEMES[len(points)]
    # Two points fit every yaw equally well.
    yaws = _YAWS if yaw is None and len(points) > 2 else [yaw or 0.0]
    meshes = [_align_head(make_mean_head(angle), scheme, points) for angle in yaws]
    mesh = min(meshes, key=lambda mesh: np.square(mesh[scheme].mean(1)[:, :2] - points).sum())
    if len(points) > 2:
        # In three dimensions, where the two sides of a turned face do not overlap.
        anchors = mesh[scheme].mean(1)
        mesh[:, :2] += RBFInterpolator(anchors, points - anchors[:, :2], kernel="linear")(mesh)
        mesh[scheme, :2] += (points - mesh[scheme].mean(1)[:, :2])[:, None]
    return mesh


def _align_head(
    head: Float[np.ndarray, "468 3"], scheme: np.ndarray, points: Float[np.ndarray, "points 2"]
) -> Float[np.ndarray, "468 3"]:
    """`head` under the least-squares similarity transform to `points`."""
    factor, shift = fit_similarity(head[scheme].mean(1), points)
    moved = convert_to_complex(head) * factor + shift
    return np.column_stack([moved.real, moved.imag, head[:, 2] * abs(factor)])
