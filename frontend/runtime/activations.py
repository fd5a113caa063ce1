"""The activations of the mesh network's early layers on a warped face.

The network is trained to be robust to lighting and blur. Its first layers are convolutions, so they
accept an image of any size.
"""

from functools import cache

import cv2
import flatbuffers
import numpy as np
from ai_edge_litert.schema_py_generated import ModelT
from jaxtyping import Bool, Float

from jaxpose._numerics.threads import map_parallel
from jaxpose.frontend.runtime import downloads
from jaxpose.frontend.runtime.litert import Network, read_network

CELLS = (16, 8)
CHANNELS = 64
_LAYER = b"p_re_lu_9"
"""The last layer whose stride is 8."""
_STRIDE = 8


def compute_mesh_activations(
    images: Float[np.ndarray, "faces height width"],
    masks: Bool[np.ndarray, "faces height width"],
    zoom: int,
) -> Float[np.ndarray, "faces 16 8 64"]:
    """At `zoom` 1 a half face is about as large as the network expects; more shows finer detail."""
    network, size = _get_stem_network(zoom), (CELLS[1] * _STRIDE * zoom, CELLS[0] * _STRIDE * zoom)

    def run_face(index: int) -> Float[np.ndarray, "16 8 64"]:
        image, mask = images[index], masks[index]
        exposed = np.where(mask, image * (0.55 / (image[mask].mean() + 0.02)), np.float32(0.45))
        (layer,) = network.run(cv2.cvtColor(cv2.resize(exposed, size), cv2.COLOR_GRAY2RGB))
        return layer.reshape(CELLS[0], zoom, CELLS[1], zoom, CHANNELS).mean((1, 3))

    cells = np.array(list(map_parallel(run_face, range(len(images)))), np.float32)
    return cells.reshape(len(images), *CELLS, CHANNELS)


@cache
def _get_stem_network(zoom: int) -> Network:
    return Network(_truncate_mesh_network, (CELLS[0] * _STRIDE * zoom, CELLS[1] * _STRIDE * zoom))


@cache
def _truncate_mesh_network() -> bytes:
    """The mesh network without all that follows `_LAYER`."""
    model = ModelT.InitFromPackedBuf(read_network(downloads.MESH), 0)
    graph = model.subgraphs[0]
    output = [tensor.name for tensor in graph.tensors].index(_LAYER)
    last = next(i for i, operator in enumerate(graph.operators) if output in operator.outputs)
    graph.operators, graph.outputs = graph.operators[: last + 1], [output]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
