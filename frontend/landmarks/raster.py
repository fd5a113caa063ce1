"""Drawing a triangle mesh that may fold over itself."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int

_SUBPIXEL_BITS = 4


class Raster(NamedTuple):
    """For each pixel, the nearest triangle that covers it."""

    triangles: Int[np.ndarray, "triangles 3"]
    nearest: Int[np.ndarray, "side side"]
    inverse: Float[np.ndarray, "triangles 3 3"]
    """From `[x, y, 1]` to barycentric weights."""

    def interpolate(
        self, values: Float[np.ndarray, "vertices channels"]
    ) -> list[Float[np.ndarray, "side side"]]:
        """A picture of each channel."""
        side = len(self.nearest)
        affine = (self.inverse @ values[self.triangles]).astype(np.float32)
        y, x = (np.indices((side, side), np.float32) + 0.5) / side
        return [
            per_x[self.nearest] * x + per_y[self.nearest] * y + offset[self.nearest]
            for per_x, per_y, offset in affine.T
        ]

    def sample(self, image: np.ndarray, points: Float[np.ndarray, "vertices 2"]) -> np.ndarray:
        """Paint with a square `image`, in whose unit square the vertices lie at `points`."""
        x, y = self.interpolate(points * len(image) - 0.5)
        return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def rasterise_mesh(
    vertices: Float[np.ndarray, "vertices 3"], triangles: Int[np.ndarray, "triangles 3"], side: int
) -> Raster:
    """Paint the triangles from back to front, over the unit square at `side` pixels."""
    corners = vertices[triangles]
    outlines = np.round((corners[..., :2] * side - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
    nearest = np.zeros((side, side), np.int32)
    # A sliver's pixels lie mostly outside it, where its affine map is ill-conditioned.
    drawn = np.abs(compute_areas(vertices, triangles)) * side**2 > 0.5
    for index in np.argsort(-corners[..., 2].sum(1)):
        if drawn[index]:
            cv2.fillConvexPoly(nearest, outlines[index], (int(index),), shift=_SUBPIXEL_BITS)
    corners[..., 2] = 1
    corners[~drawn] = np.eye(3)
    return Raster(triangles, nearest, np.linalg.inv(corners))


def compute_areas(
    vertices: Float[np.ndarray, "vertices axes"], triangles: Int[np.ndarray, "triangles 3"]
) -> Float[np.ndarray, " triangles"]:
    """Signed areas in the image plane: negative where a triangle is seen from behind."""
    corners = vertices[triangles, :2]
    return np.linalg.det(corners[:, 1:] - corners[:, :1]) / 2
