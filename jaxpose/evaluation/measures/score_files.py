"""Score files, in the columns that Bob reads."""

import csv
import math
from array import array
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxpose._io.files import write_atomically
from jaxpose._io.spreadsheets import (
    MissingHeaderError,
    escape_formula,
    parse_number,
    read_csv_rows,
    read_fields,
)
from jaxpose.errors import DataError
from jaxpose.evaluation.measures.score_formats import ScoreRow, parse_bob_row, read_kaldi_rows
from jaxpose.evaluation.measures.trials import FAILED, Side, Trials

COLUMNS = ("probe_template_id", "probe_subject_id", "bio_ref_template_id", "bio_ref_subject_id")
_SCORE = "score"
_BLOCK = 1 << 16


def write_scores(trials: Trials, path: Path) -> None:
    probes, templates = (
        [
            (escape_formula(name), escape_formula(person))
            for name, person in zip(*columns, strict=True)
        ]
        for side in (trials.probes, trials.templates)
        for columns in [(side.names.tolist(), trials.people[side.people].tolist())]
    )
    with (
        write_atomically(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        sheet = csv.writer(file, lineterminator="\n")
        sheet.writerow([*COLUMNS, _SCORE])
        for start in range(0, len(trials.scores), _BLOCK):
            block = slice(start, start + _BLOCK)
            # The shortest decimal form that round-trips in the scores' own precision.
            columns = trials.probe[block], trials.template[block], trials.scores[block].astype(str)
            rows = zip(*(column.tolist() for column in columns), strict=True)
            sheet.writerows((*probes[p], *templates[t], score) for p, t, score in rows)


def read_scores(path: Path, kaldi_trials: Path | None = None) -> Trials:
    """CSV, Bob's four or five columns, or Kaldi's scores. Higher scores must mean more alike.

    In CSV, further columns `probe_NAME` become labels.
    """
    probes: dict[tuple[str, str, str], int] = {}
    templates: dict[tuple[str, str, str], int] = {}
    described: list[dict[str, str]] = []
    probe, template, scores = array("i"), array("i"), array("d")

    def add_row(row: dict[str, str]) -> None:
        # One name can stand for a photo in several splits.
        split = row.get("probe_split", "")
        probe.append(probes.setdefault((row[COLUMNS[0]], row[COLUMNS[1]], split), len(probes)))
        key = row[COLUMNS[2]], row[COLUMNS[3]], split
        template.append(templates.setdefault(key, len(templates)))
        scores.append(_parse_score(row[_SCORE]))
        if len(described) < len(probes):
            described.append(row)

    def add_fields(row: ScoreRow) -> None:
        add_row(dict(zip((*COLUMNS, _SCORE), row, strict=True)))

    try:
        if kaldi_trials:
            deque(map(add_fields, read_kaldi_rows(path, kaldi_trials)), maxlen=0)
        else:
            deque(read_csv_rows(path, (*COLUMNS, _SCORE), add_row), maxlen=0)
    except MissingHeaderError:
        field_count = len(next(read_fields(path, list), []))
        if field_count == 3:
            raise DataError(f"{path}: Kaldi's scores need their key: pass --trials") from None
        if field_count not in (4, 5):
            raise
        deque(read_fields(path, lambda fields: add_fields(parse_bob_row(fields))), maxlen=0)
    if not scores:
        raise DataError(f"{path}: holds no scores")
    people = np.unique([person for _, person, _ in (*probes, *templates)])
    sides = (
        Side(np.array([key[0] for key in side]), np.searchsorted(people, [key[1] for key in side]))
        for side in (probes, templates)
    )
    extra = {name for row in described for name in row if name.startswith("probe_")} - set(COLUMNS)
    labels = {
        name.removeprefix("probe_"): np.array([row.get(name, "") for row in described])
        for name in sorted(extra)
    }
    columns = np.array(probe), np.array(template), np.array(scores)
    trials = Trials(
        people, next(sides), next(sides), *columns, labels, are_pairs=bool(kaldi_trials)
    )
    if trials.genuine.all() or not trials.genuine.any():
        kind = "different people" if trials.genuine.all() else "one person"
        raise DataError(f"{path}: no row has probe_subject_id and bio_ref_subject_id of {kind}")
    return trials


def unify_people(systems: Sequence[Trials]) -> list[Trials]:
    """Renumber the people of all `systems` in one shared index."""
    people = np.unique(np.concatenate([trials.people for trials in systems]))

    def renumber_side(trials: Trials, side: Side) -> Side:
        return side._replace(people=np.searchsorted(people, trials.people)[side.people])

    return [
        replace(
            t,
            people=people,
            probes=renumber_side(t, t.probes),
            templates=renumber_side(t, t.templates),
        )
        for t in systems
    ]


def _parse_score(text: str) -> float:
    """Bob writes NaN where it had no face."""
    score = parse_number(text)
    if math.isnan(score) and text.lower() == "nan":
        return FAILED
    if not score < math.inf:
        raise DataError(f"score {text!r} is not a finite number, nor nan or -inf for no face")
    return score
