"""Conversion, masking and validation of input arrays, and operations on pytrees of arrays."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Shaped

from jaxpose.errors import DataError

type AnyArray = Array | np.ndarray
type Labels = AnyArray | list[Any] | tuple[Any, ...]


def is_traced(*values: object) -> bool:
    """Whether any value is abstract, under `jit` or `vmap`, so that the host cannot read it."""
    return any(isinstance(value, jax.core.Tracer) for value in values)


def convert_to_array(values: Any) -> AnyArray:
    """Return a JAX array unchanged, and convert anything else to a NumPy array."""
    if isinstance(values, Array):
        return values
    if np.ma.is_masked(_stack_masked_rows(values)):
        raise DataError("masked entries have no result here; drop or fill them first")
    try:
        return np.asarray(values)
    except (TypeError, RuntimeError, ValueError) as error:
        advice = "; pass tensor.detach().float().cpu()" if hasattr(values, "detach") else ""
        cause = str(error).partition("\n")[0].rstrip(".")
        raise DataError(
            f"cannot convert {type(values).__name__} to an array: {cause}{advice}"
        ) from error


def split_mask(
    vectors: Any, mask: Bool[AnyArray, " *rows"] | None = None
) -> tuple[Float[AnyArray, "*rows dims"], Bool[AnyArray, " *rows"] | None]:
    """The vectors as a plain array, and their validated mask or `None`.

    A vector of a NumPy masked array counts only if none of its entries is masked.
    """
    vectors = _stack_masked_rows(vectors)
    is_masked = np.ma.is_masked(vectors)
    values = convert_to_array(vectors.data if is_masked else vectors)
    if mask is not None:
        mask = validate_mask(mask, values.shape[:-1])
    if is_masked:
        is_complete = ~vectors.mask.any(-1)
        mask = is_complete if mask is None else mask & is_complete
    return values, mask


def _stack_masked_rows(values: Any) -> Any:
    """NumPy's own conversion of a list of masked arrays drops their masks."""
    is_list = isinstance(values, list | tuple) and values and isinstance(values[0], np.ndarray)
    return np.ma.stack(values) if is_list and any(map(np.ma.is_masked, values)) else values


def drop_masked_rows(vectors: Any, *labels: Labels | None) -> tuple[Any, ...]:
    """The vectors as a plain array and their labels, without the rows that `split_mask` masks."""
    values, mask = split_mask(vectors)
    if mask is None:
        return values, *labels
    check_matrix(values)
    for column in labels:
        if column is not None:
            check_labels(column, len(values), "labels")
    kept = (None if column is None else np.asanyarray(column)[mask] for column in labels)
    return values[mask], *kept


def index_tree[Tree](batch: Tree, index: Shaped[AnyArray, " *chosen"] | int | slice | None) -> Tree:
    """Index the leading axis of every leaf, as to pick one model of a batch."""
    return jax.tree.map(lambda leaf: leaf[index], batch)


def check_matrix(vectors: AnyArray, dimensions: int | None = None) -> None:
    """Raise `DataError` unless `vectors` is a real matrix with `dimensions` columns."""
    if np.ndim(vectors) != 2 or vectors.shape[1] == 0:
        raise DataError(f"vectors must have one row per vector; got shape {np.shape(vectors)}")
    if dimensions is not None and vectors.shape[1] != dimensions:
        raise DataError(f"vectors have {vectors.shape[1]} dimensions; expected {dimensions}")
    if np.iscomplexobj(vectors) or not jnp.issubdtype(vectors.dtype, jnp.number):
        raise DataError(f"vectors must be real numbers; got {vectors.dtype}")


def check_vectors(
    vectors: AnyArray, dimensions: int | None = None, mask: Bool[AnyArray, " rows"] | None = None
) -> None:
    """`check_matrix`, and for concrete arrays, check that the rows in `mask` are finite."""
    check_matrix(vectors, dimensions)
    if is_traced(vectors, mask):
        return
    finite = np.isfinite(np.asarray(vectors))
    if not finite.all() and (mask is None or not finite[np.asarray(mask)].all()):
        raise DataError("vectors contain NaN or infinity")


def validate_mask(
    mask: Bool[AnyArray, " *rows"] | None, shape: tuple[int, ...]
) -> Bool[AnyArray, " *rows"]:
    """`mask`, checked against `shape`. `None` gives an all-true mask."""
    if mask is None:
        return np.ones(shape, bool)
    mask = convert_to_array(mask)
    if mask.shape != shape or mask.dtype != bool:
        raise DataError(f"mask must be booleans of shape {shape}; got {mask.dtype} {mask.shape}")
    return mask


def check_labels(labels: Labels, rows: int, what: str) -> None:
    """Raise `DataError` unless there is one label per row."""
    if np.shape(labels) != (rows,):
        raise DataError(f"expected {rows} {what}, one per vector; got shape {np.shape(labels)}")


def concatenate_trees[Tree](trees: Sequence[Tree], axis: int = 0) -> Tree:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *trees)


def concatenate_indices(
    indices: Sequence[Int[AnyArray, "*rest some"]], sizes: Sequence[int]
) -> Int[np.ndarray, "*rest all"]:
    """Concatenate `indices` into arrays of `sizes`, offset to index their concatenation."""
    starts = np.cumsum([0, *sizes[:-1]]).tolist()
    return np.concatenate([np.add(own, s) for own, s in zip(indices, starts, strict=True)], -1)
