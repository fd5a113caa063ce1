"""The trained streams of a recogniser, which operate only on arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpose._numerics.arrays import concatenate_trees
from jaxpose.errors import ConfigError
from jaxpose.recognition.data.rows import FIRST_CONDITION, Embeddings, Observations
from jaxpose.recognition.streams import Clients, CosineStream, Stream, TrainedStream, train_stream
from jaxpose.recognition.streams.centroids import fit_centroids, measure_crowding
from jaxpose.recognition.streams.cosine import project_faces
from jaxpose.recognition.training.trainer import Trainer


class Enrolled(NamedTuple):
    """The templates of each stream."""

    clients: tuple[Clients, ...]
    size: int


@dataclass(frozen=True)
class Ensemble:
    streams: tuple[TrainedStream, ...]

    @property
    def adds_ratios(self) -> bool:
        """Whether every score is a log-likelihood ratio, so that the product rule fuses them."""
        return all(s.gives_ratios and s.normalisation == "none" for s in self._settings)

    @property
    def needs_self_scores(self) -> bool:
        """A cosine of a face with itself is always 1."""
        return not all(isinstance(settings, CosineStream) for settings in self._settings)

    def embed(self, faces: Observations) -> Embeddings:
        """Project each stream's feature once, for enrolment, scoring and the decision model."""
        rows = tuple(
            s.settings.embed(s.model, faces.features[s.settings.feature]) for s in self.streams
        )
        crowding = (
            measure_crowding(stream.centroids, own.vectors[:, 0])
            for stream, own in zip(self.streams, rows, strict=True)
            if stream.centroids is not None
        )
        side_information = np.hstack([faces.measures, *crowding], dtype=np.float32)
        return Embeddings(
            rows, faces.poses, faces.yaws, np.float32(faces.quality), side_information
        )

    def enroll(self, faces: Embeddings, owners: Int[np.ndarray, " faces"]) -> Enrolled:
        """A template for each set of faces that `owners` numbers from 0, with no gaps."""
        pairs = zip(self.streams, faces.streams, strict=True)
        clients = tuple(stream.enroll(rows, owners) for stream, rows in pairs)
        return Enrolled(clients, int(owners.max()) + 1)

    def join(self, groups: Sequence[Enrolled]) -> Enrolled:
        """Several groups of templates, as if they had been enrolled at once."""
        clients = []
        for index, stream in enumerate(self.streams):
            templates, impostors = zip(*(group.clients[index] for group in groups), strict=True)
            clients.append(
                Clients(stream.settings.join(templates), concatenate_trees(impostors, axis=1))
            )
        return Enrolled(jax.device_put(tuple(clients)), sum(group.size for group in groups))

    def score(self, enrolled: Enrolled, probes: Embeddings) -> Float[np.ndarray, "faces templates"]:
        """The sum of the streams' raw scores, with the weights that their settings give."""
        weights = np.array([settings.weight for settings in self._settings], np.float32)
        return (weights[:, None, None] * self._score_streams(enrolled, probes)).sum(0)

    def score_channels(
        self, enrolled: Enrolled, probes: Embeddings
    ) -> Float[np.ndarray, "channels faces templates"]:
        """The decision model's input: each stream's scores, or their sum if `adds_ratios`."""
        if self.adds_ratios:
            return self.score(enrolled, probes)[None]
        return self._score_streams(enrolled, probes)

    @property
    def _settings(self) -> list[Stream[Any, Any]]:
        return [stream.settings for stream in self.streams]

    def _score_streams(
        self, enrolled: Enrolled, probes: Embeddings
    ) -> Float[np.ndarray, "streams faces templates"]:
        if len(probes.poses) == 0:
            return np.empty((len(self.streams), 0, enrolled.size), np.float32)
        scores = []
        for stream, clients, rows in zip(
            self.streams, enrolled.clients, probes.streams, strict=True
        ):
            scores.append(stream.score(clients, rows))
            if (columns := scores[-1].shape[1]) != enrolled.size:
                raise ConfigError(
                    f"{stream.settings.backend} must score rows × people; "
                    f"for {enrolled.size} people it returned {columns} columns"
                )
        return np.stack(scores)


def train_ensemble(
    key: Array,
    streams: Sequence[Stream[Any, Any]],
    faces: Observations,
    owners: Int[np.ndarray, " faces"],
    trainer: Trainer,
) -> Ensemble:
    """Copies in a simulated condition are used for the centroids, and not for the models."""
    plain, trained = faces.variants < FIRST_CONDITION, []
    for settings, stream_key in zip(streams, jax.random.split(key, len(streams)), strict=True):
        rows = faces.features[settings.feature]
        stream = train_stream(stream_key, settings, rows.select(plain), owners[plain], trainer)
        if isinstance(settings, CosineStream):
            centroids = fit_centroids(project_faces(stream.model, rows), owners)
            stream = replace(stream, centroids=centroids)
        trained.append(stream)
    return Ensemble(tuple(trained))
