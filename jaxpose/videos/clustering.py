"""Stage 3, clustering: grouping tracks by person, by average linkage on log-likelihood ratios.

The gallery is not used. Two tracks that share a frame are two people, and are never merged.
"""

from collections.abc import Callable, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxpose._numerics.arrays import concatenate_trees, index_tree
from jaxpose.poses import POSES
from jaxpose.recognition.data.rows import select_first_faces
from jaxpose.recognition.decision.model import (
    DecisionModel,
    FaceTerms,
    compute_threshold,
    estimate_reliability,
    pool_sets,
)
from jaxpose.recognition.linking import EmbeddingLoader, LinkedTrack
from jaxpose.recognition.matcher import Matcher

_BATCH_TRACKS, _OPEN_CLUSTERS = 384, 640
"""Tracks are added in batches, and only the clusters with the most weight stay open to merges."""
BATCH_KEYFRAMES = 256
"""The maximum number of embeddings that are loaded at once to score keyframes one by one."""


class _Exemplars(NamedTuple):
    """The keyframes that represent each cluster: its most reliable one in each pose."""

    clusters: Int[np.ndarray, " faces"]
    """The index of the cluster's first track."""
    keyframe_ids: Int[np.ndarray, " faces"]
    terms: FaceTerms

    def keep_best(self, model: DecisionModel) -> _Exemplars:
        ranked = index_tree(
            self, np.argsort(-estimate_reliability(model, self.terms), kind="stable")
        )
        keys = ranked.clusters * len(POSES) + ranked.terms.poses
        return index_tree(ranked, select_first_faces(keys, np.ones(len(keys), bool)))


def cluster_tracks(
    matcher: Matcher, tracks: Sequence[LinkedTrack], load_embeddings: EmbeddingLoader
) -> list[list[LinkedTrack]]:
    """The tracks by person. Tracks and clusters stay in order of appearance."""
    labels, model = np.arange(len(tracks)), matcher.decision
    rate = matcher.config.decision.false_name_rate
    simultaneous = find_simultaneous([[track] for track in tracks])
    track_weights, kept = np.zeros(len(tracks)), list[_Exemplars]()
    for start in range(0, len(tracks), _BATCH_TRACKS):
        batch = dict(enumerate(tracks[start : start + _BATCH_TRACKS], start))
        new = _select_exemplars(matcher, batch, load_embeddings)
        np.maximum.at(track_weights, new.clusters, estimate_reliability(model, new.terms))
        faces = concatenate_trees([*kept, new])
        clusters, owners = np.unique(faces.clusters, return_inverse=True)
        rivals = labels[simultaneous]
        conflicts = np.zeros((len(clusters), len(clusters)), bool)
        conflicts[*np.searchsorted(clusters, rivals[:, np.isin(rivals, clusters).all(0)])] = True
        ratios = matcher.compare_within_session(load_embeddings(faces.keyframe_ids.tolist()))
        for _ in range(2):  # The references are pooled by cluster, and then the probes.
            ratios = pool_sets(model, ratios, faces.terms, owners, "frames").T
        targets = _merge_clusters(
            (ratios + ratios.T) / 2,
            np.bincount(labels, track_weights)[clusters],
            conflicts | conflicts.T,
            lambda comparisons: compute_threshold(model, rate / comparisons),
        )
        mapping = np.arange(len(tracks))
        mapping[clusters] = clusters[targets]
        labels = mapping[labels]
        faces = faces._replace(clusters=mapping[faces.clusters]).keep_best(model)
        candidates = np.unique(faces.clusters)
        order = np.argsort(-np.bincount(labels, track_weights)[candidates], kind="stable")
        kept = [index_tree(faces, np.isin(faces.clusters, candidates[order[:_OPEN_CLUSTERS]]))]
    by_label: dict[int, list[LinkedTrack]] = {}
    for track, label in zip(tracks, labels.tolist(), strict=True):
        by_label.setdefault(label, []).append(track)
    return list(by_label.values())


def find_simultaneous(clusters: Sequence[Sequence[LinkedTrack]]) -> Int[np.ndarray, "2 pairs"]:
    """The indices of every two clusters that share a frame, the lower first."""
    ranges = sorted(
        (*frame_range, index)
        for index, tracks in enumerate(clusters)
        for track in tracks
        for tracklet in track.tracklets
        for frame_range in tracklet.frame_ranges
    )
    firsts, stops, owners = np.array(ranges, int).reshape(-1, 3).T
    ends = np.array(np.searchsorted(firsts, stops))
    pairs = [(one, other) for one, end in enumerate(ends) for other in range(one + 1, end)]
    indices = np.array(pairs, int).reshape(-1, 2)
    return np.unique(np.sort(owners[indices]), axis=0).T


def _select_exemplars(
    matcher: Matcher, tracks: dict[int, LinkedTrack], load_embeddings: EmbeddingLoader
) -> _Exemplars:
    keyframes, parts = ((index, each) for index, t in tracks.items() for each in t.keyframes), []
    for batch in batched(keyframes, BATCH_KEYFRAMES, strict=False):
        indices, ids = np.transpose(batch)
        terms = matcher.encode_faces(load_embeddings(ids.tolist()))
        parts.append(_Exemplars(indices, ids, terms).keep_best(matcher.decision))
    return concatenate_trees(parts).keep_best(matcher.decision)


def _merge_clusters(
    ratios: Float[np.ndarray, "clusters clusters"],
    weights: Float[np.ndarray, " clusters"],
    conflicts: Bool[np.ndarray, "clusters clusters"],
    get_threshold: Callable[[int], float],
) -> Int[np.ndarray, " clusters"]:
    """The index of the cluster that each cluster is merged into.

    The best pair is merged while it passes the threshold for the number of remaining comparisons.
    """
    weights, targets = weights.copy(), np.arange(len(weights))
    ratios = np.where(conflicts | np.eye(len(weights), dtype=bool), -np.inf, ratios)
    for comparisons in range(len(weights) - 1, 0, -1):
        pair = sorted(divmod(int(ratios.argmax()), len(ratios)))
        kept, merged = pair
        if ratios[kept, merged] <= get_threshold(comparisons):
            break
        ratios[kept] = ratios[:, kept] = np.average(ratios[pair], 0, weights[pair])
        ratios[merged] = ratios[:, merged] = -np.inf
        weights[kept] += weights[merged]
        targets[targets == merged] = kept
    return targets
