"""Identification and calibration figures from a matrix of probes × enrolled people."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.optimize import isotonic_regression

from jaxpose.evaluation.measures.metrics import compute_eer

type Scores = Float[np.ndarray, "probes people"]
"""Minus infinity where either photo gave no face."""
type NameRule = Callable[[Scores], Bool[np.ndarray, "probes people"]]


@dataclass(frozen=True)
class Search:
    scores: Scores
    genuine: Bool[np.ndarray, "probes people"]

    @staticmethod
    def from_names(scores: Scores, probes: Sequence[str], people: Sequence[str]) -> Search:
        return Search(scores, np.equal.outer(probes, people))

    def measure_naming(self, assign_names: NameRule) -> tuple[float, float]:
        """The share of enrolled people's probes with the right name, and of strangers with any."""
        names, enrolled = assign_names(self.scores), self.genuine.any(1)
        return (names & self.genuine).any(1)[enrolled].mean(), names.any(1)[~enrolled].mean()

    def add_strangers(self) -> Search:
        """Each probe once more, with its own person left out."""
        scores = np.vstack([self.scores, np.where(self.genuine, -np.inf, self.scores)])
        return Search(scores, np.vstack([self.genuine, np.zeros_like(self.genuine)]))

    def find_threshold(self, stranger_rate: float) -> float:
        """With hindsight: the lowest threshold that at most that share of the strangers pass."""
        best = np.sort(self.scores[~self.genuine.any(1)].max(1))[::-1]
        return float(best[int(stranger_rate * len(best))])

    @property
    def rank_1(self) -> float:
        first = make_threshold_rule(-np.inf)(self.scores)
        return (first & self.genuine).any(1)[self.genuine.any(1)].mean()

    @property
    def eer(self) -> float:
        """A failure to acquire is a false reject at every threshold."""
        return compute_eer(self.scores, self.genuine)

    def compute_cllr(self) -> tuple[float, float]:
        """Cllr, and its minimum under the best monotonic recalibration, over the faces found."""
        found = np.isfinite(self.scores)
        order = np.argsort(self.scores[found])
        ratios, genuine = self.scores[found][order], self.genuine[found][order]
        weights = np.where(genuine, 0.5 / genuine.sum(), 0.5 / (~genuine).sum())
        best = isotonic_regression(genuine.astype(float), weights=weights).x
        actual = weights @ np.logaddexp(0, np.where(genuine, -ratios, ratios)) / np.log(2)
        return actual, -weights @ np.log2(np.where(genuine, best, 1 - best))

    def count_strangers_named(
        self, assign_names: NameRule, galleries: Sequence[Int[np.ndarray, " size"]]
    ) -> tuple[int, int]:
        """Over those parts of the gallery: the searches of a stranger that gave a name, and all."""
        named = np.concatenate(
            [
                assign_names(self.scores[:, members][~self.genuine[:, members].any(1)]).any(1)
                for members in galleries
            ]
        )
        return int(named.sum()), len(named)


def make_threshold_rule(threshold: float) -> NameRule:
    """The best candidate is named if its score is above `threshold`."""
    return lambda scores: (
        (scores > threshold) & (scores.argmax(1)[:, None] == np.arange(scores.shape[1]))
    )
