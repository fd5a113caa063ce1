"""Fused GMM kernels for NVIDIA Hopper GPUs, which never write the posteriors to memory.

Each thread block lifts a tile of vectors to `[x, x², 1]` in registers. Every float32 is split into
two float16, so that three tensor-core products give the float32 product to 22 bits. A value beyond
float16's range makes the result NaN. The kernels take an even number of dimensions from 8 to 24.

They lower for CUDA, but have not been run on a GPU. Only the benchmark calls them.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.experimental.pallas as pl
import jax.experimental.pallas.mosaic_gpu as plgpu
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxpose.gmm.model import Frame

type Ref = Any
type Halves = tuple[Array, Array]
"""The leading 11 bits of each float32 and the next 11, both as float16."""

_TILE = 64
"""The rows, components and lifted columns of one product."""
_DENSITY_TILES = 2
"""The row tiles of one thread block of `compute_log_densities`, which share each model's copy."""
_BLOCK_COUNT = 132 * 12
"""The thread blocks of `accumulate_statistics`: whole waves on an H100's 132 multiprocessors."""
_LOG2_E = math.log2(math.e)
_POSTERIOR_EXPONENT = 14
"""Posteriors are multiplied by 2 to this power, so that small ones do not underflow float16."""
_ABSENT = -60_000.0
"""The base-2 log-density of a component that only pads a tile."""

_ROW_LAYOUT, _COLUMN_LAYOUT = plgpu.Layout.WGMMA.reduce(1), plgpu.Layout.WGMMA.reduce(0)
_PARAMETERS = plgpu.CompilerParams(
    approx_math=True, lowering_semantics=plgpu.LoweringSemantics.Lane
)


class _Operands(NamedTuple):
    """Vectors, with what a kernel needs to lift them."""

    vectors: Float[Array, "rows dims"]
    weights: Float[Array, " padded_rows"]
    """1 for each row that counts. Rows of the last tile that an earlier tile holds have 0."""
    frame: Float[Array, "2 columns"]
    """The centre and the reciprocal scale of each column that is loaded."""


def accumulate_statistics(
    coefficients: Float[Array, "components lifted"],
    frame: Frame,
    vectors: Float[Array, "rows dims"],
    mask: Bool[Array, " rows"],
) -> tuple[Float[Array, "lifted components"], Float[Array, ""]]:
    """`Σ γ [x, x², 1]` and the log-likelihood of the rows in `mask`."""
    tile_count = -(-len(coefficients) // _TILE)
    step_count = -(-len(vectors) // (_TILE * max(_BLOCK_COUNT // tile_count, 1)))
    block_count = -(-len(vectors) // (_TILE * step_count))
    operands = _prepare_operands(frame, vectors, mask, block_count * step_count)
    model = _pack_models(coefficients[None])
    # With several tiles of components, a first pass finds each row's normaliser.
    normalisers = _run_density_kernel(operands, model)[0] if tile_count > 1 else operands.weights

    def run_kernel(
        vectors: Ref, weights: Ref, frame: Ref, model: Ref, normalisers: Ref,
        sums_out: Ref, logs_out: Ref,
        model_smem: Ref, lifted_smem: Ref, posterior_smem: Ref, barrier: Ref,
    ) -> None:  # fmt: skip
        block, tile = jax.lax.axis_index("blocks"), jax.lax.axis_index("components")
        plgpu.copy_gmem_to_smem(model.at[0, tile], model_smem, barrier)
        plgpu.barrier_wait(barrier)

        def add_rows(step: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            row_tile = block * step_count + step
            lifted, used = _load_lifted(_Operands(vectors, weights, frame), row_tile)
            logs = _multiply_halves(lifted, model_smem)
            if tile_count > 1:
                density = _load_rows(normalisers, row_tile)
                posteriors = jnp.exp2(logs - _broadcast_rows(density - _POSTERIOR_EXPONENT))
            else:
                peak = logs.max(1)
                exponentials = jnp.exp2(logs - _broadcast_rows(peak))
                total = exponentials.sum(1)
                density = peak + jnp.log(total) * _LOG2_E
                posteriors = exponentials * _broadcast_rows(2.0**_POSTERIOR_EXPONENT / total)
            lifted_smem[0], lifted_smem[1] = lifted
            posterior_smem[...] = posteriors.astype(jnp.float16)
            plgpu.commit_smem()

            def multiply_tiles(accumulator: Ref) -> Array:
                for half in (1, 0):
                    plgpu.wgmma(accumulator, lifted_smem.at[half].transpose((1, 0)), posterior_smem)
                return accumulator[...]

            # A new accumulator for each tile, since tensor cores truncate a long sum.
            sums = pl.run_scoped(multiply_tiles, plgpu.ACC((_TILE, _TILE), jnp.float32))
            return carry[0] + sums, carry[1] + used * density

        zeros = (
            plgpu.layout_cast(jnp.zeros((_TILE, _TILE), jnp.float32), plgpu.Layout.WGMMA),
            plgpu.layout_cast(jnp.zeros(_TILE, jnp.float32), _ROW_LAYOUT),
        )
        sums_out[block, tile], logs_out[block, tile] = jax.lax.fori_loop(
            0, step_count, add_rows, zeros
        )

    grid = block_count, tile_count
    sums, logs = plgpu.kernel(
        run_kernel,
        out_type=[jax.ShapeDtypeStruct((*grid, *[_TILE] * rank), jnp.float32) for rank in (2, 1)],
        scratch_types=[_allocate_tiles(2), _allocate_tiles(2), _allocate_tiles(), plgpu.Barrier()],
        grid=grid,
        grid_names=("blocks", "components"),
        compiler_params=_PARAMETERS,
    )(*operands, model, normalisers)
    sums = jax.lax.collapse(sums.sum(0).swapaxes(0, 1), 1) / 2**_POSTERIOR_EXPONENT
    columns = _locate_lifted_columns(vectors.shape[1])
    return sums[columns, : len(coefficients)], logs[:, 0].sum() / _LOG2_E


def compute_log_densities(
    coefficients: Float[Array, "models components lifted"],
    frame: Frame,
    vectors: Float[Array, "rows dims"],
    mask: Bool[Array, " rows"],
) -> Float[Array, "models rows"]:
    """`log P(x | λ)` under each model. It is meaningless for a row outside `mask`."""
    tile_count = -(-len(vectors) // _TILE)
    operands = _prepare_operands(frame, vectors, mask, tile_count)
    logs = _run_density_kernel(operands, _pack_models(coefficients)) / _LOG2_E
    last = (tile_count - 1) * _TILE
    return jnp.hstack([logs[:, :last], logs[:, last : last + _TILE][:, last - len(vectors) :]])


def _run_density_kernel(
    operands: _Operands, models: Float[Array, "models tiles 2 64 64"]
) -> Float[Array, "models padded_rows"]:
    """Base-2 log-densities, by an online log-sum-exp over the tiles of components."""
    model_count, tile_count = models.shape[:2]
    step_count = model_count * tile_count
    stage_count = min(2, step_count)

    def run_kernel(
        vectors: Ref, weights: Ref, frame: Ref, tiles: Ref, out: Ref, tile_smem: Ref, barriers: Ref
    ) -> None:
        def prefetch_tile(step: Array | int, stage: Array | int) -> None:
            plgpu.copy_gmem_to_smem(tiles.at[step], tile_smem.at[stage], barriers.at[stage])

        for stage in range(stage_count):
            prefetch_tile(stage, stage)
        row_tiles = [jax.lax.axis_index("rows") * _DENSITY_TILES + i for i in range(_DENSITY_TILES)]
        lifted = [_load_lifted(_Operands(vectors, weights, frame), tile)[0] for tile in row_tiles]

        def add_tile(step: Array, carries: list[Halves]) -> list[Halves]:
            stage, updated = jax.lax.rem(step, jnp.int32(stage_count)), []
            plgpu.barrier_wait(barriers.at[stage])
            for halves, (previous, total) in zip(lifted, carries, strict=True):
                logs = _multiply_halves(halves, tile_smem.at[stage])
                peak = jnp.maximum(previous, logs.max(1))
                exponentials = jnp.exp2(logs - _broadcast_rows(peak))
                updated.append((peak, total * jnp.exp2(previous - peak) + exponentials.sum(1)))
            following = step + stage_count
            pl.when(following < step_count)(partial(prefetch_tile, following, stage))
            return updated

        @pl.loop(0, model_count)
        def score_model(model: Array) -> None:
            zeros = plgpu.layout_cast(jnp.zeros(_TILE, jnp.float32), _ROW_LAYOUT)
            carries = jax.lax.fori_loop(
                0,
                tile_count,
                lambda tile, carries: add_tile(model * tile_count + tile, carries),
                [(zeros - 1e30, zeros)] * _DENSITY_TILES,
            )
            for tile, (peak, total) in zip(row_tiles, carries, strict=True):
                out[model, pl.ds(tile * _TILE, _TILE)] = peak + jnp.log(total) * _LOG2_E

    return plgpu.kernel(
        run_kernel,
        out_type=jax.ShapeDtypeStruct((model_count, len(operands.weights)), jnp.float32),
        scratch_types=[_allocate_tiles(stage_count, 2), plgpu.Barrier(num_barriers=stage_count)],
        grid=(len(operands.weights) // (_TILE * _DENSITY_TILES),),
        grid_names=("rows",),
        compiler_params=_PARAMETERS,
    )(*operands, jax.lax.collapse(models, 0, 2))


def _list_loaded_columns(dims: int) -> list[int]:
    """Columns are loaded in groups of 8, so the last group overlaps the one before it."""
    return [start + i for start in (*range(0, dims - 8, 8), dims - 8) for i in range(8)]


def _locate_lifted_columns(dims: int) -> np.ndarray:
    """The index in a kernel's tile of each entry of `[x, x², 1]`."""
    loaded = _list_loaded_columns(dims)
    first = np.unique(loaded, return_index=True)[1]
    return np.r_[first, len(loaded) + first, 2 * len(loaded)]


def _prepare_operands(
    frame: Frame, vectors: Float[Array, "rows dims"], mask: Bool[Array, " rows"], tile_count: int
) -> _Operands:
    """A tile that would pass the end of `vectors` starts earlier, which saves padding a copy."""
    whole = len(mask) - len(mask) % _TILE
    padded_rows = (tile_count + -tile_count % _DENSITY_TILES) * _TILE
    remainder = jnp.pad(mask[whole:], (-len(mask) % _TILE, 0))
    weights = jnp.concatenate([mask[:whole], remainder]).astype(jnp.float32)
    columns = np.array(_list_loaded_columns(vectors.shape[1]))
    return _Operands(
        vectors,
        jnp.pad(weights, (0, padded_rows - len(weights))),
        jnp.stack([frame.centre, 1 / frame.scale])[:, columns],
    )


def _pack_models(
    coefficients: Float[Array, "models components lifted"],
) -> Float[Array, "models tiles 2 64 64"]:
    """Both halves of the base-2 coefficients, as tiles of components × lifted columns."""
    model_count, component_count, width = coefficients.shape
    columns = _locate_lifted_columns(width // 2)
    packed = jnp.zeros((model_count, component_count + -component_count % _TILE, _TILE), "float32")
    packed = packed.at[:, component_count:, columns[-1]].set(_ABSENT)
    packed = packed.at[:, :component_count, columns].set(coefficients * _LOG2_E)
    tiles = packed.reshape(model_count, -1, _TILE, _TILE)
    high = jax.lax.reduce_precision(tiles, 5, 10)  # XLA elides a round trip through float16.
    return jnp.stack([high, tiles - high], 2).astype(jnp.float16)


def _allocate_tiles(*batch: int) -> Ref:
    transforms = plgpu.TilingTransform((8, _TILE)), plgpu.SwizzleTransform(128)  # type: ignore[abstract]
    return plgpu.SMEM((*batch, _TILE, _TILE), jnp.float16, transforms=transforms)


def _load_rows(values: Ref, row_tile: Array) -> Float[Array, " 64"]:
    rows = values.at[pl.ds(row_tile * _TILE, _TILE)]
    return plgpu.load(rows, layout=_ROW_LAYOUT, optimized=False)


def _broadcast_rows(values: Float[Array, " 64"], width: int = _TILE) -> Float[Array, "64 width"]:
    return jax.lax.broadcast_in_dim(values, (_TILE, width), [0])


def _load_lifted(operands: Ref, row_tile: Array) -> tuple[Halves, Float[Array, " 64"]]:
    """A tile of lifted vectors, in which a row that does not count is all zeros; and its mask."""
    row_count, dims = operands.vectors.shape
    rows = pl.ds(jnp.minimum(row_tile * _TILE, row_count - _TILE), _TILE)
    used = _load_rows(operands.weights, row_tile)
    ones, groups = _broadcast_rows(used, 8), []
    for index, start in enumerate(_list_loaded_columns(dims)[::8]):
        values = operands.vectors.at[rows, pl.ds(start, 8)]
        centre, factor = (
            jax.lax.broadcast_in_dim(
                plgpu.load(row.at[pl.ds(8 * index, 8)], layout=_COLUMN_LAYOUT, optimized=False),
                (_TILE, 8),
                [1],
            )
            for row in (operands.frame.at[0], operands.frame.at[1])
        )
        scaled = (plgpu.load(values, layout=plgpu.Layout.WGMMA, optimized=False) - centre) * factor
        groups.append(jnp.where(ones > 0, scaled, 0.0))
    groups += [group * group for group in groups]
    lifted = jnp.concatenate(groups + [ones] * (_TILE // 8 - len(groups)), axis=1)
    high = lifted.astype(jnp.float16)
    return (high, (lifted - high.astype(jnp.float32)).astype(jnp.float16)), used


def _multiply_halves(lifted: Halves, model_smem: Ref) -> Float[Array, "64 64"]:
    """Rows × components. The product of the two low halves is below float32's precision."""

    def multiply_tiles(accumulator: Ref) -> Array:
        for row_half, model_half in ((1, 0), (0, 1), (0, 0)):
            plgpu.wgmma(accumulator, lifted[row_half], model_smem.at[model_half].transpose((1, 0)))
        return accumulator[...]

    return pl.run_scoped(multiply_tiles, plgpu.ACC((_TILE, _TILE), jnp.float32))
