"""A trained stream: its model, its cohort, and score normalisation for any back end."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpose._numerics.arrays import index_tree
from jaxpose.errors import ConfigError, DataError
from jaxpose.normalisation import ImpostorDistribution, estimate_impostors, normalise_scores
from jaxpose.poses import FRONTAL, POSES
from jaxpose.recognition.data.rows import FACE_BATCH, Rows, select_first_faces
from jaxpose.recognition.streams.base import Stream
from jaxpose.recognition.training.trainer import Trainer


class Clients(NamedTuple):
    """Enrolled people, as one stream represents them."""

    templates: Any
    impostors: ImpostorDistribution | None
    """For Z-normalisation: poses × people, from the cohort's faces in each pose."""


@dataclass(frozen=True)
class TrainedStream:
    settings: Stream[Any, Any]
    model: Any
    cohort_templates: Any = None
    """For T-normalisation."""
    cohort_faces: Rows | None = None
    """For Z-normalisation."""
    centroids: Float[np.ndarray, "centroids dims"] | None = None
    """The cluster centres of a cosine stream's training faces."""

    def enroll(self, rows: Rows, owners: Int[np.ndarray, " faces"]) -> Clients:
        clients = Clients(self.settings.enroll(self.model, rows, owners[rows.face]), None)
        if self.cohort_faces is None:
            return clients
        cohort = self.settings.embed(self.model, self.cohort_faces)
        scores = TrainedStream(self.settings, self.model).score(clients, cohort).T
        poses = self.cohort_faces.pose[self.cohort_faces.first]
        alike = (poses == pose for pose in range(len(POSES)))
        by_pose = [
            estimate_impostors(scores, faces if faces.sum() > 1 else None) for faces in alike
        ]
        return clients._replace(impostors=jax.tree.map(lambda *x: jnp.stack(x), *by_pose))

    def score(self, clients: Clients, rows: Rows) -> Float[np.ndarray, "faces people"]:
        """There must be at least one face."""
        settings = self.settings.get_scoring_settings()
        batches = [
            np.asarray(_score_batch(settings, self.model, self.cohort_templates, clients, batch))
            for batch in rows.split_batches()
        ]
        return np.concatenate(batches)[: rows.face[-1] + 1]


def train_stream(
    key: Array,
    settings: Stream[Any, Any],
    rows: Rows,
    owners: Int[np.ndarray, " faces"],
    trainer: Trainer,
) -> TrainedStream:
    """The cohort is an evenly spaced subset of the training people, with one face per pose."""
    model = settings.train(key, rows, owners[rows.face], trainer)
    if settings.normalisation == "none":
        return TrainedStream(settings, model)
    poses = rows.pose[rows.first]
    people = np.unique(owners[poses == FRONTAL])
    if len(people) < 2:
        raise DataError("score normalisation needs frontal faces of at least 4 people")
    people = people[np.linspace(0, len(people) - 1, settings.cohort).round().astype(int)]
    members = [
        select_first_faces(owners, np.isin(owners, people) & (poses == p))
        for p in range(len(POSES))
    ]
    templates = faces = None
    if settings.normalisation in ("t", "s"):
        frontal = settings.embed(model, rows.select(members[FRONTAL]))
        templates = settings.enroll(model, frontal, frontal.face)
    if settings.normalisation in ("z", "s"):
        faces = rows.select(np.any(members, axis=0))
    return TrainedStream(settings, model, templates, faces)


@partial(jax.jit, static_argnames="settings")
def _score_batch(
    settings: Stream[Any, Any], model: Any, cohort: Any, clients: Clients, rows: Rows
) -> Float[Array, "faces people"]:
    def score_templates(templates: Any) -> Float[Array, "faces people"]:
        scores = settings.score(model, templates, rows)
        if scores.ndim != 2 or len(scores) != len(rows.face):
            raise ConfigError(
                f"{settings.backend} must score rows × people; "
                f"for {len(rows.face)} rows it returned {scores.shape}"
            )
        sums = jax.ops.segment_sum(scores, rows.face, FACE_BATCH)
        return sums / jnp.maximum(jnp.bincount(rows.face, length=FACE_BATCH), 1)[:, None]

    scores, spreads = score_templates(clients.templates), []
    if clients.impostors is not None:
        spreads.append(
            index_tree(clients.impostors, jax.ops.segment_max(rows.pose, rows.face, FACE_BATCH))
        )
    if cohort is not None:
        spreads.append(estimate_impostors(score_templates(cohort)[:, None]))
    return normalise_scores(scores, *spreads) if spreads else scores
