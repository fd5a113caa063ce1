"""Running a recogniser's EM fits on devices, with checkpoints."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from jax.experimental import multihost_utils
from jaxtyping import Array
from safetensors import SafetensorError

from jaxpose import em
from jaxpose._io.files import write_privately
from jaxpose._numerics.sharding import Devices
from jaxpose.recognition.storage.keys import Stored, flatten_arrays

_DONE = "iterations"


@dataclass(frozen=True)
class Trainer:
    advance: Callable[[float], object] = lambda fraction: None
    """Called with each newly completed fraction of a stream's training."""
    devices: Devices = None
    checkpoints: Path | None = None
    """A directory for each fit's latest model. The first host alone reads and writes it."""
    interval: float = 10.0
    """The minimum seconds between checkpoints of an unfinished fit."""

    def fit[Model](
        self,
        fit: Callable[..., tuple[Model, em.Trace]],
        load: Callable[[Stored], Model],
        key: Array,
        *data: np.ndarray | None,
        iterations: int,
        fraction: float = 1.0,
        **settings: Any,
    ) -> Model:
        """Call `gmm.fit` or `latent.fit`, resuming from any checkpoint of an identical call."""
        file, done, start = None, 0, None
        if self.checkpoints:
            file = self.checkpoints / _hash_call(key, data, iterations, settings)
            if leaves := self._read(file):
                done, start = leaves.pop(_DONE).item(), load(jax.device_put(leaves))
                self.advance(fraction * done / iterations)
                if done == iterations:
                    return start
        saved = time.monotonic()

        def finish_iteration(index: int, model: Model, objective: float) -> None:
            nonlocal saved
            count = done + index + 1
            due = count == iterations or time.monotonic() - saved >= self.interval
            if file and due and jax.process_index() == 0:
                leaves = flatten_arrays(model) | {_DONE: np.array([count])}
                write_privately(file, safetensors.numpy.save(leaves))
                saved = time.monotonic()
            self.advance(fraction / iterations)

        settings |= {"start": start, "callback": finish_iteration, "devices": self.devices}
        return fit(key, *data, iterations=iterations - done, **settings)[0]

    def _read(self, file: Path) -> dict[str, np.ndarray]:
        """A missing or damaged checkpoint gives an empty dict, so that the fit restarts."""
        content = file.read_bytes() if file.exists() else b""
        if self.devices is not None and jax.process_count() > 1:
            size = int(multihost_utils.broadcast_one_to_all(np.int32(len(content))))
            own = np.frombuffer(content.ljust(size)[:size], np.uint8)
            content = multihost_utils.broadcast_one_to_all(own).tobytes() if size else b""
        with suppress(SafetensorError):
            return safetensors.numpy.load(content)
        return {}


def _hash_call(key: Array, data: tuple[np.ndarray | None, ...], *settings: object) -> str:
    arrays = [np.ascontiguousarray(a) for a in (jax.random.key_data(key), *data) if a is not None]
    digest = hashlib.sha256(repr(([(a.shape, a.dtype) for a in arrays], settings)).encode())
    for array in arrays:
        digest.update(array.data)
    return digest.hexdigest()
