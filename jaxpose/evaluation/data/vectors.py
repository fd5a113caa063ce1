"""An `.npz` of vectors as a corpus. docs/formats.md describes the file."""

import hashlib
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jaxpose._io.files import describe_error
from jaxpose._numerics.arrays import check_vectors, validate_mask
from jaxpose.errors import DataError
from jaxpose.evaluation.data.corpus import Corpus, Indices, Observer
from jaxpose.evaluation.data.selection import collect_columns, select_samples
from jaxpose.evaluation.experiment import Experiment
from jaxpose.evaluation.measures.trials import normalise_label
from jaxpose.poses import FRONTAL, POSES
from jaxpose.recognition.config import FrontendConfig
from jaxpose.recognition.data.datasets import Sample, parse_sample
from jaxpose.recognition.data.rows import Observations, Rows

PLURALS = {"identity": "identities", "pose": "poses", "yaw": "yaws", "path": "paths"}
"""The arrays that hold these columns. Any other has its column's name."""
MISSED = "missed_"
"""The prefix of the label arrays of photos that gave no vector."""

_NOT_LABELS = ("vectors", "mask", "warps", "window_yaws", "landmarks", "notes")
_TYPICAL_YAWS = np.array([0, 35, 70], np.float32)
_MAX_PATCHES = 64
_ALL_FRONTAL = (
    "Every vector counts as frontal, so a tied model is no different from an untied one. "
    "If some are turned, save their degrees as yaws."
)


@dataclass(frozen=True)
class Vectors(Corpus):
    features: Mapping[str, Rows]
    """One row for each usable sample, and those come first."""

    def make_observer(self, training: Indices, config: FrontendConfig) -> Observer:
        return lambda features, chosen, labelled, augmentation=None, seed=0: Observations.from_rows(
            {name: _select_rows(self.features[name], chosen) for name in features}
        )


def read_vectors(path: Path, experiment: Experiment) -> Vectors:
    try:
        with np.load(path) as file:
            arrays = {name: file[name] for name in file if not name.startswith("warps")}
    except OSError as error:
        raise DataError(f"{path}: {describe_error(error)}") from error
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise DataError(
            f"{path}: not an .npz of numbers and text; save labels with .astype(str)"
        ) from error
    try:
        return _build_corpus(arrays, experiment)
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def _build_corpus(arrays: Mapping[str, np.ndarray], experiment: Experiment) -> Vectors:
    if not {"vectors", "identities"} <= set(arrays):
        raise DataError(f"needs the arrays vectors and identities; it has: {', '.join(arrays)}")
    if arrays["vectors"].ndim not in (2, 3) or arrays["vectors"].size == 0:
        raise DataError(f"vectors must have one row per face; got shape {arrays['vectors'].shape}")
    count = len(arrays["vectors"])
    missed = {k.removeprefix(MISSED): v for k, v in arrays.items() if k.startswith(MISSED)}
    found = _parse_samples({k: v for k, v in arrays.items() if not k.startswith(MISSED)}, count)
    samples = found + _parse_samples(missed, len(missed.get("identities", ())))
    chosen = select_samples(samples, experiment.data)
    usable = np.array([index for index in chosen if index < count], int)
    samples = [samples[index] for index in chosen]
    features = {
        name: _select_rows(_build_rows(arrays, name, found), usable) for name in experiment.features
    }
    for name, stream in experiment.streams.items():
        if stream.backend != "gmm" and features[stream.feature].mask.shape[1] > _MAX_PATCHES:
            raise DataError(f'streams.{name}: so many vectors per face need backend = "gmm"')
    digests = [hashlib.sha256(arrays["vectors"][index].tobytes()).digest() for index in usable]
    columns = collect_columns(samples)
    sources = ", ".join(f"{name} reads vectors{_get_suffix(arrays, name)}" for name in features)
    return Vectors(
        samples,
        columns | {"name": columns["path"]},
        digests + [None] * (len(samples) - len(usable)),
        {str(name): "no vector" for name in columns["path"][len(usable) :]},
        0,
        [
            "Poses and vectors are the file's, whatever the config says of them."
            + f" {sources}." * any(_get_suffix(arrays, name) for name in features),
            *[_ALL_FRONTAL] * all(sample.pose == FRONTAL for sample in found),
            *map(str, arrays.get("notes", ())),
        ],
        features,
    )


def _parse_samples(arrays: Mapping[str, np.ndarray], count: int) -> list[Sample]:
    singulars = {plural: name for name, plural in PLURALS.items()}
    columns = {"path": [f"row {row}" for row in range(count)]}
    for name, array in arrays.items():
        if name in singulars and array.shape != (count,):
            raise DataError(f"expected {count} {name}, one per vector; got shape {array.shape}")
        if array.shape == (count,) and not name.startswith(_NOT_LABELS):
            cells = array.astype(str).tolist()
            if array.dtype.kind == "f":
                cells = [
                    "" if np.isnan(value) else normalise_label(value) for value in array.tolist()
                ]
            columns[singulars.get(name, name)] = cells
    if "" in columns.get("identity", ()):
        raise DataError("some identities are empty or NaN")
    if "pose" in columns:
        numbered = {str(index): pose for index, pose in enumerate(POSES)}
        columns["pose"] = [numbered.get(cell, cell) for cell in columns["pose"]]
    elif "yaw" not in columns:
        columns["pose"] = [POSES[FRONTAL]] * count
    rows = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
    return list(map(_parse_row, rows))


def _parse_row(row: Mapping[str, str]) -> Sample:
    try:
        return parse_sample(Path(), row)
    except DataError as error:
        raise DataError(f"{row['path']}: {error}") from None


def _get_suffix(arrays: Mapping[str, np.ndarray], feature: str) -> str:
    return f"_{feature}" if f"vectors_{feature}" in arrays else ""


def _build_rows(arrays: Mapping[str, np.ndarray], feature: str, samples: list[Sample]) -> Rows:
    suffix = _get_suffix(arrays, feature)
    vectors = arrays[f"vectors{suffix}"]
    vectors = vectors[:, None] if vectors.ndim == 2 else vectors
    if vectors.ndim != 3 or len(vectors) != len(samples):
        raise DataError(f"vectors{suffix} must have {len(samples)} rows, as identities has")
    mask = np.asarray(validate_mask(arrays.get(f"mask{suffix}"), vectors.shape[:2]))
    check_vectors(vectors.reshape(-1, vectors.shape[2]), mask=mask.ravel())
    if missing := [sample.columns["path"] for sample in samples if sample.pose is None]:
        raise DataError(f"{missing[0]}: every vector needs a pose or a yaw, or none may have one")
    poses = np.array([sample.pose for sample in samples], np.int32)
    labelled = np.array([sample.yaw for sample in samples], float)
    yaws = np.where(np.isnan(labelled), _TYPICAL_YAWS[poses], labelled)
    yaws = arrays.get(f"window_yaws{suffix}", yaws).astype(np.float32)
    vectors = vectors.astype(np.promote_types(vectors.dtype, np.float32), copy=False)
    return Rows(vectors, mask, np.arange(len(poses), dtype=np.int32), poses, yaws)


def _select_rows(rows: Rows, chosen: Indices) -> Rows:
    faces = np.arange(len(chosen), dtype=np.int32)
    return Rows(rows.vectors[chosen], rows.mask[chosen], faces, rows.pose[chosen], rows.yaw[chosen])
