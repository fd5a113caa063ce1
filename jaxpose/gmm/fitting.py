"""The drivers that run the E-step chunk by chunk, on all CPU cores or on several devices."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxpose import em
from jaxpose._numerics import sharding
from jaxpose._numerics.arrays import (
    AnyArray,
    check_matrix,
    check_vectors,
    drop_masked_rows,
    split_mask,
    validate_mask,
)
from jaxpose._numerics.padding import pad_rows, round_up_size
from jaxpose.errors import DataError
from jaxpose.gmm.density import Statistics, accumulate_statistics
from jaxpose.gmm.model import GaussianMixture, check_unbatched
from jaxpose.gmm.training import VARIANCE_FLOOR, init, objective, statistics, update

CHUNK_BYTES = 1 << 25
_RESIDENT_CHUNKS = 8
"""Data of up to this many chunks per device stays on the devices between iterations."""


class _Chunk(NamedTuple):
    """Vectors padded to one of a few sizes."""

    vectors: Float[np.ndarray, "rows dims"]
    mask: Bool[np.ndarray, " rows"]


def accumulate_in_parallel(
    model: GaussianMixture,
    vectors: Float[AnyArray, "rows dims"],
    mask: Bool[AnyArray, " rows"] | None = None,
) -> Statistics:
    """`statistics` of a host array, which is read in chunks. This driver cannot be traced."""
    vectors, mask = split_mask(vectors, mask)
    check_matrix(vectors, model.dimensions)
    vectors, mask = np.asarray(vectors), np.asarray(validate_mask(mask, vectors.shape[:1]))
    shards = _make_shards(vectors, mask, model.components, CHUNK_BYTES, None)
    if not shards:
        return statistics(model, vectors)
    return sharding.sum_on_cores(lambda load: statistics(model, *load()), shards)


def fit(
    key: Array,
    vectors: Float[AnyArray, "rows dims"] | Iterable[Float[AnyArray, "rows dims"]],
    *,
    components: int = 32,
    iterations: int = 20,
    tolerance: float = 0.0,
    variance_floor: float = VARIANCE_FLOOR,
    start: GaussianMixture | None = None,
    callback: em.Callback[GaussianMixture] | None = None,
    chunk_bytes: int = CHUNK_BYTES,
    devices: sharding.Devices = None,
) -> tuple[GaussianMixture, em.Trace]:
    """Train a mixture, such as the UBM of section 4.1, by EM from k-means on a seeded sample.

    `vectors` is an array, memory-mapped or not, or a re-iterable of arrays; either is read
    `chunk_bytes` at a time. No variance falls below `variance_floor` times the data's. `start`
    resumes from a model, whose size and frame then stand. `devices` share the E-step; with
    several hosts, each makes the same call. The trace holds `objective`.
    """
    if components < 1 or not variance_floor > 0:
        raise DataError("components must be at least 1, and variance_floor above 0")
    arrays = _make_array_reader(vectors)

    def iterate_pieces() -> Iterator[Float[np.ndarray, "rows dims"]]:
        return (array[rows] for array in arrays() for rows in _split_rows(array, chunk_bytes, 1))

    rows = _count_vectors(iterate_pieces())
    if start is None:
        sample_key, cluster_key = jax.random.split(key)
        sample = _sample_rows(sample_key, iterate_pieces(), rows, max(1 << 14, 64 * components))
        _check_resolution(sample)
        padded, mask = _pad_chunk(sample, np.ones(len(sample), bool))
        start = init(cluster_key, padded, components, mask, variance_floor=variance_floor)
    check_unbatched(start)
    check_matrix(next(iterate_pieces()), start.dimensions)

    def list_shards() -> Iterator[sharding.ShardLoader[_Chunk]]:
        for array in arrays():
            everyone = np.broadcast_to(True, len(array))
            yield from _make_shards(array, everyone, start.components, chunk_bytes, devices)

    room = _RESIDENT_CHUNKS * chunk_bytes * sharding.count_devices(devices)
    resident = rows * start.frame.scale.nbytes <= room or isinstance(vectors, Array)
    return em.run_iterations(
        start,
        sharding.make_e_step(_accumulate_chunk, list_shards, devices, resident),
        partial(_run_m_step, variance_floor=variance_floor),
        iterations=iterations,
        tolerance=tolerance,
        callback=callback,
    )


@jax.jit
def _run_m_step(
    model: GaussianMixture, stats: Statistics, variance_floor: float
) -> tuple[GaussianMixture, Float[Array, ""]]:
    return update(model, stats, variance_floor), objective(stats)


def _accumulate_chunk(model: GaussianMixture, chunk: _Chunk) -> Statistics:
    return accumulate_statistics(model, *chunk)


def _pad_chunk(vectors: Float[np.ndarray, "rows dims"], mask: Bool[np.ndarray, " rows"]) -> _Chunk:
    rows = round_up_size(len(vectors))
    return _Chunk(pad_rows(vectors, rows), pad_rows(mask, rows))


def _make_shards(
    vectors: Float[np.ndarray, "rows dims"],
    mask: Bool[np.ndarray, " rows"],
    components: int,
    size: int,
    devices: sharding.Devices,
) -> list[sharding.ShardLoader[_Chunk]]:
    workers = sharding.choose_worker_count(4 * vectors.size * components, devices)
    return [
        partial(_pad_chunk, vectors[rows], mask[rows])
        for rows in _split_rows(vectors, size, workers)
    ]


def _split_rows(vectors: Float[np.ndarray, "rows dims"], size: int, workers: int) -> list[slice]:
    """Slices of at most `size` bytes, whose number is a multiple of `workers`."""
    max_count = max(1, size // (vectors.shape[1] * max(vectors.itemsize, 4)))
    count = workers * -(-len(vectors) // (workers * max_count))
    rows = -(-len(vectors) // max(count, 1))
    return [slice(index * rows, (index + 1) * rows) for index in range(count)]


def _make_array_reader(
    source: AnyArray | Iterable[AnyArray],
) -> Callable[[], Iterator[Float[np.ndarray, "rows dims"]]]:
    given = (
        [np.asarray(drop_masked_rows(source)[0])]
        if hasattr(source, "shape")
        else em.check_reiterable(source)
    )

    def read_arrays() -> Iterator[Float[np.ndarray, "rows dims"]]:
        for array in (em.detach_chunk(array, given) for array in given):
            check_matrix(array)
            yield array

    return read_arrays


def _count_vectors(pieces: Iterable[Float[np.ndarray, "rows dims"]]) -> int:
    """One pass that validates the vectors."""
    rows, dimensions = 0, None
    for piece in pieces:
        check_vectors(piece, dimensions)
        rows, dimensions = rows + len(piece), piece.shape[1]
    if rows == 0:
        raise DataError("there are no vectors to train on")
    return rows


def _check_resolution(sample: Float[np.ndarray, "rows dims"]) -> None:
    """Raise `DataError` if conversion to float32 would lose the variation in a column."""
    if jax.dtypes.canonicalize_dtype(sample.dtype) == sample.dtype:
        return
    size, spread = np.abs(sample.mean(0)), sample.std(0)
    blurred = (spread < 1e-5 * size) & (spread > 1e-13 * size)
    if blurred.any():
        raise DataError(
            f"column {blurred.argmax()} varies too little relative to its offset for float32; "
            "subtract the offset, or turn on JAX's 64-bit mode"
        )


def _sample_rows(
    key: Array, pieces: Iterable[Float[np.ndarray, "rows dims"]], rows: int, size: int
) -> Float[np.ndarray, "size dims"]:
    """Up to `size` random rows, which do not depend on the division into `pieces`."""
    random = np.random.default_rng(np.asarray(jax.random.bits(key, (4,), jnp.uint32)))
    expected = np.sort(random.choice(rows, min(size, rows), replace=False))
    taken = []
    for piece in pieces:
        taken.append(piece[expected[(expected >= 0) & (expected < len(piece))]])
        expected -= len(piece)
    return np.concatenate(taken)
