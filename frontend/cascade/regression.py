"""Cascaded regression of a face's landmarks, their visibility and its yaw.

Each stage describes the gradients around the current landmarks, and maps that linearly to a
correction. Each range of yaw has its own map, and a face turned well left is seen mirrored.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from jaxpose._numerics.linalg import einsum, matmul
from jaxpose.frontend.cascade.gradients import Packed, compute_histograms, pack_neighbours
from jaxpose.frontend.landmarks.mesh import LANDMARK_COUNT, MIRROR

type Pose = Float[Array, " 5"]
"""A head's x, y, log height and roll on a canvas, and its yaw. Angles are in radians."""
type State = Float[Array, " state"]
"""A pose, and then the code of the head's shape."""

X, Y, SIZE, ROLL, YAW, CODE = range(6)
CANVAS = 112
CANVAS_HEADS = 2.5
"""A canvas's side, in pixels and in head heights."""
YAW_EDGES = np.radians([30, 55], dtype=np.float32)
"""Boundaries of the yaw ranges. The frontal range is not mirrored, which biases it to 0°."""


class Shapes(NamedTuple):
    """Linear maps from 1, a yaw and a code to an upright head of unit height."""

    mesh: Float[Array, "terms 468 3"]
    """Of a head that looks right."""
    hidden: Float[Array, "terms 468"]
    """Above zero where that head hides a landmark."""
    anchors: Float[Array, "terms anchors 2"]
    """The points at which gradient histograms are computed."""
    typical: Float[Array, "3 code"]
    """From the first powers of a yaw to the mean shape code."""
    parity: Float[Array, " state"]
    """−1 for the parts of a state that a mirror negates, and otherwise 1."""


class Regressor(NamedTuple):
    shapes: Shapes
    spacings: Float[Array, " stages"]
    """Between the cells around an anchor, in head heights."""
    steps: Float[Array, "stages ranges state features"]
    confidence: Float[Array, "ranges features"]
    """Of the last stage's features: about 1 on a face that is fitted well, and −1 on none."""


class Estimate(NamedTuple):
    mesh: Float[Array, "*faces 468 3"]
    hidden: Bool[Array, "*faces 468"]
    yaw: Float[Array, " *faces"]
    """Degrees, on the scale of `Head.yaw`. The mesh's depth follows from it."""
    confidence: Float[Array, " *faces"]


@jax.jit
def regress(
    regressor: Regressor, canvases: UInt8[Array, "faces side side"], poses: Float[Array, "faces 5"]
) -> Estimate:
    """Run every stage on each grey canvas, starting from the mean head in its pose."""
    shapes, stages = regressor.shapes, jnp.arange(len(regressor.spacings))

    def regress_face(canvas: UInt8[Array, "side side"], pose: Pose) -> Estimate:
        packed = pack_neighbours(canvas)

        def run_stage(state: State, index: Int[Array, ""]) -> tuple[State, Float[Array, ""]]:
            features = extract_descriptor(shapes, packed, state, regressor.spacings[index])
            which = select_yaw_range(state)
            step = matmul(regressor.steps[index, which], features)
            return apply_step(shapes, state, step), matmul(regressor.confidence[which], features)

        state, confidences = jax.lax.scan(run_stage, initialise_state(shapes, pose), stages)
        return Estimate(*_decode_landmarks(shapes, state), jnp.degrees(state[YAW]), confidences[-1])

    return jax.vmap(regress_face)(canvases, poses)


def initialise_state(shapes: Shapes, pose: Pose) -> State:
    """The state of the mean head in `pose`."""
    code = matmul(jnp.abs(pose[YAW]) ** np.arange(3), shapes.typical)
    return jnp.concatenate([pose, code * _get_signs(shapes, pose[YAW] < 0)[CODE:]])


def select_yaw_range(state: State) -> Int[Array, ""]:
    return (jnp.abs(state[YAW]) > YAW_EDGES).sum()


def extract_descriptor(
    shapes: Shapes, canvas: Packed, state: State, spacing: Float[Array, ""]
) -> Float[Array, " features"]:
    """1, the yaw and the code; then the gradients around each anchor."""
    mirror = _is_mirrored(state)
    terms = _get_terms(state * _get_signs(shapes, mirror))
    anchors = einsum("t,tac->ac", terms, shapes.anchors)
    around = compute_histograms(
        canvas, state[:SIZE], _compute_axes(state, mirror), anchors, spacing
    )
    return jnp.concatenate([terms, around.ravel()])


def apply_step(shapes: Shapes, state: State, step: State) -> State:
    """`step` is in the head's own frame, as the descriptor is."""
    mirror = _is_mirrored(state)
    shift = matmul(_compute_axes(state, mirror), step[:SIZE])
    return state + jnp.concatenate([shift, (step * _get_signs(shapes, mirror))[SIZE:]])


def compute_step(shapes: Shapes, state: State, goal: State) -> State:
    """The step for which `apply_step` takes `state` to `goal`."""
    gap, mirror = goal - state, _is_mirrored(state)
    shift = matmul(gap[:SIZE], _compute_axes(state, mirror)) / jnp.exp(2 * state[SIZE])
    return jnp.concatenate([shift, (gap * _get_signs(shapes, mirror))[SIZE:]])


def _decode_landmarks(
    shapes: Shapes, state: State
) -> tuple[Float[Array, "468 3"], Bool[Array, " 468"]]:
    left = state[YAW] < 0
    terms = _get_terms(state * _get_signs(shapes, left))
    order = jnp.where(left, MIRROR, np.arange(LANDMARK_COUNT))
    mesh = einsum("t,tpc->pc", terms, shapes.mesh)[order]
    points = matmul(mesh[:, :2], _compute_axes(state, left).T) + state[None, :SIZE]
    depth = mesh[:, 2:] * jnp.exp(state[SIZE])
    return jnp.hstack([points, depth]), matmul(terms, shapes.hidden)[order] > 0


def _get_terms(state: State) -> Float[Array, " terms"]:
    return jnp.concatenate([jnp.ones(1, state.dtype), state[YAW:]])


def _is_mirrored(state: State) -> Bool[Array, ""]:
    return state[YAW] < -YAW_EDGES[0]


def _get_signs(shapes: Shapes, mirror: Bool[Array, ""]) -> State:
    return jnp.where(mirror, shapes.parity, 1)


def _compute_axes(state: State, mirror: Bool[Array, ""]) -> Float[Array, "2 2"]:
    """From the head's own frame to the canvas."""
    cos, sin, way = jnp.cos(state[ROLL]), jnp.sin(state[ROLL]), jnp.where(mirror, -1, 1)
    return jnp.exp(state[SIZE]) * jnp.array([[way * cos, -sin], [way * sin, cos]])
