"""The metrics of a set of trials. docs/metrics.md defines each."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxpose.errors import DataError
from jaxpose.evaluation.measures.curves import Claims, Curve, Figures, Weights, compute_error_curve
from jaxpose.evaluation.measures.trials import AS_STRANGER, FAILED, Trials

type Metric = Literal[
    "rank_1",
    "eer",
    "frr",
    "hter",
    "cllr",
    "open_set",
    "failure_to_acquire",
    "named_rightly",
    "strangers_named",
    "strangers_named_of_30",
    "strangers_named_of_5",
    "strangers_named_of_3",
    "strangers_named_of_1",
]


def compute_eer(
    scores: Float[np.ndarray, " *trials"], genuine: Bool[np.ndarray, " *trials"]
) -> float:
    """The mean of the two error rates, at the threshold that brings them closest."""
    if genuine.all() or not genuine.any() or np.isnan(scores).any():
        raise DataError("an equal error rate needs genuine and impostor scores, and no NaN")
    true, false = (Claims(x, np.zeros(len(x), int)) for x in (scores[genuine], scores[~genuine]))
    return compute_error_curve(true, false).compute_eer().item()


class _Searches(NamedTuple):
    """Each probe against all the templates that it met."""

    probes: Int[np.ndarray, " searches"]
    people: Int[np.ndarray, " searches"]
    own: Float[np.ndarray, " searches"]
    """The best genuine score; NaN for a stranger."""
    rival: Float[np.ndarray, " searches"]
    """The best impostor score; NaN if there is none."""
    ranks: Int[np.ndarray, " searches"]
    """From 1. An impostor with an equal score ranks ahead."""
    rivals: Int[np.ndarray, " searches"]


class Metrics:
    """The metrics of some trials. A metric that is undefined for them is omitted."""

    def __init__(self, trials: Trials, development: Trials | None = None) -> None:
        self.trials, self.development = trials, development
        own, claimed = trials.probes.people[trials.probe], trials.templates.people[trials.template]
        self.genuine = Claims(trials.scores, own).select(trials.genuine)
        self.impostor = Claims(trials.scores, own, claimed).select(~trials.genuine)

    def __call__(self, false_accept_rate: float, weights: Weights = None) -> dict[str, Figures]:
        return dict(self._measure(false_accept_rate, weights))

    @cached_property
    def curve(self) -> Curve | None:
        return _compute_curve(self.genuine, self.impostor)

    @cached_property
    def cmc(self) -> Float[np.ndarray, " ranks"] | None:
        """The share of enrolled people's probes that find them within each rank."""
        searches = self._searches
        mated = ~np.isnan(searches.own)
        if self.trials.are_pairs or not (mated.any() and searches.rivals[mated].all()):
            return None
        counts = np.bincount(searches.ranks[mated], minlength=searches.rivals[mated].max() + 2)
        return counts[1:].cumsum() / mated.sum()

    def _measure(self, rate: float, weights: Weights) -> Iterator[tuple[str, Figures]]:
        searches = self._searches
        outcomes = {name: each[searches.probes] for name, each in self.trials.outcomes.items()}
        if self.cmc is not None:
            mated = ~np.isnan(searches.own)
            firsts = np.where(searches.ranks == 1, searches.own, FAILED)
            hits = Claims(firsts, searches.people).select(mated)
            yield "rank_1", hits.average(weights, hits.values > FAILED)
        if self.curve:
            curve = (
                self.curve
                if weights is None
                else compute_error_curve(self.genuine, self.impostor, weights)
            )
            yield "eer", curve.compute_eer()
            yield "frr", curve.compute_frr_at(rate)
            if errors := self._errors_at_fixed_thresholds:
                yield "hter", (errors[0].average(weights) + errors[1].average(weights)) / 2
            costs = (
                _compute_cost(self.genuine, -1, weights),
                _compute_cost(self.impostor, 1, weights),
            )
            yield "cllr", (costs[0] + costs[1]) / 2
        if self.cmc is not None:
            # Without unenrolled probes, each probe is searched with its own person left out.
            best = outcomes.get(AS_STRANGER, searches.rival)
            strangers = Claims(best, searches.people).select(mated if mated.all() else ~mated)
            yield (
                "open_set",
                1 - compute_error_curve(hits, strangers, weights).compute_frr_at(rate),
            )
        failed = np.fmax(searches.own, searches.rival) == FAILED
        yield "failure_to_acquire", Claims(failed, searches.people).average(weights)
        for name, values in outcomes.items():
            claims = Claims(values, searches.people)
            if name != AS_STRANGER and (known := ~np.isnan(values)).any():
                yield name, claims.select(known).average(weights)

    @cached_property
    def _searches(self) -> _Searches:
        trials, size = self.trials, len(self.trials.probes.people)
        own, rival = np.full((2, size), np.nan)
        probe = trials.probe[~trials.genuine]
        np.fmax.at(own, trials.probe[trials.genuine], self.genuine.values)
        np.fmax.at(rival, probe, self.impostor.values)
        ahead = np.bincount(probe[self.impostor.values >= own[probe]], minlength=size)
        columns = trials.probes.people, own, rival, ahead + 1, np.bincount(probe, minlength=size)
        probes = np.flatnonzero(np.bincount(trials.probe))
        return _Searches(probes, *(column[probes] for column in columns))

    @cached_property
    def _errors_at_fixed_thresholds(self) -> tuple[Claims, Claims] | None:
        """Whether each genuine and impostor claim is an error, at a threshold from other people."""
        genuine, impostor = self.genuine, self.impostor
        assert impostor.second is not None
        if self.development:
            half, curves = np.zeros(len(self.trials.people), int), [Metrics(self.development).curve]
        else:
            # Alternate the clients, then the other people, so that both halves have each kind.
            half = np.zeros(len(self.trials.people), int)
            clients = np.union1d(genuine.first, impostor.second)
            half[clients[1::2]] = half[np.setdiff1d(impostor.first, clients)[1::2]] = 1
            impostor = impostor.select(half[impostor.first] == half[impostor.second])
            curves = [
                _compute_curve(
                    *(claims.select(half[claims.first] != side) for claims in (genuine, impostor))
                )
                for side in (0, 1)
            ]
        if None in curves:
            return None
        thresholds = np.array([curve.find_eer_threshold() for curve in curves if curve])
        return (
            genuine._replace(values=genuine.values < thresholds[half[genuine.first]]),
            impostor._replace(values=impostor.values >= thresholds[half[impostor.first]]),
        )


def _compute_curve(genuine: Claims, impostor: Claims) -> Curve | None:
    return (
        compute_error_curve(genuine, impostor)
        if len(genuine.values) and len(impostor.values)
        else None
    )


def _compute_cost(claims: Claims, sign: int, weights: Weights) -> Figures:
    """The mean Cllr cost in bits. A failure to acquire counts as a log-likelihood ratio of 0."""
    ratios = np.where(claims.values == FAILED, 0, claims.values).astype(float)
    return claims.average(weights, np.logaddexp(0, sign * ratios) / np.log(2))
