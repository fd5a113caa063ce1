"""Score files with no header: Bob's four and five columns, and Kaldi's scores with their trials.

Each reader gives the probe's name and person, the template's name and person, and the score.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxpose._io.spreadsheets import read_fields
from jaxpose.errors import DataError
from jaxpose.evaluation.data.pair_formats import parse_kaldi_trial

type ScoreRow = tuple[str, str, str, str, str]


def parse_bob_row(fields: list[str]) -> ScoreRow:
    match fields:
        case [claimed, actual, probe, score]:
            return probe, actual, claimed, claimed, score
        case [claimed, template, actual, probe, score]:
            return probe, actual, template, claimed, score
    raise DataError(f"expected Bob's 4 or 5 columns; got {len(fields)}")


def read_kaldi_rows(path: Path, trials_path: Path) -> Iterator[ScoreRow]:
    """Kaldi's files name no people, so each set of IDs that target trials connect is one person."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    trials = list(read_fields(trials_path, parse_kaldi_trial))
    scores = dict(read_fields(path, _parse_kaldi_score))
    ids, ends = np.unique([trial[:2] for trial in trials], return_inverse=True)
    targets = ends.reshape(-1, 2)[[is_target for _, _, is_target in trials]].T
    graph = coo_array((np.ones(targets.shape[1]), tuple(targets)), (len(ids), len(ids)))
    _, labels = connected_components(graph, directed=False)
    first_ids = ids[np.unique(labels, return_index=True)[1]]
    people = dict(zip(ids.tolist(), first_ids[labels].tolist(), strict=True))
    for template, probe, is_target in trials:
        if is_target != (people[template] == people[probe]):
            raise DataError(f"{trials_path}: other trials make {template} and {probe} one person")
        if (template, probe) not in scores:
            raise DataError(f"{path}: no score for the trial {template} {probe}")
        yield probe, people[probe], template, people[template], scores[template, probe]


def _parse_kaldi_score(fields: list[str]) -> tuple[tuple[str, str], str]:
    if len(fields) != 3:
        raise DataError("expected an enrolment ID, a test ID and a score")
    return (fields[0], fields[1]), fields[2]
