"""Trials of held-out people: their scores under streams that were trained without them."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxpose._numerics.arrays import index_tree
from jaxpose.poses import FRONTAL
from jaxpose.recognition.data.rows import (
    FIRST_CONDITION,
    ORIGINAL,
    Observations,
    select_first_faces,
)
from jaxpose.recognition.decision.model import (
    DecisionModel,
    FaceTerms,
    compare_all_faces,
    encode_faces,
    penalise_self_scores,
)
from jaxpose.recognition.ensemble import Ensemble, train_ensemble
from jaxpose.recognition.streams import Stream
from jaxpose.recognition.training.trainer import Trainer

_MAX_BLOCK_PEOPLE = 300
"""A block compares all pairs of its people, so this limit keeps the total work linear."""


class FaceInputs(NamedTuple):
    """The decision model's inputs for each face."""

    poses: Int[np.ndarray, " faces"]
    quality: Float[np.ndarray, " faces"]
    side_information: Float[np.ndarray, "faces inputs"]
    self_scores: Float[np.ndarray, "faces streams"]

    def encode(self, model: DecisionModel) -> tuple[FaceTerms, FaceTerms]:
        """The faces as probes, and as references."""
        probes = encode_faces(model, self.poses, self.quality, self.side_information)
        return probes, penalise_self_scores(model, probes, self.self_scores)


class TrialBlock(NamedTuple):
    """Some held-out people of one data set. Each face is a probe, and some are references too."""

    faces: Observations
    """Without their features."""
    owners: Int[np.ndarray, " faces"]
    source: int
    side_information: Float[np.ndarray, "faces inputs"]
    references: Int[np.ndarray, " references"]
    self_scores: Float[np.ndarray, "faces streams"]
    """Zeros for a face that is no reference."""
    scores: Float[np.ndarray, "streams faces references"]

    @property
    def genuine(self) -> Bool[np.ndarray, "faces references"]:
        return self.owners[:, None] == self.owners[self.references]

    @property
    def valid(self) -> Bool[np.ndarray, "faces references"]:
        """False for a photo against itself or against an augmented copy of itself."""
        return self.faces.photos[:, None] != self.faces.photos[self.references]

    @property
    def plain_impostors(self) -> Bool[np.ndarray, "faces references"]:
        """The pairs of original photos of two different people."""
        originals = self.faces.variants == ORIGINAL
        return ~self.genuine & originals[:, None] & originals[self.references]

    @property
    def inputs(self) -> FaceInputs:
        quality = self.faces.quality.astype(np.float32)
        return FaceInputs(self.faces.poses, quality, self.side_information, self.self_scores)

    def compute_ratios(self, model: DecisionModel) -> Float[np.ndarray, "faces references"]:
        probes, references = self.inputs.encode(model)
        return compare_all_faces(
            model, self.scores, probes, index_tree(references, self.references)
        )


def score_held_out_people(
    key: Array,
    streams: Sequence[Stream[Any, Any]],
    faces: Observations,
    owners: Int[np.ndarray, " faces"],
    sources: Int[np.ndarray, " faces"],
    fold_count: int,
    trainer: Trainer,
) -> Iterator[TrialBlock]:
    """Train without each fold of people in turn, and score that fold.

    Faces of different `sources` never meet: all such pairs are impostors, so a model would learn
    to take a difference of camera for a difference of person.
    """
    # People with a frontal face are assigned first, so that no fold contains them all.
    turned_only = ~np.isin(np.arange(owners.max() + 1), owners[faces.poses == FRONTAL])
    folds = np.argsort(np.argsort(turned_only, kind="stable"))[owners] % fold_count
    for fold in range(fold_count):
        seen = folds != fold
        ensemble = train_ensemble(key, streams, faces.select(seen), owners[seen], trainer)
        unseen = ~seen & np.isin(faces.poses, faces.poses[seen])
        for source in np.unique(sources[unseen]).tolist():
            people = np.unique(owners[unseen & (sources == source)])
            for some in np.array_split(people, -(-len(people) // _MAX_BLOCK_PEOPLE)):
                chosen = unseen & (sources == source) & np.isin(owners, some)
                yield _score_block(ensemble, faces.select(chosen), owners[chosen], source)


def _score_block(
    ensemble: Ensemble, faces: Observations, owners: Int[np.ndarray, " faces"], source: int
) -> TrialBlock:
    """The references are a photo of each person in each pose, and a copy of each kind."""
    kinds = np.minimum(faces.variants, FIRST_CONDITION)
    enrolled = np.zeros(len(owners), bool)
    for pose, kind in product(np.unique(faces.poses), np.unique(kinds)):
        enrolled |= select_first_faces(owners, (faces.poses == pose) & (kinds == kind))
    references = np.flatnonzero(enrolled)
    embeddings = ensemble.embed(faces)
    templates = ensemble.enroll(embeddings.select(enrolled), np.arange(len(references)))
    scores = ensemble.score_channels(templates, embeddings)
    self_scores = np.zeros((len(owners), len(scores)), np.float32)
    if ensemble.needs_self_scores:
        self_scores[references] = scores[:, references, np.arange(len(references))].T
    labels, side_information = faces._replace(features={}), embeddings.side_information
    return TrialBlock(labels, owners, source, side_information, references, self_scores, scores)
