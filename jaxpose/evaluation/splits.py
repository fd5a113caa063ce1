"""Protocols: the division of samples into training, enrolment and probe sets."""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from jaxpose._io.spreadsheets import parse_number
from jaxpose.errors import DataError
from jaxpose.evaluation.data.corpus import Corpus, Indices
from jaxpose.evaluation.data.selection import Columns, get_column, match_samples
from jaxpose.evaluation.experiment import Experiment, People, ProtocolConfig
from jaxpose.evaluation.leaks import (
    check_people_disjoint,
    check_people_unseen,
    check_photos_disjoint,
    check_spellings,
)
from jaxpose.recognition import Recognizer
from jaxpose.recognition.data.rows import select_first_faces

_ROLES = {"train": ["train"], "enrol": ["enrol", "enroll"], "probe": ["probe"]}


class Split(NamedTuple):
    """Indices in a corpus. Training samples are all usable; the others need not be."""

    training: Indices
    enrolment: Indices
    templates: Int[np.ndarray, " enrolment"]
    """Which template each enrolled sample belongs to, from 0."""
    probes: Indices
    claims: Int[np.ndarray, "2 trials"]
    """Each trial's position in `probes`, and its template."""
    pairs: bool = False
    """Whether each trial stands alone, with no gallery around it."""

    @property
    def first_samples(self) -> Indices:
        """Each template's first sample."""
        return self.enrolment[np.unique(self.templates, return_index=True)[1]]


class _Groups(NamedTuple):
    """The samples of the people who train, who are enrolled, and who are impostors only."""

    training: Bool[np.ndarray, " samples"]
    clients: Bool[np.ndarray, " samples"]
    impostors: Bool[np.ndarray, " samples"]


def make_splits(
    corpus: Corpus,
    pairs: Int[np.ndarray, "pairs 2"] | None,
    experiment: Experiment,
    model: Recognizer | None,
) -> list[Split]:
    """Raises if any of them would test a person or a photo that was trained on."""
    protocol = resolve_protocol(corpus.columns, experiment.protocol)
    if not protocol.namesakes:
        check_spellings(np.unique(corpus.columns["identity"]).tolist())
    if pairs is None:
        groups = _partition_people(
            corpus.columns, protocol, experiment.seed, trained=model is not None
        )
        splits = [_make_split(corpus, protocol, people) for people in groups]
    else:
        (firsts, templates), (seconds, probes) = (
            np.unique(x, return_inverse=True) for x in pairs.T
        )
        training = np.flatnonzero((corpus.columns["role"] == "train") & corpus.usable)
        claims = np.stack([probes, templates])
        splits = [Split(training, firsts, np.arange(len(firsts)), seconds, claims, pairs=True)]
    for split in splits:
        tested = [*split.enrolment.tolist(), *split.probes.tolist()]
        tests = [corpus.samples[i] for i in tested]
        if model:
            check_people_unseen(model, tests, protocol.namesakes)
        else:
            # Only separately given lists can hold two people with one name.
            namesakes = protocol.namesakes and "role" in protocol.training
            check_people_disjoint((corpus.samples[i] for i in split.training), tests, namesakes)
        seen = model.training_digests if model else {corpus.digests[i] for i in split.training}
        check_photos_disjoint(
            seen, ((str(corpus.columns["name"][i]), corpus.digests[i]) for i in tested)
        )
    return splits


def resolve_protocol(columns: Columns, protocol: ProtocolConfig) -> ProtocolConfig:
    """Roles in the data, from lists or a column, take the place of the protocol's own split."""
    roles = set(np.char.lower(columns.get("role", np.array([], str))).tolist()) - {""}
    known = {spelling for spellings in _ROLES.values() for spelling in spellings}
    if not roles & known:
        return protocol
    if unknown := sorted(roles - known):
        raise DataError(f"role {unknown[0]!r} is not one of: {', '.join(_ROLES)}")
    training, enrolment, probes = ({"role": spellings} for spellings in _ROLES.values())
    kept = protocol.model_dump(include={"poses", "namesakes", "frame_rules", "track_columns"})
    return ProtocolConfig(
        split="fixed", training=training, enrolment=enrolment, probes=probes, **kept
    )


def _partition_people(
    columns: Columns, protocol: ProtocolConfig, seed: int, trained: bool
) -> Iterator[_Groups]:
    people, owners = np.unique(columns["identity"], return_inverse=True)
    everyone, random = np.ones(len(owners), bool), np.random.default_rng(seed)
    if protocol.split == "draws":
        for _ in range(protocol.splits):
            yield _draw_people(columns, owners, protocol, random.permutation(len(people)))
    elif protocol.split == "fixed" or (trained and "fold" not in columns):
        yield _Groups(everyone, everyone, ~everyone)
    else:
        folds = columns.get("fold", random.permutation(len(people))[owners] % protocol.splits)
        if "fold" in columns and ("" in folds or "splits" in protocol.model_fields_set):
            raise DataError("the column fold sets the splits: fill it in whole, or remove it")
        for fold in np.unique(folds):
            yield _Groups(folds != fold, folds == fold, ~everyone)


def _draw_people(
    columns: Columns,
    owners: Int[np.ndarray, " samples"],
    protocol: ProtocolConfig,
    order: Int[np.ndarray, " people"],
) -> _Groups:
    free = np.ones(len(order), bool)

    def take_people(counts: People | None, purpose: str) -> Bool[np.ndarray, " samples"]:
        chosen = np.zeros(len(order), bool)
        for name, count in counts.items() if isinstance(counts, dict) else [("", counts or 0)]:
            members = owners[get_column(columns, "set") == name] if name else owners
            left = order[free[order] & np.isin(order, members)]
            if len(left) < count:
                raise DataError(
                    f"protocol.{purpose} takes {count} of the {name or 'data set'}'s "
                    f"{len(set(members))} people, and {len(left)} are left"
                )
            chosen[left[:count]], free[left[:count]] = True, False
        return chosen[owners]

    purposes = "training_people", "test_people", "impostor_people"
    return _Groups(*(take_people(getattr(protocol, purpose), purpose) for purpose in purposes))


def _make_split(corpus: Corpus, protocol: ProtocolConfig, people: _Groups) -> Split:
    columns = corpus.columns
    owners = np.unique(columns["identity"], return_inverse=True)[1]
    training = people.training & match_samples(columns, protocol.training) & corpus.usable
    if protocol.enrolment:
        enrols = people.clients & match_samples(columns, protocol.enrolment)
    else:
        enrols = _select_most_frontal(columns, owners, people.clients & corpus.usable)
    probes = (people.clients | people.impostors) & match_samples(
        columns, protocol.probes, or_empty=True
    )
    if not protocol.probe_enrolled_photos:
        # By hash, since a copy of the enrolled photo would be a trivial match.
        enrolled = set(compress(corpus.digests, enrols)) - {None}
        probes &= ~enrols & [digest not in enrolled for digest in corpus.digests]
    for name, chosen in (("enrolment", enrols & corpus.usable), ("probes", probes & corpus.usable)):
        if not chosen.any():
            raise DataError(f"a split has no face for protocol.{name}: {getattr(protocol, name)}")
    clients, templates = np.unique(owners[enrols], return_inverse=True)
    genuine = owners[probes, None] == clients
    if not genuine.any():
        raise DataError("no probe shows an enrolled person; a test needs two photos of somebody")
    claims = genuine | people.impostors[probes, None] | (not protocol.impostor_people)
    return Split(
        np.flatnonzero(training),
        np.flatnonzero(enrols),
        templates,
        np.flatnonzero(probes),
        np.array(np.nonzero(claims), np.int32),
    )


def _select_most_frontal(
    columns: Columns, owners: Int[np.ndarray, " samples"], among: Bool[np.ndarray, " samples"]
) -> Bool[np.ndarray, " samples"]:
    """Each person's photo with the smallest rotation. Ties go to the first."""
    angles = [
        [parse_number(cell) for cell in columns[name]]
        for name in ("yaw", "pitch")
        if name in columns
    ]
    # The poses' names sort from frontal to profile.
    order = np.lexsort((np.nansum(np.abs(angles), 0), columns["pose"]))
    return select_first_faces(owners[order], among[order])[np.argsort(order)]
