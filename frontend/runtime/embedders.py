"""Face embedding networks: dlib's ResNet, or a user's ONNX model."""

import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import jax
import numpy as np
from jaxtyping import Float, UInt8

from jaxpose._io.files import describe_error, hash_file
from jaxpose._numerics.padding import pad_rows
from jaxpose.errors import ConfigError
from jaxpose.frontend.runtime.downloads import RESNET, get_models_directory, locate_network
from jaxpose.networks.resnet import embed_faces, parse_dlib_weights

type Crops = UInt8[np.ndarray, "faces side side 3"]
type Embedder = Callable[[Crops], Float[np.ndarray, "faces dims"]]


class Preprocessing(NamedTuple):
    """An input value is (pixel − mean) / deviation, for pixels in 0..255."""

    channels: str
    mean: float
    deviation: float


_SMALL_BATCH_SIZE, _CPU_BATCH_SIZE, _ACCELERATOR_BATCH_SIZE = 2, 4, 64
_ONNX_LOCK = threading.Lock()
"""An OpenCV network may not be shared by threads."""


@cache
def load_resnet() -> Embedder:
    """dlib's ResNet, on JAX's default device."""
    network = jax.device_put(parse_dlib_weights(locate_network(RESNET).read_bytes()))

    def embed_crops(crops: Crops) -> Float[np.ndarray, "faces 128"]:
        # Two fixed batch sizes, so that any number of crops needs two compilations at most.
        large = _CPU_BATCH_SIZE if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH_SIZE
        batch_size = large if len(crops) > _SMALL_BATCH_SIZE else _SMALL_BATCH_SIZE
        padded = pad_rows(crops, len(crops) + -len(crops) % batch_size)
        batches = padded.reshape(-1, batch_size, *crops.shape[1:])
        return np.concatenate([embed_faces(network, batch) for batch in batches])[: len(crops)]

    return embed_crops


def locate_onnx_file(name: str) -> Path:
    """The file `name`, or else the file with its base name in `JAXPOSE_MODELS`."""
    path, directory = Path(name), get_models_directory()
    for candidate in (path, *([directory / path.name] if directory else [])):
        if candidate.is_file():
            return candidate
    raise ConfigError(f"{name}: no such network; put it there, or in the directory JAXPOSE_MODELS")


def hash_network(path: Path) -> str:
    try:
        return hash_file(path).hex()
    except OSError as error:
        raise ConfigError(f"{path}: {describe_error(error)}") from error


@cache
def load_onnx_network(name: str, digest: str, preprocessing: Preprocessing) -> Embedder:
    """Load an ONNX file whose SHA-256 is `digest`. Its input is 1 × 3 × 112 × 112."""
    path = locate_onnx_file(name)
    if hash_network(path) != digest:
        raise ConfigError(f"{path}: not the network that this model or config was made for")
    problem = f"{path}: not an ONNX network from a 1 × 3 × 112 × 112 picture to one vector"
    try:
        network = cv2.dnn.readNetFromONNX(str(path))
    except cv2.error as error:
        raise ConfigError(problem) from error

    def embed_crop(crop: UInt8[np.ndarray, "side side 3"]) -> Float[np.ndarray, " dims"]:
        channels, mean, deviation = preprocessing
        blob = cv2.dnn.blobFromImage(
            crop, 1 / deviation, mean=(mean,) * 3, swapRB=channels == "bgr"
        )
        try:
            with _ONNX_LOCK:
                network.setInput(blob)
                vector = np.squeeze(network.forward()).astype(np.float32)
        except cv2.error as error:
            raise ConfigError(problem) from error
        if vector.ndim != 1 or not np.isfinite(vector).all():
            raise ConfigError(problem)
        return vector

    return lambda crops: np.stack([embed_crop(crop) for crop in crops])
