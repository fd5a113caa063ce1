"""Error rates as a function of the threshold, on the test set or on bootstrap resamples."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array
from scipy.special import ndtr

type Weights = Float[np.ndarray, "people resamples"] | None
"""Each person's count in each resample. `None` means the original sample."""
type Figures = Float[np.ndarray, " resamples"]

_QUANTILES = ndtr(np.linspace(-4.5, 4.5, 257))
_BLOCK = 1 << 22


class Claims(NamedTuple):
    """Values that each depend on one or two people. A resample weights them by its counts."""

    values: Float[np.ndarray, " claims"]
    first: Int[np.ndarray, " claims"]
    second: Int[np.ndarray, " claims"] | None = None

    def select(self, kept: Bool[np.ndarray, " claims"]) -> Claims:
        return Claims(*(None if part is None else part[kept] for part in self))  # type: ignore[arg-type]

    def average(
        self, weights: Weights, values: Float[np.ndarray, " claims"] | None = None
    ) -> Figures:
        """The weighted mean of `values`, or of `self.values`. NaN if a resample draws no claim."""
        values = self.values if values is None else values
        if weights is None:
            return np.array([np.mean(values, dtype=float)])
        bins = np.zeros(len(values), int)
        return _divide_or_nan(
            self.sum_bins(bins, 1, weights, values)[0], self.sum_bins(bins, 1, weights)[0]
        )

    def sum_bins(
        self,
        bins: Int[np.ndarray, " claims"],
        count: int,
        weights: Float[np.ndarray, "people resamples"],
        values: Float[np.ndarray, " claims"] | None = None,
    ) -> Float[np.ndarray, "count resamples"]:
        """The weighted sum of `values`, or the weight, in each bin."""
        people, amounts = len(weights), np.ones(len(bins), np.float32)
        amounts = amounts if values is None else values.astype(np.float32)
        if self.second is None:
            return csr_array((amounts, (bins, self.first)), (count, people)) @ weights
        # One sparse product sums over the second person, for each bin and first person.
        cells, rows = np.unique(bins * people + self.first, return_inverse=True)
        inner = csr_array((amounts, (rows, self.second)), (len(cells), people))
        totals, step = np.zeros((count, weights.shape[1])), max(_BLOCK // weights.shape[1], 1)
        for start in range(0, len(cells), step):
            own, first = np.divmod(cells[start : start + step], people)
            products = (inner[start : start + step] @ weights) * weights[first]
            members = np.ones(len(own), np.float32), (own, np.arange(len(own)))
            totals += csr_array(members, (count, len(own))) @ products
        return totals


class Curve(NamedTuple):
    """A claim is accepted at or above the threshold, so tied scores fall on one side together."""

    thresholds: Float[np.ndarray, " points"]
    false_accepts: Float[np.ndarray, "points resamples"]
    false_rejects: Float[np.ndarray, "points resamples"]
    closest: Int[np.ndarray, " resamples"]
    """The point at which the two rates are most nearly equal."""

    def compute_eer(self) -> Figures:
        both = self.false_accepts + self.false_rejects
        return both[self.closest, np.arange(both.shape[1])] / 2

    def find_eer_threshold(self) -> float:
        """Midway between the equal-error point's score and the next lower score."""
        (point,) = self.closest
        around = self.thresholds[max(point - 1, 0) : point + 1]
        finite = around[np.isfinite(around)]
        return float(finite.mean()) if len(finite) else np.inf

    def compute_frr_at(self, false_accept_rate: float) -> Figures:
        """The lowest false reject rate among thresholds that satisfy `false_accept_rate`."""
        return np.where(self.false_accepts > false_accept_rate, 1, self.false_rejects).min(0)


def compute_error_curve(genuine: Claims, impostor: Claims, weights: Weights = None) -> Curve:
    """At every distinct score; for resamples, at a few hundred quantiles of each kind."""
    if weights is None:
        return _compute_exact_curve(np.sort(genuine.values), np.sort(impostor.values))
    indices = (
        np.sort(claims.values)[(_QUANTILES * len(claims.values)).astype(int)]
        for claims in (genuine, impostor)
    )
    thresholds = np.unique(np.concatenate([*indices, [np.inf]]))

    def compute_fraction_below(claims: Claims) -> Float[np.ndarray, "points resamples"]:
        bins = np.searchsorted(thresholds, claims.values, "right")
        running = claims.sum_bins(bins, len(thresholds) + 1, weights).cumsum(0)
        return _divide_or_nan(running[:-1], running[-1])

    rejects, accepts = compute_fraction_below(genuine), 1 - compute_fraction_below(impostor)
    return Curve(thresholds, accepts, rejects, np.abs(accepts - rejects).argmin(0))


def _compute_exact_curve(
    true: Float[np.ndarray, " true"], false: Float[np.ndarray, " false"]
) -> Curve:
    thresholds = np.unique(np.concatenate([true, false, [np.inf]]))
    rejected, passed = np.searchsorted(true, thresholds), np.searchsorted(false, thresholds)
    # Ties are broken as in bob.measure: by the rounding of its running sums, and then in favour of
    # the later point, unless that point exhausts the genuine or the impostor scores.
    rising = np.cumsum(np.r_[0, np.full(len(true), 1 / len(true))])[rejected]
    falling = np.cumsum(np.r_[1, np.full(len(false), -1 / len(false))])[passed]
    gaps = np.abs(rising - falling)
    end = int(np.argmax((rejected == len(true)) | (passed == len(false))))
    closest = end - 1 - gaps[:end][::-1].argmin()
    closest = end if gaps[end] < gaps[closest] else closest
    accepts, rejects = (len(false) - passed) / len(false), rejected / len(true)
    return Curve(thresholds, accepts[:, None], rejects[:, None], np.array([closest]))


def _divide_or_nan(part: Float[np.ndarray, "..."], whole: Figures) -> Float[np.ndarray, "..."]:
    return part / np.where(whole > 0, whole, np.nan)
