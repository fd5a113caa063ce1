"""Photos as a corpus."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jaxpose.evaluation.data.corpus import Corpus, Indices, Observer
from jaxpose.evaluation.data.selection import collect_columns
from jaxpose.frontend.alignment.aligner import Aligner
from jaxpose.frontend.finding import FRONT_ENDS, FrontEnd
from jaxpose.frontend.landmarks.yaw import NOMINAL
from jaxpose.poses import bin_yaw
from jaxpose.progress import Progress
from jaxpose.recognition.config import FrontendConfig
from jaxpose.recognition.data.datasets import Sample
from jaxpose.recognition.data.subjects import Subject, find_subjects
from jaxpose.recognition.features.observation import observe_subjects
from jaxpose.recognition.training.pipeline import fit_aligner


@dataclass(frozen=True)
class Photos(Corpus):
    subjects: Mapping[int, Subject]
    aligner: Aligner | None
    """The aligner of a trained model under test."""

    def make_observer(self, training: Indices, config: FrontendConfig) -> Observer:
        aligner = self.aligner or fit_aligner([self.subjects[i] for i in training], config)
        return lambda features, chosen, labelled, augmentation=None, seed=0: observe_subjects(
            aligner,
            FRONT_ENDS[config.name],
            features,
            [self.subjects[i] for i in chosen],
            labelled,
            augmentation,
            seed,
        )


def find_photos(
    samples: Sequence[Sample],
    aligner: Aligner | None,
    front_end: FrontEnd,
    cache: Path | None,
    progress: Progress,
) -> Photos:
    outcome = find_subjects(samples, progress, cache, front_end)
    indices = {id(sample): index for index, sample in enumerate(samples)}
    subjects = {indices[id(subject.sample)]: subject for subject in outcome.found}
    described = [
        _estimate_labels(subjects[i]) if i in subjects else s for i, s in enumerate(samples)
    ]
    names = shorten_paths(samples)
    inferred = sum(subject.sample.pose is None for subject in outcome.found)
    given = sum(subject.sample.landmarks is not None for subject in outcome.found)
    notes = [
        f"{inferred} photos have no pose label, and are chosen and grouped by their estimated yaw."
        * bool(inferred),
        f"{given} photos have given landmarks in place of the front end's." * bool(given),
    ]
    return Photos(
        samples,
        collect_columns(described) | {"name": np.array(names)},
        [subjects[i].digest if i in subjects else None for i in range(len(samples))],
        {names[indices[id(sample)]]: cause for sample, cause, _ in outcome.rejected},
        sum(rejection.unreadable for rejection in outcome.rejected),
        [note for note in notes if note],
        subjects,
        aligner,
    )


def shorten_paths(samples: Sequence[Sample]) -> list[str]:
    """Paths relative to their common directory, so that a report does not reveal it."""
    paths = [Path(os.path.normpath(sample.path.absolute())) for sample in samples]
    shared = os.path.commonpath([path.parent for path in paths])
    return [path.relative_to(shared).as_posix() for path in paths]


def _estimate_labels(subject: Subject) -> Sample:
    sample = subject.sample
    yaw = round(NOMINAL(subject.face.head.yaw), 1) if sample.yaw is None else sample.yaw
    return replace(sample, yaw=yaw, pose=bin_yaw(yaw) if sample.pose is None else sample.pose)
