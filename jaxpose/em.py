"""The EM loop that every model shares."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpose._numerics.arrays import drop_masked_rows
from jaxpose._numerics.sharding import add_trees
from jaxpose.errors import DataError, DivergedError

__all__ = ["Callback", "Trace", "add_trees", "check_reiterable", "detach_chunk", "run_iterations"]


type Callback[Model] = Callable[[int, Model, float], object]
"""Called after each iteration with its index, the new model and the trace's new entry."""


@dataclass(frozen=True)
class Trace:
    """The history of a fit."""

    objective: Float[np.ndarray, " iterations"]
    """The objective per vector, of the model that each iteration started from."""
    converged: bool
    """Whether the objective's change fell below the tolerance within the iteration limit."""


def check_reiterable[Chunk](chunks: Iterable[Chunk]) -> Iterable[Chunk]:
    """Return `chunks`, or raise `DataError` if it is a one-shot iterator."""
    if isinstance(chunks, Iterator):
        raise DataError("chunks are read once an iteration: pass a re-iterable, not a generator")
    return chunks


def detach_chunk(vectors: Any, chunks: Iterable[Any]) -> np.ndarray:
    """The vectors of one chunk, copied if producing the next chunk could overwrite them.

    Worker threads lag a few chunks behind, and a user's reader may reuse one buffer.
    """
    mapped = isinstance(vectors, np.memmap) and not vectors.flags.writeable
    stays = mapped or isinstance(chunks, list | tuple) or isinstance(vectors, Array)
    return np.array(drop_masked_rows(vectors)[0], copy=None if stays else True)


def run_iterations[Model, Statistics](
    model: Model,
    expectation: Callable[[Model], Statistics],
    update: Callable[[Model, Statistics], tuple[Model, Float[Array, ""]]],
    *,
    iterations: int,
    tolerance: float = 0.0,
    callback: Callback[Model] | None = None,
) -> tuple[Model, Trace]:
    """Alternate the E-step `expectation` with the M-step `update`.

    `update` returns the next model and the objective of the one it was given. The loop stops
    early once the objective moves by less than `tolerance`.
    """
    if iterations < 1:
        raise DataError(f"iterations must be at least 1; got {iterations}")
    history: list[float] = []
    converged = False
    while len(history) < iterations and not converged:
        model, objective = update(model, expectation(model))
        value = float(objective)
        if not (math.isfinite(value) and _is_finite(model)):
            raise DivergedError(
                f"EM produced NaN or infinity at iteration {len(history) + 1}; "
                "rescale the vectors, regularise more, or fit a smaller model"
            )
        converged = bool(history) and abs(value - history[-1]) < tolerance
        history.append(value)
        if callback is not None:
            callback(len(history) - 1, model, value)
    return model, Trace(np.array(history), converged)


@jax.jit
def _is_finite(model: object) -> Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(model)]).all()
