"""Choosing photos by their labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Shaped

from jaxpose.errors import DataError
from jaxpose.evaluation.experiment import DataConfig, Match
from jaxpose.evaluation.measures.trials import normalise_label
from jaxpose.frontend.landmarks.given import parse_points
from jaxpose.poses import POSES
from jaxpose.recognition.data.datasets import Sample

Columns = Mapping[str, Shaped[np.ndarray, " samples"]]
"""Text, which is empty where a sample has none."""


def collect_columns(samples: Sequence[Sample]) -> dict[str, Shaped[np.ndarray, " samples"]]:
    names = {name for sample in samples for name in sample.columns} - {"", "landmarks", "eyes"}
    cells = {name: [sample.columns.get(name, "") for sample in samples] for name in sorted(names)}
    cells["identity"] = [sample.identity for sample in samples]
    cells["pose"] = ["" if sample.pose is None else POSES[sample.pose] for sample in samples]
    cells["yaw"] = ["" if sample.yaw is None else normalise_label(sample.yaw) for sample in samples]
    return {name: np.array(column, str) for name, column in cells.items()}


def match_samples(
    columns: Columns, match: Match, or_empty: bool = False
) -> Bool[np.ndarray, " samples"]:
    """Which samples match. With `or_empty`, a missing pose or yaw matches too."""
    keep = np.ones(len(columns["identity"]), bool)
    for name, expected in match.items():
        values = {
            normalise_label(value)
            for value in (expected if isinstance(expected, list) else [expected])
        }
        if or_empty and name in ("pose", "yaw"):
            values.add("")
        cells, indices = np.unique(get_column(columns, name), return_inverse=True)
        keep &= np.array([normalise_label(cell) in values for cell in cells], bool)[indices]
    return keep


def get_column(columns: Columns, name: str) -> Shaped[np.ndarray, " samples"]:
    if name not in columns:
        raise DataError(f"the data has no column {name!r}; it has: {', '.join(columns)}")
    return columns[name]


def select_samples(samples: Sequence[Sample], config: DataConfig) -> list[int]:
    """The samples that an experiment uses."""
    columns = collect_columns(samples)
    keep = match_samples(columns, config.where)
    if config.frame_step > 1 and "frame" in columns:
        for index in np.flatnonzero(np.char.isdecimal(columns["frame"])).tolist():
            keep[index] &= (int(columns["frame"][index]) - 1) % config.frame_step == 0
    chosen = np.flatnonzero(keep).tolist()
    if config.one_each:
        kinds = get_column(columns, config.one_each)
        firsts: dict[str, dict[str, int]] = defaultdict(dict)
        for index in chosen:
            firsts[samples[index].identity].setdefault(kinds[index], index)
        count = len(set(kinds[chosen]))
        chosen = sorted(i for own in firsts.values() if len(own) == count for i in own.values())
    if not chosen:
        raise DataError("no photo is left by data.where and data.one_each")
    return chosen


def use_given_eyes(sample: Sample) -> Sample:
    """The sample with the eye positions that its data set provides, if any, as its landmarks."""
    if not (eyes := sample.columns.get("eyes")):
        return sample
    return replace(sample, landmarks=parse_points(np.array(eyes.split(), float)))
