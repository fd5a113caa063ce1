"""Colour crops that are aligned to a face network's landmark template."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from jaxpose.frontend.alignment.aligner import Views
from jaxpose.frontend.landmarks.given import SCHEMES
from jaxpose.frontend.landmarks.mesh import fit_similarity
from jaxpose.frontend.runtime.embedders import Crops


class CropTemplate(NamedTuple):
    """Where a network expects a face to lie in its square input."""

    side: int
    landmarks: np.ndarray
    """For each template point, the mesh landmarks whose mean corresponds to it."""
    positions: Float[np.ndarray, "points 2"]
    """In pixels, where the first pixel's centre is 0."""
    mirror_average: bool = False
    """Whether the feature mirrors each crop itself, and so needs one view of a frontal face."""
    profile_crop: bool = False
    """Whether a turned face is widened and moved toward its ear, as suits dlib's network."""


ARCFACE_TEMPLATE = CropTemplate(
    112,
    SCHEMES[5],
    np.array([[38.29, 51.70], [73.53, 51.50], [56.03, 71.74], [41.55, 92.37], [70.73, 92.20]]),
)
"""The eyes, the tip of the nose and the corners of the mouth, as ArcFace and SFace place them."""
DLIB_TEMPLATE = CropTemplate(
    150,
    np.array([[33], [133], [362], [263], [2], [61], [291]]),
    np.array([[34, 46], [58, 47], [89, 47], [113, 46], [74, 84], [52, 104], [95, 104]], float),
)
"""Where dlib's own crops put the corners of the eyes, the base of the nose and the mouth."""
_PROFILE_STRETCH, _PROFILE_SHIFT = np.array([0.0925, -0.05]), np.array([-8 / 150, 0])
"""Added to the scale along x and y, and to the position in crop sides. Chosen on CFP's fit part."""
_PROFILE_YAWS = 30, 55
"""The mesh's yaw readings between which that adjustment fades in."""


def make_aligned_crops(views: Views, template: CropTemplate) -> Crops:
    """Crop each view under the least-squares similarity transform to `template`."""
    crops = np.empty((len(views.face), template.side, template.side, 3), np.uint8)
    for crop, face, mirror, mesh in zip(
        crops, views.source, views.mirrored, views.mesh, strict=True
    ):
        scale, shift = fit_similarity(mesh[template.landmarks].mean(1) - 0.5, template.positions)
        matrix = np.array(
            [[scale.real, -scale.imag, shift.real], [scale.imag, scale.real, shift.imag]]
        )
        if template.profile_crop:
            fraction = np.interp(abs(face.head.yaw), _PROFILE_YAWS, (0, 1))
            matrix *= 1 + fraction * _PROFILE_STRETCH[:, None]
            matrix[:, 2] += fraction * template.side * (_PROFILE_SHIFT - _PROFILE_STRETCH / 2)
        chip = cv2.flip(face.chip, 1) if mirror else face.chip
        cv2.warpAffine(chip, matrix, crop.shape[:2], crop, borderMode=cv2.BORDER_REPLICATE)
    return crops
