"""From an experiment and its data to its results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxpose.errors import ConfigError
from jaxpose.evaluation.data.selection import get_column
from jaxpose.evaluation.data.source import Source
from jaxpose.evaluation.description import describe_protocol, list_people
from jaxpose.evaluation.experiment import Experiment
from jaxpose.evaluation.loading import override_setting
from jaxpose.evaluation.measures.estimates import Estimates, draw_people, estimate_metrics
from jaxpose.evaluation.measures.frames import fuse_tracks
from jaxpose.evaluation.measures.trials import Trials
from jaxpose.evaluation.results import Results, Sweep, System
from jaxpose.evaluation.runner import Runner, group_items, list_jobs
from jaxpose.evaluation.splits import make_splits
from jaxpose.progress import Progress, ignore_progress
from jaxpose.recognition import Recognizer

_BASES = 9


class _SweepPoint(NamedTuple):
    """The experiment itself, or one value of a sweep."""

    experiment: Experiment
    systems: Sequence[str]
    sweep: str | None = None
    value_index: int = 0


def evaluate(
    experiment: Experiment,
    source: Source,
    model: Recognizer | None = None,
    cache: Path | None = None,
    progress: Progress = ignore_progress,
) -> Results:
    """Train on each split, or take the trained `model`, and measure every system and sweep."""
    points = [_SweepPoint(experiment, list(experiment.systems))]
    for name, sweep in experiment.sweeps.items():
        for index, value in enumerate(sweep.values):
            changed = override_setting(experiment, sweep.key, value)
            if changed.systems.keys() != experiment.systems.keys():
                raise ConfigError(f"{sweep.key}: a sweep cannot add or remove systems")
            points.append(_SweepPoint(changed, sweep.systems or points[0].systems, name, index))
    _check_settings_apply(points, source, model)
    if not source.is_vectors:
        experiment.load_networks()
    swept: dict[tuple[str | None, str], dict[int, Estimates]] = defaultdict(dict)
    main = None
    for runner, members in _create_runners(points, source, model, cache, progress):
        jobs = (
            job for p in members for system in p.systems for job in list_jobs(p.experiment, system)
        )
        for point in members:
            _list_report_columns(runner, point.experiment)
        runner.run(jobs, progress)
        main = main or runner
        for point in members:
            for system in point.systems if point.sweep else ():
                trials = _collect_trials(runner, point.experiment, system)
                found = estimate_metrics(trials, point.experiment.report, None)
                swept[point.sweep, system][point.value_index] = found
    assert main is not None
    sweeps = {
        name: Sweep(
            config, {s: [at[p] for p in sorted(at)] for (n, s), at in swept.items() if n == name}
        )
        for name, config in experiment.sweeps.items()
    }
    return Results(
        experiment.title,
        experiment.seed,
        experiment.report,
        dict(_measure_systems(main, experiment, progress)),
        experiment.model_dump(mode="json"),
        describe_protocol(experiment, main.corpus, main.splits, trained=model is not None),
        experiment.tables,
        sweeps,
        {} if source.is_vectors else dict(_draw_bases(main, experiment)),
        [list_people(main.corpus, split, trained=model is not None) for split in main.splits],
        main.corpus.failures,
        main.corpus.unreadable,
    )


def _check_settings_apply(
    points: Sequence[_SweepPoint], source: Source, model: Recognizer | None
) -> None:
    first = points[0].experiment
    for experiment, *_ in points:
        if model and not _matches_trained_model(experiment, model):
            raise ConfigError("a trained model's settings cannot be changed; evaluate its config")
        front_end = experiment.frontend, experiment.features
        if source.is_vectors and front_end != (first.frontend, first.features):
            raise ConfigError("a file of vectors fixes the features; sweep them on photos")


def _matches_trained_model(experiment: Experiment, model: Recognizer) -> bool:
    """Whether every system equals `model`, apart from settings that training does not use."""
    free = {"decision": experiment.decision}
    streams = tuple(model.config.streams)
    return (
        experiment.calibrate
        and experiment.make_recognizer_config() == model.config.model_copy(update=free)
        and all(system == streams for system in experiment.systems.values())
    )


def _create_runners(
    points: Sequence[_SweepPoint],
    source: Source,
    model: Recognizer | None,
    cache: Path | None,
    progress: Progress,
) -> Iterator[tuple[Runner, list[_SweepPoint]]]:
    """One runner for each set of points with the same splits, the base experiment's first."""
    for same_data in group_items(points, lambda point: source.make_key(point.experiment)):
        corpus, pairs = source.load(same_data[0].experiment, model, cache, progress)
        for members in group_items(
            same_data, lambda p: repr((p.experiment.protocol, p.experiment.seed))
        ):
            experiment = members[0].experiment
            splits = make_splits(corpus, pairs, experiment, model)
            yield Runner(corpus, splits, experiment, model), members


def _list_report_columns(runner: Runner, experiment: Experiment) -> list[str]:
    """The labels that the report reads. Raises if the data lacks one."""
    protocol, report = experiment.protocol, experiment.report
    names = [*report.by, *report.at, *(protocol.track_columns if protocol.frame_rules else ())]
    for name in names:
        get_column(runner.corpus.columns, name)
    return names


def _collect_trials(runner: Runner, experiment: Experiment, system: str) -> Trials:
    return runner.collect_trials(
        list_jobs(experiment, system), _list_report_columns(runner, experiment)
    )


def _measure_systems(
    runner: Runner, experiment: Experiment, progress: Progress
) -> Iterator[tuple[str, System]]:
    protocol, report = experiment.protocol, experiment.report
    for done, name in enumerate(experiment.systems, 1):
        trials, frames = _collect_trials(runner, experiment, name), {}
        weights = draw_people(len(trials.people), report.resamples, experiment.seed)
        for rule in protocol.frame_rules:
            fused = estimate_metrics(
                fuse_tracks(trials, rule, protocol.track_columns), report, weights
            )
            # Votes and products rank people, but cannot be thresholded.
            frames[str(rule)] = {
                group: {"rank_1": found["rank_1"]}
                for group, found in fused.items()
                if "rank_1" in found
            }
        yield name, System(trials, estimate_metrics(trials, report, weights), frames)
        progress("Resampling", done, len(experiment.systems))


def _draw_bases(
    runner: Runner, experiment: Experiment
) -> Iterator[tuple[str, dict[str, Float[np.ndarray, "count y x"]]]]:
    expected = set(
        experiment.streams if experiment.report.bases is None else experiment.report.bases
    )
    for job in (job for system in experiment.systems for job in list_jobs(experiment, system)):
        ensemble = runner.done[job.key][0].ensemble
        assert ensemble is not None
        for name, stream in zip(job.config.streams, ensemble.streams, strict=True):
            if name in expected:
                expected.remove(name)
                feature = experiment.features[stream.settings.feature]
                if rows := stream.settings.bases(stream.model, _BASES):
                    yield name, {row: feature.pictures(vectors) for row, vectors in rows.items()}
