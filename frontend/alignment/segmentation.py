"""A face against mid-grey, by iterative graph cuts (Wibowo et al., section 3.3)."""

from weakref import WeakKeyDictionary

import cv2
import numpy as np
from jaxtyping import Bool, UInt8

from jaxpose.frontend.landmarks.faces import CHIP_SIDE, Face

MID_GREY = 128

_ITERATIONS = 3
_BANDS = (-12, 0, 12)
"""Signed distances from the mesh's outline, in pixels, that separate the GrabCut labels."""
_SEEDS = np.array([cv2.GC_FGD, cv2.GC_PR_FGD, cv2.GC_PR_BGD, cv2.GC_BGD], np.uint8)
_MASK_CACHE: WeakKeyDictionary[Face, Bool[np.ndarray, "side side"]] = WeakKeyDictionary()


def segment_face(face: Face) -> UInt8[np.ndarray, "side side 3"]:
    """The face's chip, with the background set to mid-grey."""
    if face not in _MASK_CACHE:
        _MASK_CACHE[face] = _find_foreground(face)
    return np.where(_MASK_CACHE[face][..., None], face.chip, np.uint8(MID_GREY))


def _find_foreground(face: Face) -> Bool[np.ndarray, "side side"]:
    hull = cv2.convexHull(face.chip_points.round().astype(np.int32))
    inside = cv2.fillConvexPoly(np.zeros((CHIP_SIDE, CHIP_SIDE), np.uint8), hull, (1,))
    outward, inward = (cv2.distanceTransform(x, cv2.DIST_L2, 3) for x in (1 - inside, inside))
    labels = _SEEDS[np.digitize(outward - inward, _BANDS)]
    if inside.all() or not inside.any():
        return inside.astype(bool)
    # GrabCut initialises with k-means, which uses this thread's random generator.
    cv2.setRNGSeed(0)
    models = np.zeros((1, 65)), np.zeros((1, 65))
    cv2.grabCut(face.chip, labels, (0, 0, 0, 0), *models, _ITERATIONS, cv2.GC_INIT_WITH_MASK)
    return np.isin(labels, (cv2.GC_FGD, cv2.GC_PR_FGD))
