"""Training the face model: one PCA over the shape and texture of whole heads in three views."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import safetensors.numpy
from jaxtyping import Float
from scipy.ndimage import gaussian_filter
from scipy.spatial import Delaunay

from jaxpose._io.files import write_atomically
from jaxpose.frontend.landmarks.mesh import LANDMARK_COUNT, measure_head, mirror_mesh
from jaxpose.frontend.landmarks.raster import rasterise_mesh
from jaxpose.frontend.media.photos import read_photo
from jaxpose.frontend.media.picture import Picture, Window

_SIDE = 256
_COMPONENTS = 56
_HEADS = 2.6
"""A drawing's side, in head heights."""
_EARS = [234, 454]


class Portrait(NamedTuple):
    path: Path
    mesh: Float[np.ndarray, "468 3"]


def train_face_model(people: Sequence[Sequence[Portrait]], path: Path, credit: str) -> None:
    """Fit and save the model. Each person has five portraits, from left profile to right."""
    # Each view is the mean of the person's two sides, so that a head can turn through frontal.
    sides = [(2, 2), (1, 3), (0, 4)]
    heads = [
        [
            [_crop_head(photos[left], True), _crop_head(photos[right], False)]
            for left, right in sides
        ]
        for photos in people
    ]
    both = np.array([[[shape for shape, _ in view] for view in head] for head in heads])
    mean = both.mean((0, 2))
    triangles = Delaunay(mean[0, :, :2]).simplices
    rasters = [rasterise_mesh(shape, triangles, _SIDE) for shape in mean]
    textures = np.array(
        [
            [
                np.mean(
                    [raster.sample(image, shape[:, :2]) for shape, image in view], 0, np.float32
                )
                for raster, view in zip(rasters, head, strict=True)
            ]
            for head in heads
        ]
    )
    shapes = both.mean(2)

    # PCA of the face's fine detail. On whole pictures, the components would describe hair.
    on_face = np.array([(triangles < LANDMARK_COUNT).all(1)[raster.nearest] for raster in rasters])
    logs = np.log(textures.mean(-1) + 8)
    detail = logs - gaussian_filter(logs, 6, axes=(2, 3))
    parts = [part - part.mean(0) for part in (shapes.reshape(len(people), -1), detail[:, on_face])]
    gram = sum(
        fraction * x @ x.T / (x**2).sum() for fraction, x in zip((0.2, 1), parts, strict=True)
    )
    mixes = np.linalg.eigh(gram)[1][:, ::-1][:, :_COMPONENTS].T / np.sqrt(len(people) - 1)
    shapes, textures = (
        np.concatenate([part.mean(0)[None], np.tensordot(mixes, part - part.mean(0), 1)])
        for part in (shapes, textures - 128)
    )
    scales = np.abs(textures).max((1, 2, 3, 4)) / 127
    sheet = (textures / scales.reshape(-1, 1, 1, 1, 1) + 128).round().astype(np.uint8)
    sheet = sheet.swapaxes(1, 2).reshape(-1, len(sides) * _SIDE, 3)
    arrays = {
        "shapes": shapes.astype(np.float32),
        "sheet": cv2.imencode(".jpg", sheet[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1],
        "scales": scales.astype(np.float32),
        "triangles": triangles.astype(np.int32),
    }
    with write_atomically(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(arrays, {"credit": credit}))


def _crop_head(
    portrait: Portrait, mirror: bool
) -> tuple[Float[np.ndarray, "vertices 3"], np.ndarray]:
    """The head's vertices in its unit square, and the picture of that square."""
    mesh = portrait.mesh
    head, axis = measure_head(mesh), mesh[_EARS].mean(0)
    side = _HEADS * head.height
    centre = np.array([axis[0], head.centre[1] - 0.06 * side])
    window = Window(centre, -side if mirror else side, side)
    shape = (mesh - (*centre, axis[2])) / side
    shape = (mirror_mesh(shape) if mirror else shape) + np.array([0.5, 0.5, 0])
    steps = np.linspace(0, 1, 7)
    edge = [(x, y, 1.0) for x in steps for y in steps if {x, y} & {0, 1}]
    return np.vstack([shape, edge]), Picture(read_photo(portrait.path)).crop(window, _SIDE)
