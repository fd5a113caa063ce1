"""Point distribution models, one for each pose bin, of faces that look right."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial import Delaunay

from jaxpose.frontend.landmarks.mesh import convert_to_complex, measure_head

_OCCLUSION_DEPTH = 0.08
"""How far behind a nearer surface a landmark is hidden, in units of the shape's radius."""


@dataclass(frozen=True)
class ShapeModel:
    """The meshes of one pose, as a linear space that includes position, scale and rotation."""

    reference: Float[np.ndarray, "468 2"]
    """The mean mesh: centred, upright, of unit radius."""
    basis: Float[np.ndarray, "936 modes"]
    """Orthonormal: four similarity modes, then the principal deformations."""
    visible: Bool[np.ndarray, " 468"]
    """The landmarks that a head in this pose does not hide."""

    def fit(
        self, points: Float[np.ndarray, "468 2"], usable: Bool[np.ndarray, " 468"]
    ) -> Float[np.ndarray, "468 2"]:
        """The whole mesh nearest, in least squares, to the `usable` and visible points."""
        solver = self._whole_solver if usable.all() else self._build_solver(usable)
        centre = points.mean(0)
        # Unlike @, einsum wakes no BLAS threads, which would spin beside the networks.
        weights = np.einsum("mc,c->m", solver, (points - centre).ravel())
        return np.einsum("cm,m->c", self.basis, weights).reshape(-1, 2) + centre

    @cached_property
    def _whole_solver(self) -> Float[np.ndarray, "modes 936"]:
        return self._build_solver(self.visible)

    def _build_solver(self, usable: Bool[np.ndarray, " 468"]) -> Float[np.ndarray, "modes 936"]:
        basis = self.basis * np.repeat(self.visible & usable, 2)[:, None]
        # The ridge regularises the modes that a partly cropped face leaves undetermined.
        ridge = np.where(np.arange(basis.shape[1]) < 4, 1e-9, 1e-4)
        return np.linalg.solve(basis.T @ basis + np.diag(ridge), basis.T)


def align_procrustes(meshes: Float[np.ndarray, "faces 468 3"]) -> Float[np.ndarray, "faces 468 3"]:
    """Generalised Procrustes alignment in the image plane, to an upright mean of unit size."""
    centred = meshes - meshes.mean(1, keepdims=True)
    plane = convert_to_complex(centred)
    mean = plane[0]
    for _ in range(5):
        similarity = (plane.conj() @ mean) / (np.abs(plane) ** 2).sum(1)
        mean = (plane * similarity[:, None]).mean(0)
        roll = measure_head(np.column_stack([mean.real, mean.imag, np.zeros(len(mean))])).roll
        mean *= np.exp(-1j * roll) / np.sqrt((np.abs(mean) ** 2).mean())
    plane = plane * similarity[:, None]
    return np.stack([plane.real, plane.imag, centred[..., 2] * np.abs(similarity)[:, None]], -1)


def train_shape_model(
    aligned: Float[np.ndarray, "faces 468 3"], frontal: Float[np.ndarray, "468 3"], modes: int
) -> ShapeModel:
    """PCA of one pose's `aligned` meshes. `frontal` defines the triangulation."""
    mean = aligned.mean(0)
    reference = mean[:, :2]
    deviations = (aligned[..., :2] - reference).reshape(len(aligned), -1)
    deformations = np.linalg.svd(deviations, full_matrices=False)[2][: min(modes, len(aligned) - 1)]
    similarity = [
        reference,
        reference[:, ::-1] * (-1, 1),
        np.broadcast_to((1, 0), reference.shape),
        np.broadcast_to((0, 1), reference.shape),
    ]
    basis = np.linalg.qr(np.vstack([np.reshape(similarity, (4, -1)), deformations]).T)[0]
    return ShapeModel(reference, basis, find_visible_landmarks(mean, frontal[:, :2]))


def find_visible_landmarks(
    mesh: Float[np.ndarray, "468 3"], frontal: Float[np.ndarray, "468 2"]
) -> Bool[np.ndarray, " 468"]:
    """A depth test of every landmark against every triangle, for a mesh of about unit radius."""
    corners = mesh[Delaunay(frontal).simplices]
    edges = corners[:, 1:] - corners[:, :1]
    offsets = mesh[:, None, :2] - corners[None, :, 0, :2]
    along = np.einsum("ptj,tji->pti", offsets, np.linalg.pinv(edges[..., :2]))
    covered = (along > -1e-6).all(-1) & (along.sum(-1) < 1 + 1e-6)
    surface = corners[:, 0, 2] + (along * edges[..., 2]).sum(-1)
    return ~(covered & (surface < mesh[:, None, 2] - _OCCLUSION_DEPTH)).any(1)
