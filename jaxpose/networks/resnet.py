"""dlib's face ResNet (King 2017): 29 convolutions from a 150×150 RGB crop to 128 numbers."""

import io
import math
import re
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num

from jaxpose._numerics.arrays import AnyArray
from jaxpose._numerics.linalg import matmul
from jaxpose.errors import DataError

CROP_SIZE = 150
EMBEDDING_SIZE = 128

_CHANNEL_MEANS = (122.782, 117.001, 104.298)
_BLOCK_COUNT = 14
_DOWNSAMPLING_BLOCKS = (3, 7, 10, 13)
_LAYER_TAGS = re.compile(b"\x01\x05con_4|\x01\x07affine_|\x01\x04fc_2")
"""The serialised names of the layers that have parameters, each after its encoded length."""

type Activations = Float[Array, "faces rows columns channels"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Convolution:
    """A convolution with the affine layer that follows it folded in."""

    kernel: Float[AnyArray, "rows columns inputs outputs"]
    bias: Float[AnyArray, " outputs"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ResNet:
    stem: Convolution
    blocks: tuple[tuple[Convolution, Convolution], ...]
    projection: Float[AnyArray, "256 128"]


@jax.jit
def embed_faces(
    network: ResNet, crops: Num[AnyArray, "*faces 150 150 3"]
) -> Float[Array, "*faces 128"]:
    """The embedding of each aligned RGB crop, whose pixels range from 0 to 255."""
    if crops.shape[-3:] != (CROP_SIZE, CROP_SIZE, 3):
        raise DataError(f"crops must have shape (..., 150, 150, 3); got {crops.shape}")
    dtype = network.projection.dtype
    pixels = jnp.asarray(crops, dtype).reshape(-1, *crops.shape[-3:])
    pixels = (pixels - jnp.array(_CHANNEL_MEANS, dtype).reshape(1, 1, 1, 3)) / 256
    activations = jax.nn.relu(_apply_convolution(network.stem, pixels, stride=2))
    activations = jax.lax.reduce_window(
        activations, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "VALID"
    )
    for index, block in enumerate(network.blocks):
        activations = _apply_block(block, activations, 2 if index in _DOWNSAMPLING_BLOCKS else 1)
    embeddings = matmul(activations.mean((1, 2)), network.projection)
    return embeddings.reshape(*crops.shape[:-3], EMBEDDING_SIZE)


def parse_dlib_weights(content: bytes) -> ResNet:
    """The network in the bytes of `dlib_face_recognition_resnet_model_v1.dat`, as NumPy arrays."""
    stream, convolutions = io.BytesIO(content), list[Convolution]()

    def seek_layer(name: bytes) -> None:
        tag = _LAYER_TAGS.search(content, stream.tell())
        if tag is None or not tag[0].endswith(name):
            raise ValueError(f"expected a layer {name.decode()} after byte {stream.tell()}")
        stream.seek(tag.end())

    try:
        for _ in range(1 + 2 * _BLOCK_COUNT):
            seek_layer(b"con_4")
            parameters = _read_tensor(stream)
            outputs, rows, columns = (_read_integer(stream) for _ in range(3))
            kernel = parameters[:-outputs].reshape(outputs, -1, rows, columns).transpose(2, 3, 1, 0)
            seek_layer(b"affine_")
            scale, shift = _read_tensor(stream).reshape(2, outputs)
            kernel = np.ascontiguousarray(kernel * scale)
            convolutions.append(Convolution(kernel, parameters[-outputs:] * scale + shift))
        seek_layer(b"fc_2")
        _read_integer(stream), _read_integer(stream)  # The numbers of outputs and inputs.
        projection = _read_tensor(stream).reshape(-1, EMBEDDING_SIZE)
    except ValueError as error:
        raise DataError(f"content is not dlib's face ResNet: {error}") from error
    stem, *rest = convolutions
    return ResNet(stem, tuple(zip(rest[::2], rest[1::2], strict=True)), projection)


def _apply_convolution(layer: Convolution, activations: Activations, stride: int) -> Activations:
    outputs = jax.lax.conv_general_dilated(
        activations,
        jnp.asarray(layer.kernel),
        window_strides=(stride, stride),
        padding="SAME" if stride == 1 else "VALID",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision=jax.lax.Precision.HIGHEST,
    )
    return outputs + layer.bias[None, None, None]


def _apply_block(
    block: tuple[Convolution, Convolution], activations: Activations, stride: int
) -> Activations:
    residual = _apply_convolution(
        block[1], jax.nn.relu(_apply_convolution(block[0], activations, stride)), 1
    )
    if stride == 2:
        window = (1, 2, 2, 1)
        activations = jax.lax.reduce_window(activations, 0.0, jax.lax.add, window, window, "VALID")
        activations /= 4
    # dlib adds tensors of different shapes as if each ended in zeros.
    shape = np.maximum(residual.shape, activations.shape)
    residual, shortcut = (
        jnp.pad(branch, [(0, missing) for missing in shape - branch.shape])
        for branch in (residual, activations)
    )
    return jax.nn.relu(residual + shortcut)


def _read_integer(stream: io.BytesIO) -> int:
    """A length byte, then that many little-endian bytes."""
    return int.from_bytes(stream.read(int.from_bytes(stream.read(1))), "little")


def _read_tensor(stream: io.BytesIO) -> Float[np.ndarray, " values"]:
    """A version and four sizes, then raw float32."""
    _, *shape = (_read_integer(stream) for _ in range(5))
    return np.frombuffer(stream.read(4 * math.prod(shape)), "<f4", math.prod(shape))
