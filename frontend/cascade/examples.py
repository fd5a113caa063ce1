"""The regressor's training examples: rotated, reshaped and augmented labelled faces."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from scipy.spatial import ConvexHull, Delaunay
from scipy.spatial.transform import Rotation

from jaxpose._numerics.threads import map_parallel
from jaxpose.frontend.alignment.augmentation import simulate_camera
from jaxpose.frontend.alignment.shapes import align_procrustes, find_visible_landmarks
from jaxpose.frontend.cascade.augmentation import (
    Layer,
    Mesh,
    add_accessories,
    make_clutter,
    make_gain_noise,
    relight_head,
)
from jaxpose.frontend.cascade.regression import CANVAS, CANVAS_HEADS
from jaxpose.frontend.landmarks.faces import Face
from jaxpose.frontend.landmarks.mean_head import make_mean_head
from jaxpose.frontend.landmarks.mesh import MIRROR, measure_head, mirror_mesh
from jaxpose.frontend.landmarks.raster import rasterise_mesh
from jaxpose.frontend.media.photos import read_photo
from jaxpose.frontend.media.picture import Picture, Window
from jaxpose.progress import Progress, ignore_progress

_SIDE = 144
_YAW_CHANGE_RANGES = {0: (-28, 28), 42: (-12, 26), 70: (-14, 8)}
"""By approximate yaw, the range of added rotation that still renders realistically."""
_BORDER = np.array(
    [(x, y, 0.4) for x in (-1, 0.5, 2) for y in (-1, 0.5, 2) if x != 0.5 or y != 0.5]
)
_COPIES_PER_ROTATION = 2


class Example(NamedTuple):
    canvas: UInt8[np.ndarray, "side side"]
    mesh: Mesh | None
    """None where there is no face."""


class _HeadSurface(NamedTuple):
    """A surface over the landmarks in view, the skull and the border."""

    vertices: Float[np.ndarray, "vertices 3"]
    triangles: Int[np.ndarray, "triangles 3"]


class LabelledFace(NamedTuple):
    photo: Path
    face: Face
    yaw: float


def make_examples(
    photos: Sequence[LabelledFace],
    turns: int = 12,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> list[list[Example]]:
    """For each photo, two examples per rotation, or none if its mesh is badly fitted."""
    good = select_good_fits(
        [photo.face for photo in photos], np.array([photo.yaw for photo in photos])
    )

    def make_photo_examples(index: int) -> list[Example]:
        (path, face, _), random = photos[index], np.random.default_rng([seed, index])
        return (
            list(_generate_examples(Picture(read_photo(path)), face, turns, random))
            if good[index]
            else []
        )

    examples = []
    for made in map_parallel(make_photo_examples, range(len(photos))):
        examples.append(made)
        progress("Making examples", len(examples), len(photos))
    return examples


def select_good_fits(
    faces: Sequence[Face], yaws: Float[np.ndarray, " faces"]
) -> Bool[np.ndarray, " faces"]:
    """Whether each mesh is confident, has the labelled direction, and is no outlier for its yaw."""
    readings = np.array([face.head.yaw for face in faces])
    good = np.array([face.presence > 0 for face in faces]) & (readings * yaws >= 0)
    meshes = np.stack(
        [mirror_mesh(face.mesh) if face.head.yaw < 0 else face.mesh for face in faces]
    )
    for angle in np.unique(np.abs(yaws)):
        aligned = align_procrustes(meshes[np.abs(yaws) == angle])
        distances = np.linalg.norm(aligned - np.median(aligned, 0), axis=2).mean(1)
        good[np.abs(yaws) == angle] &= distances < 2.5 * np.median(distances)
    return good


def _generate_examples(
    picture: Picture,
    face: Face,
    turns: int,
    random: np.random.Generator,
) -> Iterator[Example]:
    """Examples of one face on a plain background, and some negative examples."""
    side = CANVAS_HEADS * face.head.height
    window = Window(face.head.centre, math.copysign(side, face.head.yaw), side, face.head.roll)
    mesh = np.column_stack([window.map_from_picture(face.mesh[:, :2]), face.mesh[:, 2] / side])
    mesh = mesh[MIRROR] if face.head.yaw < 0 else mesh
    texture, bust = _remove_background(picture.crop(window, 2 * _SIDE), mesh), _build_surface(mesh)
    for turn in range(turns):
        positions, turned = np.split(
            _rotate_randomly(bust.vertices, mesh, random), [len(bust.vertices)]
        )
        raster = rasterise_mesh(positions, bust.triangles, _SIDE)
        head, (depth,) = (
            raster.sample(texture, bust.vertices[:, :2]),
            raster.interpolate(positions[:, 2:]),
        )
        for _ in range(_COPIES_PER_ROTATION):
            lit = add_accessories(relight_head(head, depth, turned, random), turned, random)
            scene = (
                lit[..., 3:] * lit[..., :3]
                + (1 - lit[..., 3:]) * make_clutter(_SIDE, random)[..., None]
            )
            if random.random() < 0.12:  # Something is in front of it.
                left, top = (
                    (turned[random.integers(len(turned)), :2] * _SIDE - 10).clip(0).astype(int)
                )
                scene[top : top + 20, left : left + 20] = make_clutter(_SIDE, random)[
                    :20, :20, None
                ]
            yield Example(_render_canvas(scene, random), (turned * CANVAS).astype(np.float32))
        if turn % 2:
            yield Example(_render_canvas(_make_negative_scene(picture, face, random), random), None)


def find_hidden_landmarks(mesh: Mesh) -> Bool[np.ndarray, " 468"]:
    return ~find_visible_landmarks(4 * mesh / measure_head(mesh).height, make_mean_head(0)[:, :2])


def _remove_background(crop: UInt8[np.ndarray, "side side 3"], mesh: Mesh) -> Layer:
    colours = crop * np.float32(1 / 255)
    wall = np.median(colours[: len(crop) // 2, -8:], (0, 1))
    opacity = np.clip(np.abs(colours - wall).max(2) / 0.08 - 0.8, 0, 1)
    inner = mesh[:, :2].mean(0) + 0.7 * (mesh[:, :2] - mesh[:, :2].mean(0))
    cv2.fillConvexPoly(opacity, cv2.convexHull((inner * len(crop)).astype(np.int32)), (1,))
    return cv2.GaussianBlur(np.dstack([colours, cv2.erode(opacity, np.ones((2, 2)))]), (0, 0), 0.7)


def _build_surface(mesh: Mesh) -> _HeadSurface:
    head, outline = measure_head(mesh), mesh[ConvexHull(mesh[:, :2]).vertices]
    # Hair and ears rotate with the face, and lie behind it.
    skull = (outline - mesh.mean(0)) * (1.35, 1.35, 0.7) + (*head.centre, 0.3 * head.height)
    vertices = np.vstack([_BORDER, mesh[~find_hidden_landmarks(mesh)], skull])
    return _HeadSurface(vertices, Delaunay(vertices[:, :2]).simplices)


def _rotate_randomly(
    vertices: Float[np.ndarray, "vertices 3"], mesh: Mesh, random: np.random.Generator
) -> Float[np.ndarray, "both 3"]:
    """The vertices and then the mesh, in another pose and in other proportions."""
    yaw, middle = measure_head(mesh).yaw, mesh.mean(0)
    turn = random.uniform(
        *_YAW_CHANGE_RANGES[min(_YAW_CHANGE_RANGES, key=lambda usual: abs(usual - yaw))]
    )
    pitch = random.normal(0, 12) * math.cos(math.radians(yaw))
    angles = -turn * (random.random() < 0.8), pitch, random.normal(0, 9)
    points = np.vstack([vertices, mesh]) - middle
    # A long nose or a short chin: a ripple along the face, which keeps it symmetric.
    points[:, 1] += random.normal(0, 0.008) * np.sin(points[:, 1] * 18 + random.uniform(0, 7))
    points *= random.lognormal(0, 0.05, 3) * random.lognormal(0, 0.07)
    points = Rotation.from_euler("yxz", angles, degrees=True).apply(points) + middle
    points[: len(_BORDER)] = _BORDER
    return points


def _make_negative_scene(
    picture: Picture, face: Face, random: np.random.Generator
) -> Float[np.ndarray, "side side 3"]:
    """Clutter, or a crop of an ear, mouth or collar at the size of a face."""
    if random.random() < 0.4:
        return np.dstack([make_clutter(_SIDE, random)] * 3)
    side = random.uniform(0.4, 1.1) * face.head.height
    centre = face.head.centre + random.normal(0, 0.4 * face.head.height, 2)
    crop = picture.crop(Window(centre, side, side, random.normal(0, 0.4)), _SIDE)
    return crop * np.float32(1 / 255)


def _render_canvas(
    scene: Float[np.ndarray, "side side 3"], random: np.random.Generator
) -> UInt8[np.ndarray, "side side"]:
    photo = simulate_camera(scene * make_gain_noise(_SIDE, random)[..., None], random, coarsest=0.4)
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.resize(grey, (CANVAS, CANVAS), interpolation=cv2.INTER_AREA), np.uint8)
