"""Thresholds and session penalties, fitted on held-out impostor trials."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np
from jaxtyping import Float

from jaxpose._numerics.arrays import concatenate_trees, index_tree
from jaxpose.poses import FRONTAL, POSES
from jaxpose.recognition.data.rows import ORIGINAL
from jaxpose.recognition.decision.model import (
    DecisionModel,
    FaceTerms,
    compare_all_faces,
    compare_sessions,
    compute_threshold,
    penalise_self_scores,
)
from jaxpose.recognition.decision.trials import TrialBlock

type Groups = dict[tuple[int, int | None], list[Float[np.ndarray, " trials"]]]
"""Impostors' ratios, by data set and pose."""

_MIN_FALSE_MATCHES, _RATE_MARGIN = 30, 1.3
"""Doddington's rule: with 30 errors, a rate is known within 30% at 90% confidence."""
_TAIL_RATE, _SESSION_RATE = 0.05, 0.001
"""A normal tail through the first rate is extended to the second: 1% in a gallery of ten."""


def fit_thresholds(model: DecisionModel, blocks: Sequence[TrialBlock]) -> DecisionModel:
    """At each rate, the highest threshold of any group that has enough trials to measure it.

    The groups are each data set, and its probes of each pose against its frontal references.
    """
    groups: Groups = defaultdict(list)
    for block in blocks:
        ratios, poses, chosen = (
            block.compute_ratios(model),
            block.faces.poses,
            block.plain_impostors,
        )
        groups[block.source, None].append(ratios[chosen])
        chosen &= poses[block.references] == FRONTAL
        for pose in range(len(POSES)):
            groups[block.source, pose].append(ratios[chosen & (poses == pose)[:, None]])
    rates = 0.5 ** np.arange(1, 30)
    thresholds = np.r_[0, np.full(len(rates) - 1, -np.inf)]
    for ratios in map(np.concatenate, groups.values()):
        if (measured := rates * len(ratios) >= _MIN_FALSE_MATCHES).any():
            quantiles = np.quantile(ratios, 1 - rates[measured] / _RATE_MARGIN)
            thresholds[measured] = np.maximum(thresholds[measured], quantiles)
    known = np.isfinite(thresholds)
    knots = np.array([np.log(rates[known]), np.maximum.accumulate(thresholds[known])], np.float32)
    return replace(model, log_rates=knots[0, ::-1], thresholds=knots[1, ::-1])


def raise_session_penalties(model: DecisionModel, blocks: Sequence[TrialBlock]) -> DecisionModel:
    """Raise each pose pair's session penalty until an unseen studio satisfies the rate.

    The network learns to recognise the studios of its training set, and discounts their strangers
    in a way that serves no other studio. So each face here gets the terms of an average photo.
    """
    unpenalised = replace(model, session_penalties=np.zeros_like(model.session_penalties))
    averages = _average_terms(model, blocks)
    groups: Groups = defaultdict(list)
    for block in blocks:
        faces = block.inputs.encode(model)[0]
        if not faces.sessions.any():  # Vectors that come from no photo have no measures.
            continue
        references = index_tree(faces, block.references)
        shared = block.plain_impostors & (
            compare_sessions(faces.add_column_axis(), references) == 1
        )
        pose_pairs = faces.poses[:, None] * len(POSES) + references.poses
        plain = index_tree(averages, faces.poses)._replace(poses=faces.poses)
        plain_references = penalise_self_scores(model, plain, block.self_scores)
        sides = plain, index_tree(plain_references, block.references)
        ratios = compare_all_faces(unpenalised, block.scores, *sides)
        for pose_pair in np.unique(pose_pairs[shared]).tolist():
            groups[block.source, pose_pair].append(ratios[shared & (pose_pairs == pose_pair)])
    penalties, threshold = (
        np.array(model.session_penalties),
        compute_threshold(model, _SESSION_RATE),
    )
    extent = NormalDist().inv_cdf(_SESSION_RATE) / NormalDist().inv_cdf(_TAIL_RATE)
    for (_, pose_pair), parts in groups.items():
        if len(ratios := np.concatenate(parts)) * _TAIL_RATE >= _MIN_FALSE_MATCHES:
            median, tail = np.quantile(ratios, [0.5, 1 - _TAIL_RATE])
            excess = median + extent * (tail - median) - threshold
            penalties[pose_pair] = max(penalties[pose_pair], excess)
    return replace(model, session_penalties=penalties)


def _average_terms(model: DecisionModel, blocks: Sequence[TrialBlock]) -> FaceTerms:
    """The mean terms of the original photos in each pose."""
    faces = concatenate_trees(
        [index_tree(b.inputs.encode(model)[0], b.faces.variants == ORIGINAL) for b in blocks]
    )
    members = np.equal.outer(range(len(POSES)), faces.poses)
    fractions = members / np.maximum(members.sum(1, keepdims=True), 1)
    return FaceTerms(*(fractions @ values for values in faces))
