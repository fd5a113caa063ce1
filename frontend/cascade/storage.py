"""The regressor's file, with its maps in half precision."""

from functools import cache
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy

from jaxpose._io.files import write_atomically
from jaxpose.data import CASCADE
from jaxpose.frontend.cascade.regression import Regressor, Shapes

_KEYS = "mesh", "hidden", "anchors", "typical", "parity", "spacings", "steps", "confidence"
"""The stored keys, in the order of the regressor's leaves."""


def save_regressor(regressor: Regressor, path: Path, credit: str = "") -> None:
    values = zip(_KEYS, jax.tree.leaves(regressor), strict=True)
    arrays = {key: np.array(array, order="C") for key, array in values}
    arrays["steps"] = arrays["steps"].astype(np.float16)
    with write_atomically(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(arrays, {"credit": credit}))


def load_regressor(path: Path) -> Regressor:
    stored = safetensors.numpy.load_file(path)
    arrays = [jax.device_put(stored[key].astype(np.float32)) for key in _KEYS]
    return Regressor(Shapes(*arrays[:5]), *arrays[5:])


@cache
def load_shipped_regressor() -> Regressor:
    return load_regressor(CASCADE)
