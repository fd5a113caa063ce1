"""Quality measures of a face: its pose, sharpness, exposure and occlusion."""

import math

import cv2
import numpy as np
from jaxtyping import Float

from jaxpose.frontend.landmarks.faces import CHIP_SIDE, Face
from jaxpose.frontend.landmarks.mesh import CHIN, FOREHEAD, MIRROR

BACKGROUND_NAMES = "background_brightness", "background_redness", "background_blueness"
"""The measures that are alike in two photos from one camera and room."""
MEASURE_NAMES = (
    *BACKGROUND_NAMES,
    "yaw",
    "pitch",
    "log_size",
    "sharpness",
    "log_contrast",
    "presence",
    "quality",
    "log_brightness",
    "log_saturation",
    "eye_brightness",
    "eye_texture",
    "mouth_texture",
    "lower_face_brightness",
    "lower_face_colour",
)

_MAX_SIZE = CHIP_SIDE
"""A larger face gives its chip no more detail."""
_MAX_PRESENCE = 25.0
_BORDER = 10
"""The background is sampled in this many columns at each side of the chip."""
_REGIONS = (
    [9, 151, 108, 107],  # The forehead,
    [159, 145, 230, 228, 222],  # an eye,
    [0, 17, 61, 2],  # the mouth,
    [205, 207, 216, 200],  # and the lower cheek and chin.
)
"""Landmarks on the side of a frontal face that is on the image's left."""


def measure_face(face: Face) -> Float[np.ndarray, " measures"]:
    """The values of `MEASURE_NAMES`. A face and its mirror image give the same."""
    down = face.mesh[CHIN].mean(0) - face.mesh[FOREHEAD].mean(0)
    sharpness, contrast = face.texture
    colours, textures = _sample_regions(face)
    forehead, eyes, _, lower_face = np.log(colours.mean(1))
    red, green, blue = np.log(_estimate_background(face) + 16)
    chromaticity = colours / colours.mean(1, keepdims=True)
    return np.array(
        [
            green,
            red - green,
            blue - green,
            abs(face.head.yaw),
            math.degrees(math.asin(down[2] / face.head.height)),
            math.log(min(face.size, _MAX_SIZE)),
            sharpness,
            math.log(contrast + 0.1),
            min(face.presence, _MAX_PRESENCE),
            face.quality,
            max(forehead, lower_face),
            math.log(chromaticity.std(1).mean() + 0.02),
            eyes - (forehead + lower_face) / 2,
            textures[1],
            textures[2],
            lower_face - forehead,
            math.dist(chromaticity[0], chromaticity[3]),
        ],
        np.float32,
    )


def _estimate_background(face: Face) -> Float[np.ndarray, " 3"]:
    """The colour of the smoothest tenth of the chip's sides, which is seldom hair or clothing."""
    grey = cv2.cvtColor(face.chip, cv2.COLOR_RGB2GRAY).astype(np.float32)
    curvature = np.abs(cv2.Laplacian(cv2.GaussianBlur(grey, (0, 0), 1), -1))
    roughness = cv2.GaussianBlur(curvature, (0, 0), 3) / (cv2.GaussianBlur(grey, (0, 0), 3) + 16)
    sides = np.r_[:_BORDER, -_BORDER:0]
    smooth = roughness[:, sides] <= np.quantile(roughness[:, sides], 0.1)
    return np.median(face.chip[:, sides][smooth], axis=0)


def _sample_regions(
    face: Face,
) -> tuple[Float[np.ndarray, "regions 3"], Float[np.ndarray, " regions"]]:
    """Each region's mean colour, and the log of its local contrast over that of the whole face."""
    colours = cv2.GaussianBlur(face.chip, (0, 0), 2).astype(np.float32) + 8
    grey = cv2.cvtColor(face.chip, cv2.COLOR_RGB2GRAY).astype(np.float32)
    detail = cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 3)
    energy = cv2.GaussianBlur(np.abs(detail), (0, 0), 2) + 0.2
    x, y = np.clip(face.chip_points, 0, CHIP_SIDE - 1).astype(int).T
    # The side that turns away fades out as the yaw grows.
    left_weight = float(np.clip(0.5 + face.head.yaw / 80, 0, 1))
    samples = np.column_stack([colours[y, x], energy[y, x]])
    samples = left_weight * samples + (1 - left_weight) * samples[MIRROR]
    means = np.array([samples[region].mean(0) for region in _REGIONS])
    return means[:, :3], np.log(means[:, 3] / samples[:, 3].mean())
