"""Explicit lists of what to enrol and probe with, or of pairs, as samples with a `role`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jaxpose._io.spreadsheets import MissingHeaderError, read_csv_rows
from jaxpose.errors import DataError
from jaxpose.evaluation.data.pair_formats import PairRow, choose_reader
from jaxpose.evaluation.measures.trials import normalise_label
from jaxpose.poses import POSES
from jaxpose.recognition.data.datasets import Sample, parse_sample

_SIDES = ("first", "second")
_SAME = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class Pairs(NamedTuple):
    samples: list[Sample]
    """Each photo once for each side and fold that it appears in."""
    pairs: Int[np.ndarray, "pairs 2"]


def assign_role(samples: Iterable[Sample], role: str) -> list[Sample]:
    return [replace(sample, columns={**sample.columns, "role": role}) for sample in samples]


def read_pairs(path: Path) -> Pairs:
    """The first photo of a pair is enrolled alone, and the second probes it."""
    indices: dict[tuple[str, Path, str], int] = {}
    samples: list[Sample] = []
    inferred: set[Path] = set()  # Directories taken for people, with no column to confirm it.

    def add_photo(row: PairRow, side: str, role: str) -> int:
        own = {k.removeprefix(f"{side}_"): v for k, v in row.items() if k.startswith(f"{side}_")}
        own |= {"path": row[side], "role": role, "fold": normalise_label(row.get("fold", ""))}
        if not own.get("identity"):
            directory = Path(row[side].replace("\\", "/")).parent
            if not directory.name:
                raise DataError(
                    f"give {side}_identity, or keep each photo in its person's directory"
                )
            own["identity"] = directory.name
            inferred.update(() if row.get("same") else [directory])
        sample = parse_sample(path.parent, own)
        index = indices.setdefault((side, sample.path, own["fold"]), len(samples))
        if index == len(samples):
            samples.append(sample)
        if samples[index].identity != sample.identity:
            raise DataError(f"{row[side]} has another identity on an earlier line")
        return index

    def add_pair(row: PairRow) -> tuple[int, int]:
        pair = add_photo(row, "first", "enrol"), add_photo(row, "second", "probe")
        first, second = (samples[index].identity for index in pair)
        if row.get("same") and _SAME.get(normalise_label(row["same"])) != (first == second):
            raise DataError(f"same is {row['same']!r}, but the people are {first!r} and {second!r}")
        return pair

    try:
        if path.is_dir():
            raise MissingHeaderError
        pairs = list(read_csv_rows(path, _SIDES, add_pair))
    except MissingHeaderError:
        if not (read_rows := choose_reader(path)):
            raise
        pairs = list(map(add_pair, read_rows(path)))
    if not pairs:
        raise DataError(f"{path}: holds no pairs")
    if len({bool(sample.columns["fold"]) for sample in samples}) > 1:
        raise DataError(f"{path}: the column fold is empty in some rows; fill it in, or remove it")
    if inferred and not _are_people(inferred, samples, pairs):
        raise DataError(
            f"{path}: the photos' directories, such as {min(inferred)}, do not tell who is who; "
            "add the columns first_identity and second_identity"
        )
    return Pairs(samples, np.unique(pairs, axis=0))


def _are_people(
    directories: set[Path], samples: list[Sample], pairs: list[tuple[int, int]]
) -> bool:
    """False if the directories appear to be views or sessions within each person's directory."""
    names = {directory.name for directory in directories}
    outcomes = {samples[first].identity == samples[second].identity for first, second in pairs}
    parent_count = len({directory.parent for directory in directories})
    return len(outcomes) == 2 and names.isdisjoint(POSES) and parent_count <= len(names)
