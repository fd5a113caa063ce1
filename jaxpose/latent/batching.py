"""Labelled vectors on the host, laid out as the `Batch`es that the E-step runs fastest on."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxpose._numerics import sharding
from jaxpose._numerics.labels import find_unique_rows
from jaxpose._numerics.linalg import multiply_transposed
from jaxpose._numerics.padding import pad_rows, round_up_size
from jaxpose.latent.model import LatentModel, encode_poses
from jaxpose.latent.summary import Chunk, DataSummary, choose_piece_rows
from jaxpose.latent.training import Batch, View

_BATCH_BYTES = 1 << 25
"""Larger E-step temporaries would be allocated as new pages on every call."""
_SCATTER_ROWS = 1024
_STRIP = 128


class BatchPlan(NamedTuple):
    resident: bool
    """Whether the batches stay on their devices between iterations."""
    scatter: bool
    """Whether they hold `View.scatter`."""
    rows: int
    """The approximate maximum number of images in a batch."""
    devices: int


def plan_batches(summary: DataSummary, model: LatentModel, size: int, devices: int) -> BatchPlan:
    """Choose the batch layout, given that `size` bytes fit on each device."""
    poses, dimensions, within = model.within_basis.shape
    row_bytes = dimensions * model.mean.dtype.itemsize
    room, max_count = size * devices // row_bytes, min(size, _BATCH_BYTES) // row_bytes
    batches = summary.chunks * devices + summary.views // max(max_count, 1)
    reduced = summary.views + batches * poses * dimensions
    # A scatter matrix costs dimensions / (4 × within) iterations, so it must stay resident.
    if dimensions <= 32 * max(within, 16) and reduced <= min(room, 0.7 * summary.images):
        return BatchPlan(True, True, max(max_count, 1) * summary.images // summary.views, devices)
    return BatchPlan(summary.images <= room, False, max(max_count, 1), devices)


def make_shards(
    chunk: Chunk, model: LatentModel, plan: BatchPlan
) -> Iterator[sharding.ShardLoader[Batch]]:
    """Split `chunk` into shards of similar size, with each person's images in one shard."""
    labels = None if chunk.labels == (None,) else chunk.labels
    poses = np.asarray(encode_poses(model, labels, len(chunk.labels)))[chunk.poses]
    parts = plan.devices * -(-len(poses) // (plan.devices * plan.rows))
    sizes = np.bincount(chunk.owners)
    order = np.argsort(chunk.owners, kind="stable")
    ends = np.cumsum(sizes)
    cuts = ends[np.searchsorted(ends, np.arange(1, parts) * len(poses) / parts)]
    mean, factors = np.asarray(model.mean), model.identity_basis.shape[-1]
    for rows in np.split(order, cuts):
        labelled = rows, chunk.owners[rows], poses[rows]
        yield partial(build_batch, chunk.vectors, *labelled, mean, factors, plan.scatter)


def build_batch(
    vectors: Float[np.ndarray, "all dims"],
    rows: Int[np.ndarray, " rows"],
    owners: Int[np.ndarray, " rows"],
    poses: Int[np.ndarray, " rows"],
    mean: Float[np.ndarray, "poses dims"],
    identity_factors: int,
    scatter: bool,
) -> Batch:
    """Centre `rows`, group them by pose, and assign their people to blocks of equal counts."""
    people, owners = np.unique(owners, return_inverse=True)
    cells = np.bincount(owners * len(mean) + poses, minlength=len(people) * len(mean))
    counts = cells.reshape(-1, len(mean))
    slots, block_counts, occupied = _assign_slots(counts, identity_factors)
    views = []
    for pose, centre in enumerate(mean):
        own = np.flatnonzero(poses == pose)
        own = own[np.lexsort((owners[own], counts[owners[own], pose]))]
        members = owners[own][np.diff(owners[own], prepend=-1) != 0]
        views.append(
            _build_view(vectors, rows[own], counts[members, pose], slots[members], centre, scatter)
        )
    return Batch(tuple(views), block_counts.astype(mean.dtype), occupied)


def _assign_slots(
    counts: Int[np.ndarray, "people poses"], identity_factors: int
) -> tuple[Int[np.ndarray, "people 2"], Int[np.ndarray, "blocks poses"], Bool[np.ndarray, "_ _"]]:
    kinds, kind = find_unique_rows(counts)
    members = np.bincount(kind)
    # A block costs one factorisation and `width` products: choose the width that costs least.
    widths = [round_up_size(-(-int(members.max(initial=1)) >> halvings)) for halvings in range(24)]
    widths += [4, 2, 1]
    costs = [np.ceil(members / width).sum() * (2 * identity_factors + width) for width in widths]
    width = widths[np.argmin(costs)]
    blocks = -(-members // width)
    shift = (np.cumsum(blocks) - blocks) * width - (np.cumsum(members) - members)
    flat_slots = np.empty(len(counts), np.int32)
    flat_slots[np.argsort(kind, kind="stable")] = np.arange(len(counts)) + shift.repeat(members)
    total = 1 << max(int(blocks.sum()) - 1, 0).bit_length()
    slots, occupied = np.column_stack(np.divmod(flat_slots, width)), np.zeros((total, width), bool)
    occupied[*slots.T] = True
    return slots, pad_rows(np.repeat(kinds, blocks, axis=0), total), occupied


def _build_view(
    vectors: Float[np.ndarray, "all dims"],
    rows: Int[np.ndarray, " rows"],
    images: Int[np.ndarray, " people"],
    slots: Int[np.ndarray, "people 2"],
    centre: Float[np.ndarray, " dims"],
    scatter: bool,
) -> View:
    """`rows` are grouped by person, in non-decreasing order of the image counts in `images`."""
    size, others = round_up_size(len(images)), len(rows) - len(images)
    means = np.zeros((size, len(centre)), centre.dtype)
    weights = pad_rows(images.astype(centre.dtype), size)
    pieces = _compute_deviations(vectors, rows, images, centre, means)
    if scatter:
        deviations, summed = None, _compute_scatter(pieces, centre)
        squares = np.diagonal(summed)
    else:
        (deviations,), summed = _regroup_rows(pieces, round_up_size(others), centre), None
        squares = np.einsum("nd,nd->d", deviations, deviations, dtype=np.float64)
    squares = squares + np.einsum("nd,nd->d", weights[:, None] * means, means, dtype=np.float64)
    slots = pad_rows(slots, size)
    return View(means, weights, slots, squares.astype(centre.dtype), deviations, summed)


def _compute_scatter(
    pieces: Iterator[Float[np.ndarray, "some dims"]], like: Float[np.ndarray, " dims"]
) -> Float[np.ndarray, "dims dims"]:
    summed = jax.device_put(np.zeros(2 * like.shape, like.dtype))
    for block in _regroup_rows(pieces, _SCATTER_ROWS, like):
        # The device works on this block while the host prepares the next.
        summed = _add_scatter(summed.block_until_ready(), block)
    upper = np.triu(summed)
    return upper + np.triu(upper, 1).T


def _compute_deviations(
    vectors: Float[np.ndarray, "all dims"],
    rows: Int[np.ndarray, " rows"],
    images: Int[np.ndarray, " people"],
    centre: Float[np.ndarray, " dims"],
    means: Float[np.ndarray, "padded dims"],
) -> Iterator[Float[np.ndarray, "some dims"]]:
    """`View.deviations` piece by piece, filling in `means` on the way."""
    for piece in _split_pieces(rows, images, choose_piece_rows(len(centre))):
        residuals = np.subtract(vectors[piece], centre).astype(centre.dtype, copy=False)
        own, means = residuals.mean(1, out=means[: len(piece)]), means[len(piece) :]
        # About this point, all of a person's images but the first have the scatter of them all.
        pivot = own + (residuals[:, 0] - own) / (1 + piece.shape[1] ** 0.5)
        yield (residuals[:, 1:] - pivot[:, None]).reshape(-1, len(centre))


def _regroup_rows(
    pieces: Iterator[Float[np.ndarray, "some dims"]], rows: int, like: Float[np.ndarray, " dims"]
) -> Iterator[Float[np.ndarray, "rows dims"]]:
    """The same rows in one or more blocks of `rows`, the last padded with zeros."""
    block, filled = np.zeros((rows, len(like)), like.dtype), 0
    for piece in pieces:
        while len(piece):
            if filled == len(block):
                yield block
                block, filled = np.zeros_like(block), 0
            fitting, piece = piece[: len(block) - filled], piece[len(block) - filled :]
            block[filled : filled + len(fitting)] = fitting
            filled += len(fitting)
    yield block


def _split_pieces(
    rows: Int[np.ndarray, " rows"], images: Int[np.ndarray, " people"], size: int
) -> Iterator[Int[np.ndarray, "some images"]]:
    """The rows of a few people with equal counts at a time."""
    start = 0
    for count, people in zip(*np.unique(images, return_counts=True), strict=True):
        alike, step = rows[start : start + count * people].reshape(-1, count), -(-size // count)
        yield from (alike[first : first + step] for first in range(0, people, step))
        start += alike.size


@jax.jit
def _add_scatter(
    summed: Float[Array, "dims dims"], rows: Float[Array, "rows dims"]
) -> Float[Array, "dims dims"]:
    """Only the upper triangle is valid, which saves up to half the work."""
    strips = [
        jnp.pad(
            multiply_transposed(rows[:, start : start + _STRIP], rows[:, start:]),
            [(0, 0), (start, 0)],
        )
        for start in range(0, len(summed), _STRIP)
    ]
    return summed + jnp.vstack(strips)
