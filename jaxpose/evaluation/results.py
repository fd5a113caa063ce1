"""The results of an evaluation, and their computation from score files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpose.errors import DataError
from jaxpose.evaluation.measures.estimates import (
    Estimates,
    draw_people,
    estimate_metrics,
    subtract_estimates,
)
from jaxpose.evaluation.measures.score_files import read_scores, unify_people
from jaxpose.evaluation.measures.trials import Trials
from jaxpose.evaluation.report.settings import ReportConfig, SweepConfig, TableConfig


class System(NamedTuple):
    trials: Trials
    estimates: Estimates
    frames: Mapping[str, Estimates]
    """By the rule that fused each track's frames."""


class Sweep(NamedTuple):
    config: SweepConfig
    systems: Mapping[str, Sequence[Estimates]]
    """At each of the values."""


@dataclass(frozen=True)
class Results:
    title: str
    seed: int
    report: ReportConfig
    systems: Mapping[str, System]
    config: Mapping[str, Any]
    notes: Sequence[str] = ()
    """The protocol in words, and what a reader must know beside the figures."""
    tables: Mapping[str, TableConfig] = field(default_factory=dict)
    sweeps: Mapping[str, Sweep] = field(default_factory=dict)
    bases: Mapping[str, Mapping[str, Float[np.ndarray, "count y x"]]] = field(default_factory=dict)
    """Each stream's rows of pictures."""
    splits: Sequence[Mapping[str, Sequence[str]]] = ()
    """The people in each split, by role."""
    failures: Mapping[str, str] = field(default_factory=dict)
    unreadable: int = 0

    def compare_systems(self) -> dict[tuple[str, str], Estimates]:
        """Paired differences: of the configured pairs, or of each system and the first."""
        first, *others = self.systems
        pairs = self.report.compare or [(other, first) for other in others]
        return {
            (a, b): subtract_estimates(self.systems[a].estimates, self.systems[b].estimates)
            for a, b in pairs
        }


def measure_score_files(
    files: Sequence[Path],
    development: Sequence[Path] = (),
    report: ReportConfig = ReportConfig(),  # noqa: B008
    seed: int = 0,
    kaldi_trials: Path | None = None,
) -> Results:
    """Each file is a system. `development` has a file for each, or is empty."""
    if development and len(development) != len(files):
        raise DataError(f"give one development file per score file: {len(files)} of them")
    stems = [file.stem for file in files]
    names = stems if len(set(stems)) == len(stems) else [str(file) for file in files]
    everyone = unify_people([read_scores(file, kaldi_trials) for file in files])
    weights, systems = draw_people(len(everyone[0].people), report.resamples, seed), {}
    for index, (name, trials) in enumerate(zip(names, everyone, strict=True)):
        tuning = read_scores(development[index]) if development else None
        if tuning and len(both := np.intersect1d(tuning.people, trials.people)):
            raise DataError(f"{development[index]}: {str(both[0])!r} is in the test data too")
        systems[name] = System(trials, estimate_metrics(trials, report, weights, tuning), {})
    source = "the development files" if development else "the other half of the people"
    config = {"files": list(map(str, files)), "development": list(map(str, development))}
    notes = [f"Scores are read from files. HTER's threshold comes from {source}."]
    return Results(
        "Score files", seed, report, systems, config | {"report": report.model_dump()}, notes
    )
