"""Each metric by group of probes: over the splits, and with intervals by bootstrap over people."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Shaped

from jaxpose._io.spreadsheets import parse_number
from jaxpose.evaluation.measures.curves import Figures, Weights
from jaxpose.evaluation.measures.metrics import Metrics
from jaxpose.evaluation.measures.trials import Trials, normalise_label
from jaxpose.evaluation.report.settings import ReportConfig

CONFIDENCE = 0.95
_MAX_ANGLES = 19
_ANGLE_STEP = 15


class Group(NamedTuple):
    column: str
    value: str


ALL = Group("all", "all")


@dataclass(frozen=True)
class Estimate:
    splits: tuple[float, ...]
    pooled: float | None = None
    """Of all the splits' trials together, as a score file gives it."""
    resamples: Figures = field(default_factory=lambda: np.empty(0))

    @property
    def value(self) -> float:
        return float(np.mean(self.splits))

    @property
    def deviation(self) -> float | None:
        return float(np.std(self.splits, ddof=1)) if len(self.splits) > 1 else None

    @property
    def interval(self) -> tuple[float, float] | None:
        drawn = self.resamples[np.isfinite(self.resamples)]
        if not len(drawn):
            return None
        low, high = np.quantile(drawn, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
        return float(low), float(high)


type Estimates = dict[Group, dict[str, Estimate]]


def draw_people(people: int, resamples: int, seed: int) -> Weights:
    if not resamples or people < 2:
        return None
    draws = np.random.default_rng(seed).multinomial(people, np.full(people, 1 / people), resamples)
    return np.ascontiguousarray(draws.T, np.float32)


def estimate_metrics(
    trials: Trials, config: ReportConfig, weights: Weights, development: Trials | None = None
) -> Estimates:
    """Systems that are measured under the same `weights` can be compared in pairs."""
    splits = trials.labels.get("split", np.zeros(len(trials.probes.names)))
    tuning = dict(list_groups(development, config)) if development else {}
    rate, estimates = config.false_accept_rate, {}
    for group, probes in list_groups(trials, config):
        others = development.select_probes(tuning.get(group, tuning[ALL])) if development else None
        parts = [
            Metrics(trials.select_probes(probes & (splits == s)), others)
            for s in np.unique(splits[probes])
        ]
        values = [part(rate) for part in parts]
        pooled = Metrics(trials.select_probes(probes), others)(rate) if parts[1:] else values[0]
        drawn = [] if weights is None else [part(rate, weights) for part in parts]
        estimates[group] = {
            metric: Estimate(
                tuple(split[metric].item() for split in values),
                pooled[metric].item() if metric in pooled else None,
                np.mean([split[metric] for split in drawn], 0) if drawn else np.empty(0),
            )
            for metric in values[0]
            if all(metric in split for split in values)
        }
    return estimates


def subtract_estimates(first: Estimates, second: Estimates) -> Estimates:
    """`first` minus `second`, paired by resample."""
    return {
        group: {
            metric: Estimate((a.value - b.value,), None, a.resamples - b.resamples)
            for metric, a in first[group].items()
            if (b := second[group].get(metric))
        }
        for group in first
        if group in second
    }


def list_groups(
    trials: Trials, config: ReportConfig
) -> Iterator[tuple[Group, Bool[np.ndarray, " probes"]]]:
    yield ALL, np.ones(len(trials.probes.names), bool)
    cells = {name: _normalise_column(name, column) for name, column in trials.labels.items()}
    for name in (name for name in config.by if name in cells):
        among = cells[name] != ""
        for other, value in config.at.items():
            if other != name and other in cells:
                among &= cells[other] == normalise_label(value)
        for value in sorted(set(cells[name][among].tolist()), key=_make_sort_key):
            yield Group(name, value), among & (cells[name] == value)


def _normalise_column(
    name: str, column: Shaped[np.ndarray, " probes"]
) -> Shaped[np.ndarray, " probes"]:
    """Normalise yaw and pitch labels, and quantise them if they are continuous measurements."""
    cells, indices = np.unique(column, return_inverse=True)
    values: Float[np.ndarray, " cells"] = np.array([parse_number(cell) for cell in cells])
    if name in ("yaw", "pitch") and (len(cells) > _MAX_ANGLES or (values % 0.5 > 0).any()):
        values = np.round(values / _ANGLE_STEP) * _ANGLE_STEP
    elif name not in ("yaw", "pitch"):
        return column
    return np.array(["" if math.isnan(value) else normalise_label(value) for value in values])[
        indices
    ]


def _make_sort_key(value: str) -> tuple[float, str]:
    return (math.inf if math.isnan(parse_number(value)) else parse_number(value)), value
