"""A weighted sample of the held-out trials, on which the decision model is fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxpose.poses import POSES
from jaxpose.recognition.data.rows import CONDITIONS, FIRST_CONDITION, ORIGINAL
from jaxpose.recognition.decision.model import POSE_PAIR_COUNT
from jaxpose.recognition.decision.trials import TrialBlock

_KEPT_HARDEST = 80
"""Per class. A trial of a later rank is kept with a probability proportional to 1 / rank."""
_PLAIN, _ALTERED, _MIXED, _FIRST_SHARED = range(4)
"""The kinds of pair: two originals, an augmented copy, different conditions, one condition."""
_KIND_COUNT = _FIRST_SHARED + len(CONDITIONS)
_PLAIN_EMPHASIS = 4
"""Pairs of real photos weigh as much as several kinds of simulated ones."""


class Trials(NamedTuple):
    """Face indices refer to the concatenation of all blocks."""

    probes: Int[np.ndarray, " trials"]
    references: Int[np.ndarray, " trials"]
    scores: Float[np.ndarray, "trials streams"]
    genuine: Bool[np.ndarray, " trials"]
    weights: Float[np.ndarray, " trials"]
    """They sum to 1 in each class."""


def sample_trials(blocks: Sequence[TrialBlock], random: np.random.Generator) -> Trials:
    """Both classes weigh the same within each data set, pair of poses and kind of pair.

    Pose and condition then say nothing by themselves about who is who. A stratum that lacks
    either class is left out.
    """
    parts, strata, first_face = [], [], 0
    for block in blocks:
        labels, genuine = np.where(block.valid, _label_strata(block), -1), block.genuine
        deviations = block.scores.std((1, 2), keepdims=True)
        fused = (block.scores / np.where(deviations > 0, deviations, 1)).sum(0)
        for label in np.unique(labels):
            rows, columns = np.nonzero((labels == label) & (label >= 0))
            kept, weights = sample_by_rank(fused[rows, columns], genuine[rows, columns], random)
            rows, columns = rows[kept], columns[kept]
            sides = first_face + rows, first_face + block.references[columns]
            scores = block.scores[:, rows, columns].T
            parts.append(Trials(*sides, scores, genuine[rows, columns], weights))
            strata.append(np.full(len(kept), label))
        first_face += len(block.owners)
    trials = Trials(*map(np.concatenate, zip(*parts, strict=True)))
    labels, stratum = np.unique(np.concatenate(strata), return_inverse=True)
    classes = 2 * stratum + trials.genuine
    counts = np.bincount(classes, trials.weights, 2 * len(labels))
    emphasis = np.where(labels % _KIND_COUNT == _PLAIN, _PLAIN_EMPHASIS, 1)
    fractions = emphasis * counts.reshape(-1, 2).min(1) ** 0.5
    weights = trials.weights / counts[classes] * fractions[stratum] / max(fractions.sum(), 1)
    return Trials(*(values[weights > 0] for values in trials._replace(weights=np.float32(weights))))


def sample_by_rank(
    scores: Float[np.ndarray, " trials"],
    genuine: Bool[np.ndarray, " trials"],
    random: np.random.Generator,
) -> tuple[Int[np.ndarray, " kept"], Float[np.ndarray, " kept"]]:
    """Importance sampling toward the errors. Returns the kept trials and their weights."""
    ranks = np.empty(len(scores))
    for members, sign in ((np.flatnonzero(genuine), 1), (np.flatnonzero(~genuine), -1)):
        ranks[members[np.argsort(sign * scores[members])]] = np.arange(1, len(members) + 1)
    probabilities = np.minimum(_KEPT_HARDEST / ranks, 1)
    kept = np.flatnonzero(random.random(len(scores)) < probabilities)
    return kept, 1 / probabilities[kept]


def _label_strata(block: TrialBlock) -> Int[np.ndarray, "faces references"]:
    poses, variants = block.faces.poses, block.faces.variants
    probe, reference = variants[:, None], variants[block.references]
    highest = np.maximum(probe, reference)
    kinds = np.select(
        [highest == ORIGINAL, highest < FIRST_CONDITION, probe != reference],
        [_PLAIN, _ALTERED, _MIXED],
        _FIRST_SHARED + (highest - FIRST_CONDITION) % len(CONDITIONS),
    )
    pose_pairs = poses[:, None] * len(POSES) + poses[block.references]
    return (block.source * POSE_PAIR_COUNT + pose_pairs) * _KIND_COUNT + kinds
