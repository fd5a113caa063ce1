"""`fit`: the host loop that validates labelled vectors and runs EM over them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxpose import em
from jaxpose._numerics import sharding
from jaxpose._numerics.arrays import AnyArray, Labels, check_vectors, drop_masked_rows
from jaxpose.errors import DataError
from jaxpose.latent.batching import make_shards, plan_batches
from jaxpose.latent.model import LatentModel
from jaxpose.latent.summary import Chunk, summarise_chunks
from jaxpose.latent.training import Batch, Statistics, accumulate_batch, init, objective, update

type Chunks = Iterable[tuple[AnyArray, Labels] | tuple[AnyArray, Labels, Labels | None]]

CHUNK_BYTES = 1 << 28


def fit(
    key: Array,
    vectors: Float[AnyArray, "rows dims"] | Chunks,
    identities: Labels | None = None,
    poses: Labels | None = None,
    *,
    identity_factors: int = 42,
    within_factors: int = 8,
    iterations: int = 10,
    ridge: float = 0.0,
    shrinkage: float = 0.0,
    tolerance: float = 0.0,
    expand: bool = True,
    start: LatentModel | None = None,
    callback: em.Callback[LatentModel] | None = None,
    chunk_bytes: int = CHUNK_BYTES,
    devices: sharding.Devices = None,
) -> tuple[LatentModel, em.Trace]:
    """Train by EM: PLDA without `poses`, TFA with `within_factors=0`, otherwise tied PLDA.

    Labels are any strings or numbers, and people may have any number of images of each pose.
    An array, memory-mapped or not, is read `chunk_bytes` at a time. Without `identities`,
    `vectors` is instead a re-iterable of `(vectors, identities[, poses])`, in which each person
    belongs to one chunk. `start` resumes from a model, whose sizes and means then stand.
    `devices` share the E-step; with several hosts, each makes the same call.
    `ridge`, `shrinkage` and `expand` are those of `update`; the trace holds `objective`.
    """
    if identity_factors < 1 or within_factors < 0 or not ridge >= 0:
        raise DataError("identity_factors must be at least 1, within_factors and ridge at least 0")
    if not 0 <= shrinkage <= 1:
        raise DataError(f"shrinkage must be from 0 to 1; got {shrinkage}")
    whole = (
        None
        if identities is None
        else _make_single_chunk(*drop_masked_rows(vectors, identities, poses))
    )
    chunks = _make_chunk_reader(vectors) if whole is None else lambda: iter([whole])
    summary = summarise_chunks(chunks())
    model = start or init(
        key,
        summary.mean,
        summary.variance,
        identity_factors=identity_factors,
        within_factors=within_factors,
        poses=summary.poses,
    )
    check_vectors(summary.mean, model.mean.shape[1])

    # XLA parallelises products of this size itself, so the data is sharded only over devices.
    plan = plan_batches(summary, model, chunk_bytes, sharding.count_devices(devices))

    def list_shards() -> Iterator[sharding.ShardLoader[Batch]]:
        return (shard for chunk in chunks() for shard in make_shards(chunk, model, plan))

    return em.run_iterations(
        model,
        sharding.make_e_step(accumulate_batch, list_shards, devices, plan.resident),
        partial(_run_m_step, ridge=float(ridge), shrinkage=float(shrinkage), expand=expand),
        iterations=iterations,
        tolerance=tolerance,
        callback=callback,
    )


@partial(jax.jit, static_argnames="expand")
def _run_m_step(
    model: LatentModel, stats: Statistics, ridge: float, shrinkage: float, expand: bool
) -> tuple[LatentModel, Float[Array, ""]]:
    updated = update(model, stats, ridge, shrinkage=shrinkage, expand=expand)
    return updated, objective(model, stats, ridge)


def _make_single_chunk(
    vectors: Float[AnyArray, "rows dims"], identities: Labels, poses: Labels | None
) -> Chunk:
    if vectors.ndim != 2 or vectors.size == 0:
        raise DataError(f"vectors must have one row per vector; got shape {vectors.shape}")
    return Chunk.from_labels(np.asarray(vectors), identities, poses)


def _make_chunk_reader(source: Any) -> Callable[[], Iterator[Chunk]]:
    if hasattr(source, "shape"):
        raise DataError("an array of vectors needs identities, one per row")
    source = em.check_reiterable(source)

    def read_chunks() -> Iterator[Chunk]:
        for vectors, identities, *rest in source:
            poses = rest[0] if rest else None
            if np.ma.is_masked(vectors):
                vectors, identities, poses = drop_masked_rows(vectors, identities, poses)
            chunk = Chunk.from_labels(em.detach_chunk(vectors, source), identities, poses)
            if len(vectors):
                yield chunk

    return read_chunks
