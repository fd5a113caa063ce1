"""From log-likelihood ratios to a name, or to "unknown"."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit, softmax

from jaxpose.errors import DataError
from jaxpose.recognition.decision.model import DecisionModel, compute_threshold


@dataclass(frozen=True)
class Candidate:
    identity: str
    score: float
    """The calibrated log-likelihood ratio, or under voting the fraction of the votes."""
    probability: float


@dataclass(frozen=True)
class Answer:
    identity: str | None
    """`None` for unknown."""
    candidates: tuple[Candidate, ...]
    """The best first."""


@dataclass(frozen=True)
class Decider:
    """The rule that names a face. In a closed set, everyone is taken to be enrolled."""

    model: DecisionModel
    names: Sequence[str]
    false_name_rate: float
    closed_set: bool = False
    top: int = 1

    def __post_init__(self) -> None:
        if self.top < 1:
            raise DataError(f"top must be at least 1; got {self.top}")
        if not 0 < self.false_name_rate < 1:
            raise DataError(
                f"the false name rate must be within 0 to 1; got {self.false_name_rate}"
            )

    @property
    def threshold(self) -> float:
        """A stranger is compared with each person, so the rate is divided by the gallery's size."""
        return compute_threshold(self.model, self.false_name_rate / len(self.names))

    def rules_out(self, ratio: float) -> bool:
        """Whether a match's probability at even prior odds is within the false name rate."""
        return bool(expit(ratio) <= self.false_name_rate)

    def assign_names(
        self, ratios: Float[np.ndarray, "faces people"]
    ) -> Bool[np.ndarray, "faces people"]:
        """A one-hot row for each face that is named, and an all-false row otherwise."""
        return self._accept(ratios) & (ratios.argmax(1)[:, None] == np.arange(len(self.names)))

    def remove_duplicate_names(
        self,
        names: Sequence[str | None],
        ratios: Sequence[float],
        get_simultaneous: Callable[[int], Iterable[int]],
    ) -> list[str | None]:
        """Of faces or clusters that share a frame and a name, only the likeliest keeps the name."""
        if self.closed_set:
            return list(names)
        kept: list[str | None] = [None] * len(names)
        for index in sorted(range(len(names)), key=lambda index: -ratios[index]):
            if all(kept[other] != names[index] for other in get_simultaneous(index)):
                kept[index] = names[index]
        return kept

    def __call__(
        self,
        ratios: Float[np.ndarray, " people"],
        scores: Float[np.ndarray, " people"] | None = None,
    ) -> Answer:
        """For one face or cluster. People are ranked by `scores`, or else by their `ratios`."""
        scores = ratios if scores is None else scores
        order = rank_people(ratios, scores)
        # Even odds that the face is enrolled at all, shared among the people.
        stranger = -np.inf if self.closed_set else np.log(len(self.names))
        probabilities = softmax(np.append(ratios.astype(float), stranger))
        candidates = tuple(
            Candidate(self.names[person], float(scores[person]), float(probabilities[person]))
            for person in order[: self.top]
        )
        return Answer(
            candidates[0].identity if self._accept(ratios)[order[0]] else None, candidates
        )

    def _accept(
        self, ratios: Float[np.ndarray, "*faces people"]
    ) -> Bool[np.ndarray, "*faces people"]:
        """A name must pass the threshold, and be likelier than all other names together."""
        return ((ratios > self.threshold) & (softmax(ratios, axis=-1) > 0.5)) | self.closed_set


def rank_people(
    ratios: Float[np.ndarray, " people"], scores: Float[np.ndarray, " people"]
) -> Int[np.ndarray, " people"]:
    return np.lexsort((-ratios, -scores))
