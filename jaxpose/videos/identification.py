"""Stage 4, identification: naming each cluster, at an error rate that suits any video length.

A stranger is compared with every name, and an absent person with every cluster. So each pair is
held to the false name rate divided by the gallery's size, or to the cluster's allocation of that
rate if it is lower.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxpose._numerics.arrays import concatenate_trees, index_tree
from jaxpose._numerics.padding import pad_rows, round_up_size
from jaxpose.fusion import compute_frame_support
from jaxpose.poses import POSES
from jaxpose.recognition import Answer, Gallery
from jaxpose.recognition.data.rows import Embeddings
from jaxpose.recognition.decision.model import (
    FaceTerms,
    compute_threshold,
    estimate_reliability,
    pool_sets,
)
from jaxpose.recognition.decision.rule import Decider, rank_people
from jaxpose.recognition.linking import EmbeddingLoader, LinkedTrack
from jaxpose.recognition.matcher import Matcher
from jaxpose.videos.clustering import BATCH_KEYFRAMES, find_simultaneous
from jaxpose.videos.results import Flaw

USABLE_QUALITY, _USABLE_SIZE = 0.6, 32
_NEAR_MISS_PROBABILITY = 0.2
_MAX_TRACK_FACES = 64
"""A longer track is scored on this many faces, evenly spaced."""
_PROFILE = POSES.index("profile")


class ClusterDecision(NamedTuple):
    tracks: list[LinkedTrack]
    answer: Answer
    near_miss: bool
    flaw: Flaw | None


class _ScoredFaces(NamedTuple):
    ratios: Float[np.ndarray, "faces people"]
    terms: FaceTerms
    quality: Float[np.ndarray, " faces"]
    pose_weights: Float[np.ndarray, " faces"]
    reliability: Float[np.ndarray, " faces"]


class _Candidate(NamedTuple):
    """A cluster with its decision, before the correction for the number of clusters."""

    tracks: list[LinkedTrack]
    answer: Answer
    ratio: float
    """The log-likelihood ratio of its best candidate."""
    reliability: float
    """The reliability of its best face."""
    flaw: Flaw | None


def identify_clusters(
    matcher: Matcher,
    clusters: Sequence[list[LinkedTrack]],
    load_embeddings: EmbeddingLoader,
    gallery: Gallery,
    decider: Decider,
) -> list[ClusterDecision]:
    """Clusters that share a frame get the same name only in a closed set."""
    candidates: list[_Candidate] = []
    for tracks in clusters:
        sampled = [[*t.keyframes][:: -(-len(t.keyframes) // _MAX_TRACK_FACES)] for t in tracks]
        batches = batched(np.concatenate(sampled).tolist(), BATCH_KEYFRAMES, strict=False)
        faces = concatenate_trees(
            [_score_faces(matcher, load_embeddings(ids), gallery) for ids in batches]
        )
        owners = np.repeat(np.arange(len(tracks)), list(map(len, sampled)))
        candidates += _split_inconsistent_tracks(matcher, decider, tracks, faces, owners)
    candidates.sort(key=lambda candidate: (candidate.tracks[0].start, candidate.tracks[0].id))
    near_threshold, decisions = compute_threshold(decider.model, decider.false_name_rate), []
    for candidate, name in zip(candidates, _confirm_names(candidates, decider), strict=True):
        tracks, answer, ratio, _, flaw = candidate
        near = ratio > near_threshold and answer.candidates[0].probability > _NEAR_MISS_PROBABILITY
        answer = replace(answer, identity=name)
        decisions.append(ClusterDecision(tracks, answer, near and not name, None if name else flaw))
    return decisions


def _score_faces(matcher: Matcher, faces: Embeddings, gallery: Gallery) -> _ScoredFaces:
    terms = matcher.encode_faces(faces)
    weights = np.take(matcher.config.fusion.pose_weights, faces.poses)
    reliability = estimate_reliability(matcher.decision, terms)
    return _ScoredFaces(
        matcher.compute_ratios(faces, gallery), terms, faces.quality, weights, reliability
    )


def _split_inconsistent_tracks(
    matcher: Matcher,
    decider: Decider,
    tracks: list[LinkedTrack],
    faces: _ScoredFaces,
    owners: Int[np.ndarray, " faces"],
) -> Iterator[_Candidate]:
    """Decide the cluster, after splitting off each track that contradicts its best name."""
    model, priors, open_set = (
        matcher.decision,
        faces.pose_weights,
        replace(decider, closed_set=False),
    )
    by_track = pool_sets(model, faces.ratios.T, faces.terms, owners, "frames", priors)
    # Separate tracks are separate sightings, which pool as photos do, each with its best face.
    order = np.lexsort((-priors * faces.reliability, owners))
    leaders = order[np.searchsorted(owners, np.arange(len(tracks)))]

    def pool_tracks(labels: Int[np.ndarray, " tracks"]) -> Float[np.ndarray, "sets people"]:
        terms = index_tree(faces.terms, leaders)
        return pool_sets(model, by_track, terms, labels, "photos", priors[leaders]).T

    parts = np.zeros(len(tracks), int)
    (whole,) = pool_tracks(parts)
    best = int(whole.argmax())
    for index, own in enumerate(by_track.T):
        ruled_out = whole[best] > 0 and decider.rules_out(own[best])
        if ruled_out or open_set(own).identity not in (None, decider.names[best]):
            parts[index] = index + 1
    parts = np.unique(parts, return_inverse=True)[1]
    for part, ratios in enumerate(pool_tracks(parts)):
        members = [track for track, own in zip(tracks, parts, strict=True) if own == part]
        own_faces = index_tree(faces, parts[owners] == part)
        yield _decide_cluster(matcher, decider, members, own_faces, ratios)


def _decide_cluster(
    matcher: Matcher,
    decider: Decider,
    tracks: list[LinkedTrack],
    faces: _ScoredFaces,
    ratios: Float[np.ndarray, " people"],
) -> _Candidate:
    reliability, scores = faces.reliability, ratios
    if matcher.config.fusion.frames == "voting":
        padded = pad_rows(faces.ratios, round_up_size(max(len(reliability), 256)))
        votes = np.asarray(compute_frame_support(padded, "voting"))[: len(reliability)]
        scores = np.average(votes, 0, reliability * faces.pose_weights)
    ratio = float(ratios[rank_people(ratios, scores)[0]])
    flaw = _find_flaw(tracks, faces)
    return _Candidate(tracks, decider(ratios, scores), ratio, reliability.max(), flaw)


def _find_flaw(tracks: Sequence[LinkedTrack], faces: _ScoredFaces) -> Flaw | None:
    if not (usable := faces.quality >= USABLE_QUALITY).any():
        size = max(keyframe.size for track in tracks for keyframe in track.keyframes.values())
        return "small" if size < _USABLE_SIZE else "poor"
    return "turned" if (faces.terms.poses[usable] == _PROFILE).all() else None


def _confirm_names(candidates: Sequence[_Candidate], decider: Decider) -> list[str | None]:
    """The names that pass the multiple-comparison threshold and are unique in their frames."""
    names = [candidate.answer.identity for candidate in candidates]
    if decider.closed_set:
        return names
    # The false name rate is allocated to clusters, half by reliability and half by duration.
    by_face = np.array([candidate.reliability for candidate in candidates], float)
    by_time = by_face * [sum(t.end - t.start for t in each.tracks) for each in candidates]
    rates = decider.false_name_rate * (by_face / by_face.sum() + by_time / by_time.sum()) / 2
    # Once a person is confirmed, their other clusters need only the ordinary threshold.
    seen = {
        name
        for name, candidate, rate in zip(names, candidates, rates, strict=True)
        if name and candidate.ratio > compute_threshold(decider.model, rate)
    }
    firsts, seconds = find_simultaneous([candidate.tracks for candidate in candidates])
    return decider.remove_duplicate_names(
        [name if name in seen else None for name in names],
        [candidate.ratio for candidate in candidates],
        lambda index: [*seconds[firsts == index], *firsts[seconds == index]],
    )
