"""The aligner, which assigns faces to pose bins and warps them, and its training."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxpose._numerics.threads import map_parallel
from jaxpose.errors import DataError
from jaxpose.frontend.alignment.segmentation import MID_GREY, segment_face
from jaxpose.frontend.alignment.shapes import ShapeModel, align_procrustes, train_shape_model
from jaxpose.frontend.alignment.warp import EyeWindow, Warp, make_warp
from jaxpose.frontend.landmarks.faces import CHIP_SIDE, Face
from jaxpose.frontend.landmarks.mesh import MIRROR, mirror_mesh
from jaxpose.frontend.landmarks.yaw import YawCalibration, fit_yaw
from jaxpose.poses import FRONTAL, POSES, bin_yaw

type WarpKind = Literal["piecewise", "similarity", "eyes"]


class WarpStyle(NamedTuple):
    kind: WarpKind = "piecewise"
    reference: Literal["own", "shared"] = "own"
    """`own` is each bin's mean mesh; `shared` is the near half of the frontal one, for all bins."""
    shape: tuple[int, int] = (51, 51)
    segment: bool = False
    """Whether to replace the background with mid-grey."""
    margin: float = 0.0


class Views(NamedTuple):
    """Faces mirrored to look right. A frontal face has two views: original and mirrored."""

    face: Int[np.ndarray, " views"]
    pose: Int[np.ndarray, " views"]
    yaw: Float[np.ndarray, " views"]
    """The sign follows the view, after any mirroring."""
    mirrored: Bool[np.ndarray, " views"]
    source: list[Face]
    mesh: list[Float[np.ndarray, "468 2"]]
    """The shape model's fit, in the pixels of the chip as the view shows it."""

    def select_first_views(self) -> Views:
        """Each face's first view, in which it looks right."""
        chosen = np.unique(self.face, return_index=True)[1]
        labels = (column[chosen] for column in (self.face, self.pose, self.yaw, self.mirrored))
        face, pose, yaw, mirrored = labels
        source, mesh = [self.source[i] for i in chosen], [self.mesh[i] for i in chosen]
        return Views(face, pose, yaw, mirrored, source, mesh)


@dataclass(frozen=True)
class Aligner:
    """A yaw calibration, and a shape model for each pose."""

    calibration: YawCalibration
    shapes: tuple[ShapeModel, ...]
    _warps: dict[WarpStyle, Sequence[Warp | EyeWindow]] = field(
        default_factory=dict, repr=False, compare=False
    )

    def estimate_yaw(self, face: Face) -> float:
        return self.calibration(face.head.yaw)

    def estimate_pose(self, face: Face) -> int:
        return bin_yaw(self.estimate_yaw(face))

    def make_views(
        self,
        faces: Sequence[Face],
        poses: Sequence[int | None] | None = None,
        yaws: Sequence[float | None] | None = None,
    ) -> Views:
        """Assign pose bins, mirror the faces to look right, and fit the shape models.

        `poses` and `yaws` override the estimates. The direction always comes from the mesh.
        """
        owners, bins, angles, mirrors, meshes = [], [], [], [], []
        for index, face in enumerate(faces):
            pose = None if poses is None else poses[index]
            pose = self.estimate_pose(face) if pose is None else pose
            label = None if yaws is None else yaws[index]
            angle = abs(self.estimate_yaw(face) if label is None else label)
            points = face.chip_points
            x, y = face.mesh[:, :2].T / np.array(face.picture_size)[:, None]
            inside = (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)
            if face.hidden is not None:
                inside &= ~face.hidden
            left = face.head.yaw < 0
            for mirror in (left, not left) if pose == FRONTAL else (left,):
                seen = mirror_mesh(points) + np.array([CHIP_SIDE, 0]) if mirror else points
                owners.append(index)
                bins.append(pose)
                angles.append(angle if mirror == left else -angle)
                mirrors.append(mirror)
                usable = inside[MIRROR] if mirror else inside
                meshes.append(seen if face.smooth else self.shapes[pose].fit(seen, usable))
        return Views(
            np.array(owners, np.int32),
            np.array(bins, np.int32),
            np.array(angles, np.float32),
            np.array(mirrors, bool),
            [faces[index] for index in owners],
            meshes,
        )

    def warp_views(
        self, views: Views, style: WarpStyle
    ) -> tuple[Float[np.ndarray, "views rows columns"], Bool[np.ndarray, "views rows columns"]]:
        """Warp each view to its reference mesh. Returns the images and their validity masks."""
        if style not in self._warps:
            self._warps[style] = self._make_warps(style)
        warps = self._warps[style]
        images = np.empty((len(views.pose), *style.shape), np.float32)
        chips = (
            map_parallel(segment_face, views.source)
            if style.segment
            else (f.chip for f in views.source)
        )
        for index, (pose, chip) in enumerate(zip(views.pose, chips, strict=True)):
            grey = cv2.cvtColor(chip, cv2.COLOR_RGB2GRAY)
            seen = cv2.flip(grey, 1) if views.mirrored[index] else grey
            images[index] = warps[pose](seen, views.mesh[index])
        masks = np.stack([warp.mask for warp in warps])[views.pose]
        if style.segment:
            images[~masks], masks[:] = MID_GREY / 255, True
        return images, masks

    def _make_warps(self, style: WarpStyle) -> Sequence[Warp | EyeWindow]:
        if style.kind == "eyes":
            return [EyeWindow(np.ones(style.shape, bool))] * len(POSES)
        frontal = self.shapes[FRONTAL].reference
        near = frontal[:, 0] < 0.02
        if style.reference == "shared":
            return [make_warp(style.kind, frontal, near, style.shape, style.margin)] * len(POSES)
        # The mesh underestimates a profile's yaw, so some far-side points are wrongly visible.
        used = [shape.visible for shape in self.shapes[:-1]] + [self.shapes[-1].visible & near]
        return [
            make_warp(style.kind, shape.reference, landmarks, style.shape, style.margin)
            for shape, landmarks in zip(self.shapes, used, strict=True)
        ]


def train_aligner(
    faces: Sequence[Face],
    poses: Int[np.ndarray, " faces"],
    yaws: Float[np.ndarray, " faces"],
    modes: int,
) -> Aligner:
    """Fit to `faces`, each in its labelled bin, or in its estimated bin if the label is -1."""
    readings = np.array([face.head.yaw for face in faces])
    calibration = fit_yaw(readings, poses, yaws)
    bins = np.where(poses >= 0, poses, [bin_yaw(calibration(value)) for value in readings])
    aligned = []
    for pose, name in enumerate(POSES):
        members = np.flatnonzero(bins == pose)
        if len(members) < 2:
            raise DataError(f"training needs at least 2 {name} faces; found {len(members)}")
        meshes = np.stack([faces[index].mesh for index in members.tolist()])
        if pose == FRONTAL:
            meshes = np.concatenate([meshes, mirror_mesh(meshes)])
        else:
            meshes = np.where(readings[members, None, None] < 0, mirror_mesh(meshes), meshes)
        aligned.append(align_procrustes(meshes))
    frontal = aligned[FRONTAL].mean(0)
    shapes = tuple(train_shape_model(meshes, frontal, modes) for meshes in aligned)
    return Aligner(calibration, shapes)
