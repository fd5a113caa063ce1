"""Sampling a person from the face model, and drawing them."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
import safetensors.numpy
from jaxtyping import Float, Int, UInt8

from jaxpose.data import SYNTHETIC_FACES
from jaxpose.frontend.landmarks.mean_head import VIEW_YAWS, blend_views
from jaxpose.frontend.landmarks.mesh import LANDMARK_COUNT
from jaxpose.frontend.landmarks.raster import compute_areas, rasterise_mesh

BACKDROP = (218, 220, 220)
"""The colour that a drawing fades to at its top and sides."""

_DISTINCTNESS = 1.25


@dataclass(frozen=True)
class Person:
    """A head in three views. Beyond the landmarks, its vertices line the edge of the drawing."""

    shapes: Float[np.ndarray, "views vertices 3"]
    """In the unit square, with depth measured from the axis that the head turns about."""
    textures: Float[np.ndarray, "views side side 3"]
    texture_points: Float[np.ndarray, "views vertices 2"]
    triangles: Int[np.ndarray, "triangles 3"]

    def draw(self, yaw: float = 0.0, side: int = 320) -> UInt8[np.ndarray, "side side 3"]:
        """Head and shoulders, turned by up to 80° either way. The face fills about 40% of it."""
        fractions, shape = blend_views(self.shapes, yaw)
        views = np.flatnonzero(fractions)
        canvas = max(side, self.textures.shape[1])
        raster = rasterise_mesh(shape, self.triangles, canvas)
        shown = np.abs(compute_areas(shape, self.triangles)) + 1e-9
        image, total = np.zeros((canvas, canvas, 3), np.float32), np.float32(0)
        off_face = (self.triangles.max(1) >= LANDMARK_COUNT)[raster.nearest]
        for view in views:
            # Each view is weighted by its nearness in yaw and by each triangle's visible area in
            # it. Back-facing triangles and the surroundings behind its face get almost no weight.
            points, texture = self.texture_points[view], self.textures[view]
            seen = np.clip(compute_areas(points, self.triangles) / shown, 0.01, 1).astype(
                np.float32
            )
            colour, covered = np.split(
                raster.sample(_append_face_mask(texture, points), points), [3], -1
            )
            weight = seen[raster.nearest] * (1 - 0.99 * off_face * covered[..., 0])
            weight = cv2.blur(weight * np.float32(fractions[view] ** 2), (7, 7))[..., None]
            image += weight * colour
            total = total + weight
        image /= total
        # Pixels brighter than the backdrop would show as a halo.
        np.minimum(image, np.array(BACKDROP, np.float32), out=image, where=off_face[..., None])
        inward = np.clip(np.linspace(0, 12, canvas, dtype=np.float32), 0, 1)
        opacity = np.outer(inward, inward * inward[::-1])[..., None]
        image = np.clip(opacity * image + (1 - opacity) * np.array(BACKDROP, np.float32), 0, 255)
        drawing = cv2.resize(image.astype(np.uint8), (side, side), interpolation=cv2.INTER_AREA)
        return cv2.flip(drawing, 1) if yaw < 0 else drawing


def person(seed: int) -> Person:
    """The synthetic person that `seed` determines."""
    model = _load_model()
    code = np.random.default_rng(seed).standard_normal(len(model["shapes"]) - 1)
    # Everyone lies equally far from the mean, and a little farther than real people do.
    weights = np.concatenate([[1], _DISTINCTNESS * code / code.std()]).astype(np.float32)
    shapes, textures = (np.tensordot(weights, model[part], 1) for part in ("shapes", "textures"))
    return Person(shapes, textures, model["shapes"][0, ..., :2], model["triangles"])


def paste_drawing(frame: np.ndarray, drawing: np.ndarray, left: int, top: int) -> None:
    """Copy `drawing` into `frame`, clipped to its bounds."""
    visible = drawing[max(-top, 0) :, max(-left, 0) :]
    region = frame[max(top, 0) :, max(left, 0) :][: visible.shape[0], : visible.shape[1]]
    region[:] = visible[: region.shape[0], : region.shape[1]]


def _append_face_mask(
    texture: Float[np.ndarray, "side side 3"], points: Float[np.ndarray, "vertices 2"]
) -> Float[np.ndarray, "side side 4"]:
    mask = np.zeros(texture.shape[:2], np.float32)
    outline = cv2.convexHull((points[:LANDMARK_COUNT] * len(mask)).astype(np.int32))
    return np.dstack([texture, cv2.fillConvexPoly(mask, outline, (1,))])


@cache
def _load_model() -> dict[str, np.ndarray]:
    """The mean head and its components. The textures are stored as one JPEG, about mid-grey."""
    model = safetensors.numpy.load_file(SYNTHETIC_FACES)
    sheet = np.asarray(cv2.imdecode(model["sheet"], cv2.IMREAD_COLOR_RGB), np.float32)
    side = sheet.shape[1] // len(VIEW_YAWS)
    textures = sheet.reshape(-1, side, len(VIEW_YAWS), side, 3).swapaxes(1, 2) - 128
    textures = np.ascontiguousarray(textures * model["scales"].reshape(-1, 1, 1, 1, 1))
    textures[0] += 128
    return model | {"textures": textures}
