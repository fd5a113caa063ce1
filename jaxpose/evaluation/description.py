"""Describing the protocol that was run, for the report."""

from collections.abc import Sequence

import numpy as np

from jaxpose.evaluation.data.corpus import Corpus
from jaxpose.evaluation.data.vectors import Vectors
from jaxpose.evaluation.experiment import Experiment
from jaxpose.evaluation.measures.trials import normalise_label
from jaxpose.evaluation.splits import Split, resolve_protocol


def list_people(corpus: Corpus, split: Split, trained: bool) -> dict[str, list[str]]:
    training, enrolled, probed = (
        np.unique(corpus.columns["identity"][chosen])
        for chosen in (split.training, split.enrolment, split.probes)
    )
    return {
        "training": [] if trained else training.tolist(),
        "enrolled": enrolled.tolist(),
        "not_enrolled": np.setdiff1d(probed, enrolled).tolist(),
    }


def describe_protocol(
    experiment: Experiment, corpus: Corpus, splits: Sequence[Split], trained: bool
) -> list[str]:
    protocol = resolve_protocol(corpus.columns, experiment.protocol)
    people = [list_people(corpus, split, trained) for split in splits]
    training, enrolled, strangers = (
        _format_range([len(p[role]) for p in people]) for role in people[0]
    )
    photos, probes, trials = (
        _format_range([getattr(split, part).shape[-1] for split in splits])
        for part in ("enrolment", "probes", "claims")
    )
    each = f"In each of {len(splits)} splits by person, " if splits[1:] else "In one split, "
    trains = "a trained model is tested" if trained else f"{training} people train"
    others = (
        "" if strangers == "0" else f", which also show {strangers} people who are not enrolled,"
    )
    notes = [
        f"{each}{trains}; {enrolled} others are enrolled from {photos} photos; and {probes} "
        f"probes{others} make {trials} trials.",
        "Scores are calibrated log-likelihood ratios."
        if experiment.calibrate
        else "Scores are raw, so Cllr shows how far they are from calibrated.",
    ]
    if not isinstance(corpus, Vectors):
        labelled = protocol.poses == "labelled"
        how = "taken from its label where it has one" if labelled else "estimated"
        notes.append(f"A probe's pose is {how}.")
    if protocol.probe_enrolled_photos:
        notes.append("The enrolled photos are also probes, which flatters their view's figures.")
    if at := ", ".join(
        f"{name} {normalise_label(value)}" for name, value in experiment.report.at.items()
    ):
        notes.append(
            f"Results by any other column are of the probes at {at}; 'all' is of every probe."
        )
    if corpus.failures:
        notes.append(
            f"{len(corpus.failures)} of {len(corpus.samples)} photos gave no face. Their trials "
            "are rejected, and count as errors where they are genuine."
        )
    return [*notes, *corpus.notes, *experiment.report.notes]


def _format_range(counts: Sequence[int]) -> str:
    low, high = min(counts), max(counts)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"
