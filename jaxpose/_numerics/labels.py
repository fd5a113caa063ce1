"""Encoding identity labels and rows as integer indices."""

from collections.abc import Hashable

import numpy as np
from jaxtyping import Int

from jaxpose._numerics.arrays import AnyArray, Labels, check_labels, convert_to_array, is_traced
from jaxpose.errors import DataError


def encode_labels(labels: Labels) -> tuple[tuple[Hashable, ...], Int[np.ndarray, " n"]]:
    """The distinct labels in sorted order, and each label's position among them."""
    values = np.asarray(convert_to_array(labels))
    try:
        distinct, positions = np.unique(values, return_inverse=True)
    except TypeError as error:
        raise DataError("labels must be all strings or all numbers, with none missing") from error
    # NumPy converts a NaN among strings to "nan", so the original labels are checked.
    given = np.array(labels, object) if isinstance(labels, list | tuple) else distinct
    if (given != given).any():
        raise DataError("labels contain NaN")
    return tuple(distinct.tolist()), positions.astype(np.int32)


def find_unique_rows(rows: np.ndarray) -> tuple[np.ndarray, Int[np.ndarray, " rows"]]:
    """As `np.unique` along the first axis, with the inverse, in a tenth of its time."""
    order = np.lexsort(rows.T[::-1])
    new = np.ones(len(rows), bool)
    new[1:] = (rows[order[1:]] != rows[order[:-1]]).any(1)
    positions = np.empty(len(rows), np.int32)
    positions[order] = np.cumsum(new) - 1
    return rows[order[new]], positions


def encode_identities(
    identities: Labels, rows: int, people: int | None
) -> tuple[tuple[Hashable, ...], Int[AnyArray, " rows"]]:
    """The people, and each row's position among them.

    With `people` given, `identities` are already positions below it, and may be traced.
    """
    check_labels(identities, rows, "identities")
    if people is None:
        if is_traced(identities):
            raise DataError("under jit, pass identities as indices and their number as `people`")
        return encode_labels(identities)
    if not is_traced(identities) and not np.isin(identities, np.arange(people)).all():
        raise DataError(f"with people={people}, identities must be indices below {people}")
    return tuple(range(people)), convert_to_array(identities).astype(np.int32)
