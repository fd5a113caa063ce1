"""MediaPipe's three face networks, run by LiteRT.

MediaPipe's own graphs are not used: they reject most profiles, and choose the crops themselves.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from jaxtyping import Float, UInt8

from jaxpose.frontend.runtime import downloads

_FIRST_LOAD_LOCK = threading.Lock()
_announced = False


@dataclass(frozen=True)
class Network:
    """A network that takes one RGB picture. Each thread gets its own interpreter."""

    content: Callable[[], bytes]
    shape: tuple[int, int]
    darkest: float = 0.0
    """The input value of black; white is 1."""
    _local: threading.local = field(default_factory=threading.local, repr=False)

    @property
    def side(self) -> int:
        return self.shape[0]

    def __call__(self, crop: UInt8[np.ndarray, "rows columns 3"]) -> list[Float[np.ndarray, "..."]]:
        scaled = crop * np.float32((1 - self.darkest) / 255)
        scaled += np.float32(self.darkest)
        return self.run(scaled)

    def run(self, values: Float[np.ndarray, "rows columns 3"]) -> list[Float[np.ndarray, "..."]]:
        if not hasattr(self._local, "interpreter"):
            interpreter = self._local.interpreter = _create_interpreter(self.content(), self.shape)
            self._local.input = interpreter.get_input_details()[0]["index"]
            self._local.outputs = [output["index"] for output in interpreter.get_output_details()]
        interpreter = self._local.interpreter
        interpreter.set_tensor(self._local.input, values[None])
        interpreter.invoke()
        return [interpreter.get_tensor(index)[0] for index in self._local.outputs]


@cache
def read_network(network: downloads.NetworkFile) -> bytes:
    return downloads.locate_network(network).read_bytes()


SHORT_RANGE = Network(partial(read_network, downloads.SHORT_RANGE_DETECTOR), (128, 128), -1.0)
FULL_RANGE = Network(partial(read_network, downloads.FULL_RANGE_DETECTOR), (192, 192), -1.0)
MESH = Network(partial(read_network, downloads.MESH), (192, 192))


def _create_interpreter(content: bytes, shape: tuple[int, int]) -> Interpreter:
    global _announced
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], [1, *shape, 3])
    with _FIRST_LOAD_LOCK:
        if not _announced:
            with _silence_native_log():
                interpreter.allocate_tensors()
            _announced = True
    interpreter.allocate_tensors()
    return interpreter


@contextmanager
def _silence_native_log() -> Iterator[None]:
    """LiteRT logs one line to file descriptor 2 at its first load, with no option to disable it."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
