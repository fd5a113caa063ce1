"""Where an experiment's data comes from, and loading it as a corpus."""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxpose.errors import DataError
from jaxpose.evaluation.data.corpus import Corpus
from jaxpose.evaluation.data.layouts import read_photos
from jaxpose.evaluation.data.lists import assign_role, read_pairs
from jaxpose.evaluation.data.photos import find_photos
from jaxpose.evaluation.data.selection import (
    collect_columns,
    match_samples,
    select_samples,
    use_given_eyes,
)
from jaxpose.evaluation.data.vectors import read_vectors
from jaxpose.evaluation.experiment import Experiment, ProtocolConfig
from jaxpose.evaluation.leaks import (
    check_cascade_unseen,
    check_people_disjoint,
    check_people_unseen,
)
from jaxpose.evaluation.splits import resolve_protocol
from jaxpose.progress import Progress
from jaxpose.recognition import Recognizer, Sample
from jaxpose.recognition.features import Window


class Loaded(NamedTuple):
    corpus: Corpus
    pairs: Int[np.ndarray, "pairs 2"] | None


@dataclass(frozen=True)
class Source:
    """With lists or pairs, `data` only trains, and so a trained model needs none."""

    data: Path | None = None
    enrolment: Path | None = None
    probes: Path | None = None
    pairs: Path | None = None

    @property
    def is_vectors(self) -> bool:
        return self.data is not None and self.data.suffix.lower() == ".npz"

    def make_key(self, experiment: Experiment) -> str:
        """Equal for experiments that load the same corpus."""
        return repr((experiment.data, experiment.frontend.name, _uses_only_eyes(experiment)))

    def load(
        self,
        experiment: Experiment,
        model: Recognizer | None,
        cache: Path | None,
        progress: Progress,
    ) -> Loaded:
        listed = self.pairs or self.enrolment or self.probes
        if bool(self.enrolment) != bool(self.probes) or (self.pairs and self.probes):
            raise DataError("give both an enrolment and a probe list, or else a list of pairs")
        if listed and model and self.data:
            raise DataError("with lists the data is for training, which a trained model skips")
        if not (self.data or (listed and model)):
            raise DataError("give the data; with lists or pairs, it is what to train on")
        if self.data and self.is_vectors:
            if listed or model:
                raise DataError("vectors take no model and no lists; give each row a role instead")
            return Loaded(read_vectors(self.data, experiment), None)
        samples = _read_samples(self.data, experiment) if self.data else []
        tests, pairs = samples, None
        if self.pairs:
            tests, pairs = read_pairs(self.pairs)
        elif self.enrolment and self.probes:
            tests = assign_role(read_photos(self.enrolment), "enrol")
            tests += assign_role(read_photos(self.probes), "probe")
        # People are checked before the slow search for faces, and each split again after it.
        protocol = experiment.protocol
        if listed:
            check_people_disjoint(samples, tests, protocol.namesakes)
            samples = tests + assign_role(samples, "train")
        elif model:
            samples = _drop_training_samples(samples, protocol)
        if model and (listed or protocol.split != "draws"):
            check_people_unseen(model, samples, protocol.namesakes)
        if experiment.frontend.name == "cascade":
            check_cascade_unseen(tests if listed else _drop_training_samples(samples, protocol))
        aligner = model.aligner if model else None
        return Loaded(find_photos(samples, aligner, experiment.front_end, cache, progress), pairs)


def _drop_training_samples(samples: list[Sample], protocol: ProtocolConfig) -> list[Sample]:
    columns = collect_columns(samples)
    protocol = resolve_protocol(columns, protocol)
    if protocol.split != "fixed":
        return samples
    enrols, probes = (
        match_samples(columns, m, True) for m in (protocol.enrolment, protocol.probes)
    )
    if not (enrols | probes).any():
        raise DataError("no photo matches protocol.enrolment or protocol.probes")
    return list(compress(samples, enrols | probes))


def _read_samples(data: Path, experiment: Experiment) -> list[Sample]:
    samples = read_photos(data, experiment.data.sets)
    samples = [samples[index] for index in select_samples(samples, experiment.data)]
    return list(map(use_given_eyes, samples)) if _uses_only_eyes(experiment) else samples


def _uses_only_eyes(experiment: Experiment) -> bool:
    return all(isinstance(f, Window) and f.warp == "eyes" for f in experiment.features.values())
