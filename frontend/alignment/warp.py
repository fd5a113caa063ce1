"""Warps of a face into a small window: onto a reference mesh, or by its eyes alone."""

import math
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from scipy.sparse import csr_array
from scipy.spatial import ConvexHull, Delaunay

from jaxpose.frontend.landmarks.mesh import EYE_CORNERS, MIDDLE, convert_to_complex, fit_similarity
from jaxpose.frontend.media.picture import make_cell_centres

_EYES = np.array([[15.5 / 64, 14.5 / 56], [48.5 / 64, 14.5 / 56]])
"""As fractions of the window: in 56 × 64 pixels, columns 15 and 48 of row 14."""


@dataclass(frozen=True)
class Warp:
    """The precomputed part of a warp, which depends only on the reference mesh."""

    kind: Literal["piecewise", "similarity"]
    landmarks: Int[np.ndarray, " used"]
    growth: Float[np.ndarray, " used"]
    """Each landmark's outward displacement from the face's centre. It is 0 without a margin."""
    reference: Float[np.ndarray, "used 2"]
    barycentric: csr_array
    """Each output pixel as a blend of the three corners of its triangle: pixels × used."""
    grid: Float[np.ndarray, "pixels 2"]
    """Each output pixel's position in the coordinates of `reference`."""
    mask: Bool[np.ndarray, "rows columns"]
    """The pixels that lie on the face."""

    def __call__(
        self, grey: UInt8[np.ndarray, "height width"], mesh: Float[np.ndarray, "468 2"]
    ) -> Float[np.ndarray, "rows columns"]:
        """Sample `grey`, whose face has that mesh, as intensities in 0..1; 0 off the face."""
        points = _expand_outline(mesh, self.landmarks, self.growth)
        if self.kind == "piecewise":
            sources = self.barycentric @ points
        else:
            sources = _apply_similarity(self.reference, points, self.grid)
        return _sample_pixels(grey, sources, np.ptp(points[:, 1]) / len(self.mask), self.mask)


@dataclass(frozen=True)
class EyeWindow:
    """Alignment by fixed eye positions, which magnifies turned faces (Sanderson and Bengio)."""

    mask: Bool[np.ndarray, "rows columns"]

    def __call__(
        self, grey: UInt8[np.ndarray, "height width"], mesh: Float[np.ndarray, "468 2"]
    ) -> Float[np.ndarray, "rows columns"]:
        size = self.mask.shape[::-1]
        eyes, positions = mesh[EYE_CORNERS].mean(1), _EYES * size
        sources = _apply_similarity(positions, eyes, make_cell_centres(*self.mask.shape) * size)
        return _sample_pixels(grey, sources, math.dist(*eyes) / math.dist(*positions), self.mask)


def make_warp(
    kind: Literal["piecewise", "similarity"],
    reference: Float[np.ndarray, "468 2"],
    used: Bool[np.ndarray, " 468"],
    shape: tuple[int, int],
    margin: float = 0.0,
) -> Warp:
    """Triangulate the `used` landmarks of `reference`, and lay a pixel grid over them.

    `margin` adds a copy of the outline that is larger by that fraction, to include the hairline,
    ear and jaw.
    """
    inner = np.flatnonzero(used)
    outline = np.intersect1d(ConvexHull(reference).vertices, inner) if margin else inner[:0]
    landmarks = np.concatenate([inner, outline])
    growth = np.repeat([0, margin], [len(inner), len(outline)])
    points = _expand_outline(reference, landmarks, growth)
    low, extent = points.min(0), np.ptp(points, axis=0)
    unit = make_cell_centres(*shape)
    triangulation = Delaunay((points - low) / extent)
    triangle = triangulation.find_simplex(unit)
    transform = triangulation.transform[triangle]
    weights = np.einsum("nij,nj->ni", transform[:, :2], unit - transform[:, 2])
    weights = np.where(triangle[:, None] >= 0, np.column_stack([weights, 1 - weights.sum(1)]), 0)
    barycentric = csr_array(
        (weights.ravel(), triangulation.simplices[triangle].ravel(), np.arange(len(unit) + 1) * 3),
        shape=(len(unit), len(points)),
    )
    mask = (triangle >= 0).reshape(shape)
    return Warp(kind, landmarks, growth, points, barycentric, low + unit * extent, mask)


def _expand_outline(
    mesh: Float[np.ndarray, "468 2"],
    landmarks: Int[np.ndarray, " used"],
    growth: Float[np.ndarray, " used"],
) -> Float[np.ndarray, "used 2"]:
    points = mesh[landmarks]
    return points + growth[:, None] * (points - mesh[MIDDLE].mean(0))


def _sample_pixels(
    grey: UInt8[np.ndarray, "height width"],
    sources: Float[np.ndarray, "pixels 2"],
    spacing: float,
    mask: Bool[np.ndarray, "rows columns"],
) -> Float[np.ndarray, "rows columns"]:
    # Blur by half the distance between samples, so that fine detail does not alias.
    blurred = cv2.GaussianBlur(grey, (0, 0), max(0.5 * spacing, 0.3))
    x, y = (sources.T - 0.5).astype(np.float32, order="C").reshape(2, *mask.shape)
    warped = cv2.remap(blurred, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return warped * mask * np.float32(1 / 255)


def _apply_similarity(
    source: Float[np.ndarray, "n 2"],
    target: Float[np.ndarray, "n 2"],
    points: Float[np.ndarray, "m 2"],
) -> Float[np.ndarray, "m 2"]:
    """`points` under the least-squares similarity that takes `source` to `target`."""
    factor, shift = fit_similarity(source, target)
    moved = convert_to_complex(points) * factor + shift
    return np.column_stack([moved.real, moved.imag])
