"""One pass over labelled vectors that validates them, and finds each pose's mean and variance."""

from collections.abc import Hashable, Iterable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxpose._numerics.arrays import Labels, check_labels, check_matrix, check_vectors
from jaxpose._numerics.labels import encode_labels
from jaxpose._numerics.threads import map_parallel
from jaxpose.errors import DataError

_MAX_NUMERIC_POSES = 20
"""Multi-PIE, which has the most views of the usual data sets, has 15."""
_TASK_ELEMENTS = 1 << 22
"""The array elements in one thread's task."""


class Chunk(NamedTuple):
    """All the images of some people, with their labels numbered in sorted order."""

    vectors: Float[np.ndarray, "rows dims"]
    names: tuple[Hashable, ...]
    owners: Int[np.ndarray, " rows"]
    labels: tuple[Hashable, ...]
    """The pose labels, or `(None,)` if none is given."""
    poses: Int[np.ndarray, " rows"]

    @staticmethod
    def from_labels(
        vectors: Float[np.ndarray, "rows dims"], identities: Labels, poses: Labels | None
    ) -> "Chunk":
        check_labels(identities, len(vectors), "identities")
        if poses is None:
            return Chunk(vectors, *encode_labels(identities), (None,), np.zeros(len(vectors), int))
        check_labels(poses, len(vectors), "poses")
        labels, indices = encode_labels(poses)
        _check_pose_count(labels)
        return Chunk(vectors, *encode_labels(identities), labels, indices)


class DataSummary(NamedTuple):
    poses: tuple[Hashable, ...] | None
    mean: Float[np.ndarray, "poses dims"]
    variance: Float[np.ndarray, "poses dims"]
    images: int
    views: int
    """Distinct pairs of a person and a pose."""
    chunks: int


def choose_piece_rows(dimensions: int) -> int:
    """The number of vectors that fit in a core's cache, and can be summed in float32."""
    return int(np.clip((1 << 17) // dimensions, 1, 2048))


def summarise_chunks(chunks: Iterable[Chunk]) -> DataSummary:
    dimensions: int | None = None
    origins: dict[Any, np.ndarray] = {}
    sums: dict[Any, Float[np.ndarray, "3 dims"]] = {}
    people, views = [], 0
    for vectors, names, owners, labels, poses in chunks:
        check_matrix(vectors, dimensions)
        dimensions = vectors.shape[1]
        people.append(np.asarray(names))
        views += int(np.count_nonzero(np.bincount(owners * len(labels) + poses)))
        dtype = np.float64 if vectors.dtype == np.float64 else np.float32
        for pose, label in enumerate(labels):
            rows = np.flatnonzero(poses == pose)
            # Squares are taken about a data point, so that a large offset loses no precision.
            origin = origins.setdefault(label, vectors[rows[0]].astype(dtype))
            runs = np.array_split(rows, -(-len(rows) * dimensions // _TASK_ELEMENTS))
            for part in map_parallel(partial(_sum_powers, vectors, origin), runs):
                sums[label] = part + sums.get(label, 0)
    if not sums:
        raise DataError("there are no vectors to train on")
    if None in sums and len(sums) > 1:
        raise DataError("some chunks have poses and some have none")
    everyone, appearances = np.unique(np.concatenate(people), return_counts=True)
    if appearances.max() > 1:
        name = everyone[appearances.argmax()].item()
        raise DataError(f"person {name!r} is in several chunks; keep a person's images in one")

    labels = tuple(sorted(sums))
    _check_pose_count(labels, sum(int(moments[0, 0]) for moments in sums.values()))
    counts, first, second = np.stack([sums[label] for label in labels], 1)
    mean = np.stack([origins[label] for label in labels]) + first / counts
    variance = np.maximum(second / counts - (first / counts) ** 2, 0)
    if not variance.any():
        raise DataError("the vectors do not vary within any pose, so there is nothing to learn")
    precision = jax.dtypes.canonicalize_dtype(origins[labels[0]].dtype)
    return DataSummary(
        None if None in sums else labels,
        mean.astype(precision),
        variance.astype(precision),
        int(counts[:, 0].sum()),
        views,
        len(people),
    )


def _check_pose_count(labels: tuple[Hashable, ...], row_count: float = np.inf) -> None:
    """Measured angles have many distinct values, or nearly as many as there are rows."""
    is_numeric = bool(labels) and isinstance(labels[0], int | float)
    if is_numeric and len(labels) > min(_MAX_NUMERIC_POSES, max(row_count / 2, 3)):
        raise DataError(
            f"poses has {len(labels)} distinct numbers, which look like angles, and each would get "
            "its own parameters; bin them, as with np.digitize(np.abs(yaws), [20, 50]), "
            "or pass strings if they really are poses"
        )


def _sum_powers(
    vectors: Float[np.ndarray, "all dims"],
    origin: Float[np.ndarray, " dims"],
    rows: Int[np.ndarray, " rows"],
) -> Float[np.ndarray, "3 dims"]:
    """The sums of the powers 0, 1 and 2 of `vectors[rows] − origin`."""
    sums, size = np.zeros((3, len(origin))), choose_piece_rows(len(origin))
    for start in range(0, len(rows), size):
        piece = vectors[rows[start : start + size]]
        with np.errstate(invalid="ignore", over="ignore"):
            shifted = piece - origin
            sums[0] += len(piece)
            sums[1] += shifted.sum(0)
            sums[2] += np.einsum("nd,nd->d", shifted, shifted)
        if not np.isfinite(sums[2]).all():
            check_vectors(np.vstack([piece, origin]))
            raise DataError("the vectors are too large: their squares overflow; scale them down")
    return sums
