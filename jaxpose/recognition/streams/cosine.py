"""A back end that compares directions: of the vectors, or of the identities behind them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from pydantic import Field

from jaxpose import latent
from jaxpose._numerics.arrays import AnyArray, concatenate_indices, concatenate_trees
from jaxpose._numerics.linalg import einsum, matmul
from jaxpose.poses import POSES
from jaxpose.recognition.data.rows import FACE_BATCH, Rows, find_nearest_poses
from jaxpose.recognition.storage.keys import Stored, build_record, register_keys
from jaxpose.recognition.streams.base import Bases, Stream
from jaxpose.recognition.streams.latent import LatentSettings
from jaxpose.recognition.training.trainer import Trainer


@register_keys("mean", "matrix")
class IdentityProjection(NamedTuple):
    """From each patch to the posterior mean of its identity. A pose never trained on has NaN."""

    mean: Float[Array, "parts poses dims"]
    matrix: Float[Array, "parts poses dims identity"]
    """In half precision, and known up to its scale. With no columns, a patch is only centred."""

    @property
    def width(self) -> int:
        """The length of a face's direction vector."""
        parts, _, dims, factors = self.matrix.shape
        return parts * (factors or dims)


@register_keys("vectors", "nearest")
class Directions(NamedTuple):
    vectors: Float[AnyArray, "sets dims"]
    """Of unit length: the mean of one person's faces in one pose."""
    nearest: Int[AnyArray, "poses people"]
    """For a probe of each pose, each person's set in the nearest pose."""


class CosineStream(LatentSettings, Stream[IdentityProjection, Directions]):
    """The mean over patches of the cosine between identities, as (tied) PLDA estimates them.

    A cosine ignores a face's distance from the training faces, which is large on another camera.
    """

    backend: Literal["cosine"] = "cosine"
    identity_factors: int = Field(default=42, ge=0, le=2048)
    centre: bool = True
    """With no identity factors: whether to subtract the mean of the vector's pose."""

    def train(
        self, key: Array, rows: Rows, owners: Int[np.ndarray, " rows"], trainer: Trainer
    ) -> IdentityProjection:
        seen = np.unique(rows.pose) if self.tied else np.arange(len(POSES))
        parts, dims = rows.vectors.shape[1:]
        mean = np.full((parts, len(POSES), dims), np.nan, rows.vectors.dtype)
        matrix = np.zeros((*mean.shape, self.identity_factors), np.float16)
        if self.identity_factors:
            for part, model in enumerate(self.fit_patches(key, rows, owners, trainer)):
                learned = np.asarray(latent.identity_matrix(model))
                mean[part, seen], matrix[part, seen] = model.mean, learned / np.abs(learned).max()
        else:
            for pose in seen:
                mean[:, pose] = self.centre * rows.vectors[
                    (rows.pose == pose) | (not self.tied)
                ].mean(0)
            trainer.advance(1)
        return IdentityProjection(*jax.device_put((mean, matrix)))

    def embed(self, model: IdentityProjection, rows: Rows) -> Rows:
        """One row for each face, which holds its direction."""
        faces, first = project_faces(model, rows)[:, None], rows.first
        indices = np.arange(len(first), dtype=np.int32)
        return Rows(
            faces, np.ones(faces.shape[:2], bool), indices, rows.pose[first], rows.yaw[first]
        )

    def enroll(
        self, model: IdentityProjection, rows: Rows, owners: Int[np.ndarray, " rows"]
    ) -> Directions:
        keys, sets = np.unique(owners * len(POSES) + rows.pose, return_inverse=True)
        sums = np.zeros((len(keys), model.width), rows.vectors.dtype)
        np.add.at(sums, sets, rows.vectors[:, 0])
        sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-30)
        expected = np.arange(owners.max() + 1) * len(POSES) + find_nearest_poses(owners, rows.pose)
        return Directions(*jax.device_put((sums, np.searchsorted(keys, expected).astype(np.int32))))

    def score(
        self, model: IdentityProjection, templates: Directions, rows: Rows
    ) -> Float[Array, "rows people"]:
        cosines = matmul(rows.vectors[:, 0], templates.vectors.T)
        return jnp.take_along_axis(cosines, jnp.asarray(templates.nearest)[rows.pose], axis=1)

    def join(self, groups: Sequence[Directions]) -> Directions:
        vectors, nearest = zip(*groups, strict=True)
        return Directions(
            concatenate_trees(vectors), concatenate_indices(nearest, list(map(len, vectors)))
        )

    def get_scoring_settings(self) -> CosineStream:
        return CosineStream(feature="")

    def bases(self, model: IdentityProjection, count: int) -> Bases:
        matrix = np.asarray(model.matrix, np.float32)
        columns = np.concatenate([model.mean[..., None], matrix[..., :count]], -1)
        by_pose = columns.transpose(1, 3, 0, 2).reshape(len(POSES), columns.shape[-1], -1)
        named = zip(POSES if self.tied else ["any pose"], by_pose, strict=False)
        return {pose: rows for pose, rows in named if np.isfinite(rows).all()}

    def load_model(self, leaves: Stored) -> IdentityProjection:
        return build_record(IdentityProjection, leaves)

    def load_templates(self, leaves: Stored) -> Directions:
        return build_record(Directions, leaves)


def project_faces(projection: IdentityProjection, rows: Rows) -> Float[np.ndarray, "faces dims"]:
    batches = [
        np.empty((0, projection.width), np.float32),
        *(_project_batch(projection, b) for b in rows.split_batches()),
    ]
    return np.concatenate(batches)[: rows.face.max(initial=-1) + 1]


@jax.jit
def _project_batch(projection: IdentityProjection, rows: Rows) -> Float[Array, "faces dims"]:
    """One unit vector for each face of a batch, in which all patches have equal weight."""
    mean, matrix = jnp.asarray(projection.mean), jnp.asarray(projection.matrix, rows.vectors.dtype)
    patches = rows.vectors.swapaxes(0, 1) - mean[:, rows.pose]
    if matrix.shape[-1]:
        in_each_pose = einsum("prd,pkdi->prki", patches, matrix)
        patches = in_each_pose[:, jnp.arange(len(rows.pose)), rows.pose]
    joined = jax.lax.collapse(
        (_normalise_length(patches) * rows.mask.T[..., None]).swapaxes(0, 1), 1
    )
    return _normalise_length(jax.ops.segment_sum(joined, rows.face, FACE_BATCH))


def _normalise_length(vectors: Float[Array, "*vectors dims"]) -> Float[Array, "*vectors dims"]:
    length = jnp.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / jnp.where(length == 0, 1, length)
