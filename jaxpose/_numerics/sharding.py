"""Sums over shards of data: on CPU cores, over devices with `shard_map`, or over hosts.

A `ShardLoader` reads one shard as a pytree of NumPy arrays. Zero padding along any axis of its
leaves must not change its statistics.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial, reduce
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float

from jaxpose._numerics.arrays import index_tree
from jaxpose._numerics.threads import CORE_COUNT, map_parallel
from jaxpose.errors import DataError

type Devices = Sequence[Any] | None
"""Some of `jax.devices()`, of any hosts; `None` is JAX's default device."""
type ShardLoader[Item] = Callable[[], Item]

_AXIS = "shares"
_THREAD_LOCAL_SETTINGS = (
    *("enable_x64", "default_device", "default_matmul_precision", "disable_jit"),
    *("debug_infs", "debug_nans", "numpy_dtype_promotion", "numpy_rank_promotion"),
)
_ALIGNMENT = 64
"""JAX uses host memory with this alignment without copying it."""
_MIN_THREAD_WORK = 20_000_000
"""In multiply-adds. Less work finishes before another thread starts."""


@jax.jit
def add_trees[Statistics](left: Statistics, right: Statistics) -> Statistics:
    """The sum of two pytrees of statistics."""
    return jax.tree.map(jnp.add, left, right)


def count_devices(devices: Devices) -> int:
    if devices is not None and all(d.process_index != jax.process_index() for d in devices):
        raise DataError("devices must include one of this process's")
    return 1 if devices is None else len(devices)


def check_hosts_agree(inputs: object, description: str) -> None:
    """Hosts with different inputs would sum incompatible statistics, or deadlock."""
    if jax.process_count() > 1:
        digest = np.frombuffer(hashlib.sha256(repr(inputs).encode()).digest(), np.uint8)
        if (multihost_utils.process_allgather(digest) != digest[None]).any():
            raise DataError(f"the hosts differ in {description}")


def choose_worker_count(work: float, devices: Devices = None) -> int:
    """The number of workers for `work` multiply-adds in cache-sized operations.

    XLA parallelises only larger operations across CPU cores.
    """
    if devices is None and jax.default_backend() == "cpu":
        return int(np.clip(work // _MIN_THREAD_WORK, 1, CORE_COUNT))
    return count_devices(devices)


def map_on_cores[Item, Statistics](
    function: Callable[[Item], Statistics], items: Iterable[Item]
) -> Iterator[Statistics]:
    """`map_parallel`, with the caller's thread-local JAX settings applied on each worker."""
    settings = {name: getattr(jax.config, f"jax_{name}") for name in _THREAD_LOCAL_SETTINGS}

    def run_to_completion(item: Item) -> Statistics:
        with ExitStack() as stack:
            for name, value in settings.items():
                stack.enter_context(getattr(jax, name)(value))
            # Blocking keeps asynchronous dispatch from queueing every item in memory.
            return jax.block_until_ready(function(item))

    return map_parallel(run_to_completion, items)


def sum_on_cores[Item, Statistics](
    function: Callable[[Item], Statistics], items: Iterable[Item]
) -> Statistics:
    """The sum of `function` over the items, in their order."""
    return reduce(add_trees, map_on_cores(function, items))


def fill_column_blocks(
    function: Callable[[int], Float[Array, "rows width"]], width: int, like: jax.ShapeDtypeStruct
) -> Float[Array, "rows columns"]:
    """Assemble a large matrix on the CPU from blocks of `width` columns.

    `function` receives each block's first column. NumPy allocates the result, because it requests
    huge pages, whereas XLA's page faults cost as much as the matrix product.
    """
    size = like.size * like.dtype.itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    whole = memory[-memory.ctypes.data % _ALIGNMENT :][:size].view(like.dtype).reshape(like.shape)

    def fill_block(start: int) -> None:
        # The last block overlaps the one before it, so that all have one shape.
        first = min(start, like.shape[1] - width)
        whole[:, start : first + width] = np.asarray(function(first))[:, start - first :]

    list(map_on_cores(fill_block, range(0, like.shape[1], width)))
    return jax.device_put(whole)


def make_e_step[Model, Item, Statistics](
    statistics: Callable[[Model, Item], Statistics],
    shards: Callable[[], Iterable[ShardLoader[Item]]],
    devices: Devices,
    resident: bool,
) -> Callable[[Model], Statistics]:
    """The E-step over all shards, which are loaded once if `resident`, or else on each call.

    With `devices`, the number of shards must be a multiple of the number of devices. Every host
    lists all shards, and loads only those of its own devices.
    """
    if devices is not None:
        mesh = Mesh(np.array(devices), (_AXIS,))
        kept = list(_load_rounds(shards(), mesh)) if resident else None
        return lambda model: _sum_over_mesh(
            statistics, mesh, model, kept or _load_rounds(shards(), mesh)
        )
    if not resident:
        return lambda model: sum_on_cores(lambda shard: statistics(model, shard()), shards())
    resident_shards: list[Item] = []
    remaining = iter(shards())
    while some := list(map_on_cores(lambda shard: shard(), islice(remaining, CORE_COUNT))):
        # Shards of one shape need one compilation, which justifies a little padding.
        shapes = _find_largest_shapes(some)
        size = sum(leaf.size for leaf in jax.tree.leaves(some))
        is_uniform = len(some) * sum(map(np.prod, shapes)) < 1.25 * size
        resident_shards += map_on_cores(
            jax.device_put, _pad_trees(some, shapes) if is_uniform else some
        )
    return lambda model: sum_on_cores(partial(statistics, model), resident_shards)


def _sum_over_mesh[Model, Item, Statistics](
    statistics: Callable[[Model, Item], Statistics],
    mesh: Mesh,
    model: Model,
    rounds: Iterable[Item],
) -> Statistics:
    # Results pass through the host, so that the M-step runs on single-device arrays.
    step = partial(_shard_function(statistics, mesh), jax.device_get(model))
    return reduce(add_trees, (jax.device_get(step(resident_shards)) for resident_shards in rounds))


@cache
def _shard_function[Model, Item, Statistics](
    statistics: Callable[[Model, Item], Statistics], mesh: Mesh
) -> Callable[[Model, Item], Statistics]:
    def sum_shards(model: Model, own: Item) -> Statistics:
        return jax.lax.psum(statistics(model, index_tree(own, 0)), _AXIS)

    replicated, partitioned = PartitionSpec(), PartitionSpec(_AXIS)
    return jax.jit(
        jax.shard_map(
            sum_shards,
            mesh=mesh,
            in_specs=(replicated, partitioned),
            out_specs=replicated,
            check_vma=False,
        )
    )


def _load_rounds[Item](shards: Iterable[ShardLoader[Item]], mesh: Mesh) -> Iterator[Item]:
    """Groups of one shard per device, stacked along a new axis that is sharded over `mesh`."""
    remaining, sharding = iter(shards), NamedSharding(mesh, PartitionSpec(_AXIS))
    while round_shards := list(islice(remaining, mesh.size)):
        pairs = zip(round_shards, mesh.devices, strict=True)
        own = [shard for shard, device in pairs if device in mesh.local_devices]
        read = list(map_on_cores(lambda shard: shard(), own))
        shapes = _find_largest_shapes(read)
        if len(own) < mesh.size:
            shapes = [each.max(0) for each in multihost_utils.process_allgather(shapes)]
        yield jax.tree.map(
            lambda *leaves: jax.make_array_from_process_local_data(sharding, np.stack(leaves)),
            *_pad_trees(read, shapes),
        )


def _find_largest_shapes[Item](trees: Sequence[Item]) -> list[np.ndarray]:
    columns = zip(*map(jax.tree.leaves, trees), strict=True)
    return [np.max([leaf.shape for leaf in leaves], axis=0) for leaves in columns]


def _pad_trees[Item](trees: Sequence[Item], shapes: Sequence[np.ndarray]) -> Iterator[Item]:
    def pad_leaf(leaf: np.ndarray, shape: np.ndarray) -> np.ndarray:
        missing = shape - leaf.shape
        return np.pad(leaf, [(0, more) for more in missing]) if missing.any() else leaf

    for leaves, structure in map(jax.tree.flatten, trees):
        yield jax.tree.unflatten(structure, map(pad_leaf, leaves, shapes))
