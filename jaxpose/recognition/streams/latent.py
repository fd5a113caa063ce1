"""The back end of Wibowo et al."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from pydantic import Field

from jaxpose import fusion, latent
from jaxpose._io.settings import Settings
from jaxpose._numerics.arrays import concatenate_indices, concatenate_trees
from jaxpose._numerics.labels import encode_labels, find_unique_rows
from jaxpose.poses import POSES
from jaxpose.recognition.data.rows import Rows
from jaxpose.recognition.storage.keys import Stored, build_record
from jaxpose.recognition.streams.base import Bases, Stream
from jaxpose.recognition.training.trainer import Trainer


class LatentSettings(Settings):
    """The settings of back ends that fit a latent model to each patch."""

    tied: bool = True
    identity_factors: int = Field(default=42, ge=1, le=2048)
    within_factors: int = Field(default=8, ge=0, le=2048)
    iterations: int = Field(default=10, ge=1)
    ridge: float = Field(default=1.0, ge=0)
    shrinkage: float = Field(default=0.0, ge=0, le=1)

    def fit_patches(
        self, key: Array, rows: Rows, owners: Int[np.ndarray, " rows"], trainer: Trainer
    ) -> Iterator[latent.LatentModel]:
        poses = self._get_poses(rows)
        labels = None if poses is None else encode_labels(poses)[0]
        for patch in rows.vectors.swapaxes(0, 1):
            yield trainer.fit(
                latent.fit,
                partial(build_record, latent.LatentModel, poses=labels),
                key,
                patch,
                owners,
                poses,
                iterations=self.iterations,
                fraction=1 / rows.vectors.shape[1],
                identity_factors=self.identity_factors,
                within_factors=self.within_factors,
                ridge=self.ridge,
                shrinkage=self.shrinkage,
            )

    def _get_poses(self, rows: Rows) -> Int[np.ndarray, " rows"] | None:
        return rows.pose if self.tied else None


class LatentStream(LatentSettings, Stream[latent.LatentModel, latent.Templates]):
    """PLDA when not `tied`; otherwise tied PLDA, or TFA with no within-person factors.

    Each patch of the feature has a model of its own, stacked along a leading axis, and their
    scores add.
    """

    gives_ratios = True

    backend: Literal["latent"] = "latent"
    enrolment: latent.Enrolment = "mean"

    def train(
        self, key: Array, rows: Rows, owners: Int[np.ndarray, " rows"], trainer: Trainer
    ) -> latent.LatentModel:
        models = self.fit_patches(key, rows, owners, trainer)
        return jax.tree.map(lambda *leaves: jnp.stack(leaves), *models)

    def enroll(
        self, model: latent.LatentModel, rows: Rows, owners: Int[np.ndarray, " rows"]
    ) -> latent.Templates:
        poses = self._get_poses(rows)
        enroll = partial(latent.enroll, identities=owners, poses=poses, method=self.enrolment)
        # The gallery has a checksum of its own, and a stored cohort needs none.
        templates = jax.vmap(enroll, (0, 1))(model, rows.vectors)
        return replace(templates, encoded_names=None, model_checksum=None)

    def score(
        self, model: latent.LatentModel, templates: latent.Templates, rows: Rows
    ) -> Float[Array, "rows people"]:
        score = partial(latent.score, poses=self._get_poses(rows))
        return fusion.fuse_classifiers(jax.vmap(score, (0, 0, 1))(model, templates, rows.vectors))

    def join(self, groups: Sequence[latent.Templates]) -> latent.Templates:
        # Every patch has the same kinds and owners.
        counts, kind = find_unique_rows(
            concatenate_trees(
                [np.asarray(g.sets.counts)[0, np.asarray(g.sets.kind)[0]] for g in groups]
            )
        )
        information = concatenate_trees([group.sets.information for group in groups], axis=1)
        sizes = [group.person_count for group in groups]
        own = [np.arange(g.person_count) if g.owners is None else g.owners[0] for g in groups]
        owners = None if len(kind) == sum(sizes) else concatenate_indices(own, sizes)
        kind, counts, owners = jax.tree.map(
            lambda leaf: np.repeat(leaf[None], len(information), 0), (kind, counts, owners)
        )
        sets = latent.Evidence(information, kind, counts)
        return latent.Templates(sets, owners, sum(sizes))

    def bases(self, model: latent.LatentModel, count: int) -> Bases:
        rows = {}
        for kind, basis in (("identity", model.identity_basis), ("within", model.within_basis)):
            if not basis.size:
                continue
            # A basis is defined only up to a rotation. One rotation for all poses sorts it by
            # variance.
            joined = np.reshape(basis, (len(basis), -1, basis.shape[-1]))
            rotation = np.linalg.eigh(joined.mT @ joined)[1][:, None, :, ::-1][..., :count]
            columns = np.concatenate([model.mean[..., None], np.asarray(basis) @ rotation], -1)
            by_pose = columns.transpose(1, 3, 0, 2).reshape(basis.shape[1], columns.shape[-1], -1)
            for pose, vectors in zip(POSES if self.tied else ["any pose"], by_pose, strict=False):
                rows[f"{kind}, {pose}"] = vectors
        return rows

    def load_model(self, leaves: Stored) -> latent.LatentModel:
        return build_record(latent.LatentModel, leaves)

    def load_templates(self, leaves: Stored) -> latent.Templates:
        sets, owners = build_record(latent.Evidence, leaves, "sets."), leaves.get("owners")
        people = sets.kind.shape[-1] if owners is None else int(owners.max()) + 1
        return latent.Templates(sets, owners, people)
