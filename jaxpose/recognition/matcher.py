"""A recogniser without its front end: from features to log-likelihood ratios."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int, UInt8

from jaxpose._numerics.arrays import Labels, concatenate_indices, concatenate_trees, index_tree
from jaxpose._numerics.labels import encode_labels
from jaxpose.errors import DataError
from jaxpose.poses import FRONTAL
from jaxpose.recognition.config import RecognizerConfig
from jaxpose.recognition.data.rows import BATCH, Embeddings, find_nearest_poses
from jaxpose.recognition.data.subjects import Rejection
from jaxpose.recognition.decision.model import (
    DecisionModel,
    FaceTerms,
    compare_all_faces,
    encode_faces,
    penalise_self_scores,
    pool_sets,
)
from jaxpose.recognition.decision.rule import Decider
from jaxpose.recognition.ensemble import Enrolled, Ensemble

_GROUP = 512
"""People are enrolled in groups of this size, since self-scoring is quadratic in a group."""
_REFERENCE_BLOCK_SIZES = 16, 64, 256
"""`compare_within_session` pads to these, so that it needs few compilations."""


class References(NamedTuple):
    """Enrolled faces, with a template each."""

    enrolled: Enrolled
    terms: FaceTerms
    owners: Int[np.ndarray, " faces"]
    """Each face's person, numbered from 0 with no gaps."""


@dataclass(frozen=True)
class Gallery:
    """The people that one recogniser has enrolled."""

    names: tuple[str, ...]
    references: References
    rejected: Sequence[Rejection] = ()
    """The photos that were not enrolled, and why."""
    portrait: Callable[[str], UInt8[np.ndarray, "side side 3"] | None] = lambda name: None
    """Returns the upright chip that a person was enrolled with."""
    model_checksum: int | None = None
    """The checksum of the streams that made the templates."""


@dataclass(frozen=True)
class Matcher:
    config: RecognizerConfig
    ensemble: Ensemble
    decision: DecisionModel

    @cached_property
    def _stream_checksum(self) -> int:
        leaves = jax.tree.leaves([stream.model for stream in self.ensemble.streams])
        return zlib.crc32(b"".join(np.asarray(leaf).tobytes() for leaf in leaves))

    def build_gallery(self, faces: Embeddings, identities: Labels) -> Gallery:
        names, owners = encode_labels(identities)
        groups = [
            self.enroll_faces(faces.select(chosen), owners[chosen] % _GROUP)
            for chosen in (owners // _GROUP == group for group in np.unique(owners // _GROUP))
        ]
        return self.join_references(list(map(str, names)), groups)

    def enroll_faces(self, faces: Embeddings, owners: Int[np.ndarray, " faces"]) -> References:
        if not all(feature.mirror for feature in self.config.features.values()):
            # Calibration ignores the sign of the yaw. Without mirroring, a person with turned
            # photos of both sides would outscore everybody else on any turned face.
            kept = faces.poses == find_nearest_poses(owners, faces.poses)[FRONTAL, owners]
            faces, owners = faces.select(kept), owners[kept]
        enrolled = self.ensemble.enroll(faces, np.arange(len(owners)))
        self_scores = self._score_against_themselves(faces, enrolled)
        terms = penalise_self_scores(self.decision, self.encode_faces(faces), self_scores)
        return References(enrolled, terms, owners)

    def join_references(self, names: Sequence[str], groups: Sequence[References]) -> Gallery:
        """Concatenate `groups` into one gallery, whose people have `names` in that order."""
        enrolled, terms, owners = zip(*groups, strict=True)
        joined = concatenate_indices(owners, [int(own.max()) + 1 for own in owners])
        references = References(self.ensemble.join(enrolled), concatenate_trees(terms), joined)
        return Gallery(tuple(names), references, model_checksum=self._stream_checksum)

    def encode_faces(self, faces: Embeddings) -> FaceTerms:
        return encode_faces(self.decision, faces.poses, faces.quality, faces.side_information)

    def compute_ratios(
        self, probes: Embeddings, gallery: Gallery
    ) -> Float[np.ndarray, "faces people"]:
        """The log-likelihood ratio of each face against each person, whoever else is enrolled."""
        if gallery.model_checksum not in (None, self._stream_checksum):
            raise DataError("the gallery was enrolled by another model; enrol it with this one")
        enrolled, terms, owners = gallery.references
        scores = self.ensemble.score_channels(enrolled, probes)
        ratios = compare_all_faces(self.decision, scores, self.encode_faces(probes), terms)
        return pool_sets(self.decision, ratios, terms, owners, "photos")

    def compare_within_session(self, faces: Embeddings) -> Float[np.ndarray, "probes references"]:
        """The log-likelihood ratio of every pair among faces from one camera, as in a video."""
        terms, indices = self.encode_faces(faces).share_session(), np.arange(len(faces.poses))
        size = next(
            (s for s in _REFERENCE_BLOCK_SIZES if s > len(indices)), _REFERENCE_BLOCK_SIZES[-1]
        )
        blocks, columns = indices // (size - 1), []
        for chosen in (blocks == block for block in np.unique(blocks)):
            padded = tuple(rows.select(chosen).pad_faces(size) for rows in faces.streams)
            enrolled = self.ensemble.enroll(faces._replace(streams=padded), np.arange(size))
            scores = self.ensemble.score_channels(enrolled, faces)[..., : chosen.sum()]
            self_scores = np.diagonal(scores[:, chosen], axis1=1, axis2=2).T
            self_scores = self_scores * self.ensemble.needs_self_scores
            references = penalise_self_scores(self.decision, index_tree(terms, chosen), self_scores)
            columns.append(compare_all_faces(self.decision, scores, terms, references))
        return np.hstack(columns)

    def make_decider(
        self,
        names: Sequence[str],
        closed_set: bool = False,
        top: int = 1,
        false_name_rate: float | None = None,
    ) -> Decider:
        rate = self.config.decision.false_name_rate if false_name_rate is None else false_name_rate
        return Decider(self.decision, names, rate, closed_set, top)

    def _score_against_themselves(
        self, faces: Embeddings, enrolled: Enrolled
    ) -> Float[np.ndarray, "faces channels"]:
        self_scores = np.zeros((enrolled.size, len(self.decision.self_score_weights)), np.float32)
        # In batches, so that no matrix is quadratic in the number of faces.
        batches = np.arange(enrolled.size) // BATCH
        for batch in np.unique(batches) if self.ensemble.needs_self_scores else ():
            chosen = batches == batch
            scores = self.ensemble.score_channels(enrolled, faces.select(chosen))
            self_scores[chosen] = np.diagonal(scores[:, :, chosen], axis1=1, axis2=2).T
        return self_scores
