"""Padding to a few fixed sizes, so that a new number of rows seldom causes a compilation."""

import numpy as np


def round_up_size(size: int) -> int:
    """Round `size` up to one of a few fixed sizes, by at most an eighth from 64 up."""
    step = 1 << max(3, size.bit_length() - 4)
    return max(1, -(-size // step)) * step


def pad_rows(array: np.ndarray, rows: int) -> np.ndarray:
    """`array` with zeros appended along its first axis, up to `rows`."""
    return np.pad(array, [(0, rows - len(array))] + [(0, 0)] * (array.ndim - 1))
