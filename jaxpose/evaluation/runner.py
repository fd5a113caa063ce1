"""Running an experiment and its sweeps, with nothing computed twice."""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from jaxpose._numerics.threads import CORE_COUNT
from jaxpose.evaluation.data.corpus import Corpus
from jaxpose.evaluation.experiment import Experiment
from jaxpose.evaluation.measures.trials import Side, Trials
from jaxpose.evaluation.scoring import ObservedSplit, Scored
from jaxpose.evaluation.splits import Split
from jaxpose.progress import Progress
from jaxpose.recognition import Recognizer, RecognizerConfig
from jaxpose.recognition.training.pipeline import encode_training_identities

_WORKERS = min(CORE_COUNT, 4)
"""One job leaves cores idle while it compiles, and between its small products."""


class Job(NamedTuple):
    """A whole recogniser to calibrate, or one stream whose raw scores systems add up."""

    config: RecognizerConfig
    calibrate: bool

    @property
    def inputs(self) -> Hashable:
        """Equal for jobs that read the same observations."""
        return tuple(self.config.features.items()), self.config.augmentation

    @property
    def key(self) -> str:
        """Equal for jobs that give the same scores, whatever their streams are called."""
        streams = [stream.model_dump() for stream in self.config.streams.values()]
        return repr((self.calibrate, streams, self.config.model_dump(exclude={"streams"})))


def list_jobs(experiment: Experiment, system: str) -> list[Job]:
    streams = experiment.systems[system]
    parts = [streams] if experiment.calibrate else [(name,) for name in streams]
    if not experiment.calibrate:  # Only the decision model learns from simulated conditions.
        augmentation = experiment.augmentation.model_copy(update={"conditions": ()})
        experiment = experiment.model_copy(update={"augmentation": augmentation})
    return [Job(experiment.make_recognizer_config(part), experiment.calibrate) for part in parts]


@dataclass
class Runner:
    """Scores jobs on one corpus under one protocol and seed."""

    corpus: Corpus
    splits: Sequence[Split]
    experiment: Experiment
    model: Recognizer | None
    done: dict[str, list[Scored]] = field(default_factory=lambda: defaultdict(list))

    def run(self, jobs: Iterable[Job], progress: Progress) -> None:
        unique = list({job.key: job for job in jobs}.values())
        stopped, pool = threading.Event(), ThreadPoolExecutor(_WORKERS)
        waiting: list[tuple[Job, Future[Scored]]] = []

        def check_cancelled(*_: object) -> None:
            if stopped.is_set():
                raise CancelledError

        def run_job(observed_split: ObservedSplit, job: Job) -> Scored:
            if self.model:
                return observed_split.score(replace(self.model, config=job.config))
            return observed_split.score(
                observed_split.train(*job, self.experiment.seed, check_cancelled)
            )

        def collect_results(leave: int) -> None:
            while len(waiting) > leave:
                job, future = waiting.pop(0)
                scored, earlier = future.result(), self.done[job.key]
                # Only the first split's models are drawn.
                earlier.append(scored._replace(ensemble=None) if earlier else scored)
                finished = sum(map(len, self.done.values()))
                progress("Training and scoring", finished, len(unique) * len(self.splits))

        try:
            progress("Training and scoring", 0, len(unique) * len(self.splits))
            for observed_split, members in self._observe_splits(unique):
                waiting += [(job, pool.submit(run_job, observed_split, job)) for job in members]
                del observed_split
                # The next features are computed while the last jobs run, which bounds memory.
                collect_results(leave=_WORKERS - 1)
            collect_results(leave=0)
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)

    def collect_trials(self, jobs: Sequence[Job], columns: Iterable[str]) -> Trials:
        """The trials of all splits, with the jobs' summed scores and labels in `columns`."""
        labels, splits = self.corpus.columns, self.splits
        sides = [split.probes for split in splits], [split.first_samples for split in splits]
        probed, enrolled = (np.concatenate(side) for side in sides)
        people = np.unique(labels["identity"][np.r_[probed, enrolled]])
        counts = np.array([list(map(len, side)) for side in sides])
        numbers = [np.repeat(np.arange(len(splits)) + 1, each).astype(str) for each in counts]
        probes, templates = (
            Side(
                _make_names_unique(labels["name"][chosen], split, len(splits)),
                np.searchsorted(people, labels["identity"][chosen]),
            )
            for chosen, split in zip((probed, enrolled), numbers, strict=True)
        )
        starts = (counts.cumsum(1) - counts).T[..., None]
        claims = np.hstack([s.claims + start for s, start in zip(splits, starts, strict=True)])
        results = [self.done[job.key] for job in jobs]
        scores = np.sum([np.concatenate([part.scores for part in job]) for job in results], 0)
        described = {name: labels[name][probed] for name in columns} | {"split": numbers[0]}
        are_pairs = splits[0].pairs
        if are_pairs:  # All folds of pairs share one trained model, and so one `Split`.
            described["split"] = labels["fold"][probed]
        outcomes = {
            name: np.concatenate([part.outcomes[name] for part in results[0]])
            for name in results[0][0].outcomes
            if all(name in part.outcomes for part in results[0])
        }
        return Trials(
            people, probes, templates, claims[0], claims[1], scores, described, outcomes, are_pairs
        )

    def _observe_splits(self, jobs: Sequence[Job]) -> Iterator[tuple[ObservedSplit, list[Job]]]:
        labelled = self.experiment.protocol.poses == "labelled"
        for split in self.splits:
            if not self.model:
                encode_training_identities([self.corpus.samples[i] for i in split.training])
            for alike in group_items(jobs, lambda job: job.config.frontend):
                observe = self.corpus.make_observer(split.training, alike[0].config.frontend)
                for members in group_items(alike, lambda job: job.inputs):
                    config, seed = members[0].config, None if self.model else self.experiment.seed
                    yield (
                        ObservedSplit.prepare(self.corpus, split, observe, config, labelled, seed),
                        members,
                    )


def group_items[Item](items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _make_names_unique(names: np.ndarray, splits: np.ndarray, count: int) -> np.ndarray:
    """Bob identifies probes by name alone, and a photo can be tested in several splits."""
    seen: dict[str, int] = defaultdict(int)
    distinct = []
    for name, split in zip(names.tolist(), splits.tolist(), strict=True):
        name = f"{split}/{name}" if count > 1 else name
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return np.array(distinct)
