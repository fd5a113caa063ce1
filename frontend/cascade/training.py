"""Fitting the regressor, one stage after another, by ridge regression."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from jaxpose._numerics.linalg import matmul, multiply_transposed
from jaxpose._numerics.padding import pad_rows
from jaxpose._numerics.threads import map_parallel
from jaxpose.errors import DataError
from jaxpose.frontend.cascade import regression
from jaxpose.frontend.cascade.examples import Example, find_hidden_landmarks
from jaxpose.frontend.cascade.gradients import pack_neighbours
from jaxpose.frontend.cascade.regression import CANVAS, CODE, ROLL, SIZE, YAW, Regressor, Shapes
from jaxpose.frontend.landmarks.mesh import LANDMARK_COUNT, measure_head, mirror_mesh
from jaxpose.frontend.media.picture import make_rotation
from jaxpose.progress import Progress, ignore_progress

SPACINGS = (0.2, 0.14, 0.1, 0.075, 0.06)
_ANCHORS = (
    *(10, 168, 1, 2, 13, 152),  # The middle line,
    *(105, 33, 133, 98, 61, 127, 58, 136),  # the near side,
    *(334, 263, 362, 291, 356, 288, 365),  # and the far one.
)
_MODES = 16
"""The number of symmetric deformation modes, and of antisymmetric ones."""
_RIDGE = 1e-3
_STARTS = 2
_START_ERRORS = np.array([0.12, 0.09, 0.15, 0.05, 0.35])
"""The deviations of a starting pose from the truth: about those of the detectors' boxes."""
_PERTURBATIONS = np.array([0.125, 0.125, 0.15, 0.2, 0.8])
"""Noise added between stages, in spacings, so that later stages do not overfit."""
_OUTLIER_RATE = 0.06
_FITTED, _MISSED = 0.07, 0.2
_DEPTH_TESTS = 400
_BATCH = 256

_initialise_states = jax.jit(jax.vmap(regression.initialise_state, (None, 0)))
_compute_steps = jax.jit(jax.vmap(regression.compute_step, (None, 0, 0)))
_apply_steps = jax.jit(jax.vmap(regression.apply_step, (None, 0, 0)))
_select_yaw_ranges = jax.jit(jax.vmap(regression.select_yaw_range))


def train_regressor(
    examples: Sequence[Example], seed: int = 0, progress: Progress = ignore_progress
) -> Regressor:
    """`examples` must cover every yaw range, and include negative examples."""
    random = np.random.default_rng(seed)
    canvases, meshes = _add_mirror_images(examples)
    shapes, goals = _fit_shapes(meshes, random)
    owners = np.tile(np.arange(len(canvases)), _STARTS)
    faceless, goals = owners >= len(meshes), goals[owners % len(meshes)]
    is_outlier = random.random(len(owners)) < _OUTLIER_RATE
    states = np.asarray(
        _initialise_states(shapes, _sample_initial_poses(goals[:, :CODE], is_outlier, random))
    )
    maps = []
    for stage, spacing in enumerate(SPACINGS):
        progress("Training the regressor", stage, len(SPACINGS))
        if stage:
            poses = states[:, :CODE]
            nudged = _perturb_poses(poses, spacing * _PERTURBATIONS, random)
            states = states + np.asarray(
                _initialise_states(shapes, nudged) - _initialise_states(shapes, poses)
            )
        features = _extract_descriptors(shapes, canvases, owners, states, spacing)
        steps, ranges = (
            np.asarray(_compute_steps(shapes, states, goals)),
            np.array(_select_yaw_ranges(states)),
        )
        errors = np.hypot(*steps[:, :SIZE].T) + np.abs(steps[:, [SIZE, YAW]]) @ (0.3, 0.15)
        reachable = ~faceless & ~is_outlier
        reachable &= errors < 6 * np.median(errors[reachable])
        maps.append(_fit_ranges(features, steps, np.where(reachable, ranges, -1)))
        taken = matmul(features, maps[-1].mT)[ranges, np.arange(len(ranges))]
        states = np.asarray(_apply_steps(shapes, states, taken))
    fitted = ~faceless & (errors < _FITTED)
    judged = np.where(fitted | faceless | (errors > _MISSED), ranges, -1)
    confidence = _fit_ranges(features, np.where(fitted, 1, -1)[:, None], judged)[:, 0]
    return Regressor(shapes, jnp.array(SPACINGS, np.float32), jnp.stack(maps), confidence)


def _add_mirror_images(
    examples: Sequence[Example],
) -> tuple[UInt8[np.ndarray, "canvases side side"], Float[np.ndarray, "faces 468 3"]]:
    """Faces first, with the mirror images of those that the frontal range may see."""
    faces = [(example.canvas, example.mesh) for example in examples if example.mesh is not None]
    if len(faces) in (0, len(examples)):
        raise DataError("training needs examples with a face, and examples without")
    faces += [
        (canvas[:, ::-1], mirror_mesh(mesh) + np.array([CANVAS, 0, 0], mesh.dtype))
        for canvas, mesh in faces
        if measure_head(mesh).yaw < np.degrees(regression.YAW_EDGES[0]) + 8
    ]
    canvases, meshes = zip(*faces, strict=True)
    return np.stack([*canvases, *(e.canvas for e in examples if e.mesh is None)]), np.stack(meshes)


def _fit_shapes(
    meshes: Float[np.ndarray, "faces 468 3"], random: np.random.Generator
) -> tuple[Shapes, Float[np.ndarray, "faces state"]]:
    """A shape's code is its principal components, each of which a mirror keeps or negates."""
    heads, upright = list(map(measure_head, meshes)), meshes - meshes.mean(1, keepdims=True)
    for mesh, head in zip(upright, heads, strict=True):
        mesh[:, :2] = mesh[:, :2] @ make_rotation(head.roll)
        mesh /= head.height
    flipped, codes = mirror_mesh(upright), []
    for sign in (1, -1):
        part = (upright + sign * flipped)[..., :2].reshape(len(meshes), -1)
        part -= part.mean(0) * (sign > 0)
        # On the scale of the other features, which the ridge is chosen for.
        codes.append(
            part @ np.linalg.eigh(part.T @ part)[1][:, -_MODES:] * 2.5 / LANDMARK_COUNT**0.5
        )
    poses = [(*head.centre, np.log(head.height), head.roll, np.radians(head.yaw)) for head in heads]
    states = np.column_stack([poses, *codes])
    parity = np.r_[-1, 1, 1, -1, -1, np.repeat([1, -1], _MODES)]
    left = states[:, YAW, None] < 0
    terms, right_terms = (
        np.insert(each[:, YAW:], 0, 1, axis=1)
        for each in (states, np.where(left, states * parity, states))
    )
    right, some = np.where(left[..., None], flipped, upright), random.permutation(len(terms))
    hidden = [np.where(find_hidden_landmarks(mesh), 1, -1) for mesh in right[some[:_DEPTH_TESTS]]]
    maps = (
        _fit_linear_map(right_terms, right),
        _fit_linear_map(right_terms[some[:_DEPTH_TESTS]], np.array(hidden)),
        _fit_linear_map(terms, upright[:, _ANCHORS, :2]),
        _fit_linear_map(right_terms[:, 1:2] ** np.arange(3), right_terms[:, 2:]),
        parity,
    )
    return Shapes(*(jnp.array(each, np.float32) for each in maps)), states.astype(np.float32)


def _fit_linear_map(
    terms: Float[np.ndarray, "rows terms"], values: Float[np.ndarray, "rows *shape"]
) -> Float[np.ndarray, "terms *shape"]:
    return np.tensordot(np.linalg.pinv(terms).astype(np.float32), values, 1)


def _sample_initial_poses(
    goals: Float[np.ndarray, "rows 5"], is_outlier: np.ndarray, random: np.random.Generator
) -> Float[np.ndarray, "rows 5"]:
    """Outliers start on an ear or a collar, as negative examples for the confidence."""
    poses = goals.copy()
    poses[:, ROLL] *= random.random(len(poses))  # A box is upright; a track knows the tilt.
    poses = _perturb_poses(poses, _START_ERRORS, random)
    poses[:, YAW] = poses[:, YAW].clip(-1.25, 1.25)
    poses[is_outlier, :SIZE] += random.normal(0, CANVAS / 4.5, (is_outlier.sum(), 2))
    poses[is_outlier, SIZE] -= random.uniform(0, 0.6, is_outlier.sum())
    return poses


def _perturb_poses(
    poses: Float[np.ndarray, "rows 5"],
    deviations: Float[np.ndarray, " 5"],
    random: np.random.Generator,
) -> Float[np.ndarray, "rows 5"]:
    noise = random.normal(0, deviations * random.lognormal(0, 0.35, (len(poses), 1)))
    noise[:, :SIZE] *= np.exp(poses[:, SIZE, None])
    return (poses + noise).astype(np.float32)


def _extract_descriptors(
    shapes: Shapes,
    canvases: UInt8[np.ndarray, "canvases side side"],
    owners: Int[np.ndarray, " rows"],
    states: Float[np.ndarray, "rows state"],
    spacing: float,
) -> Float[Array, "rows features"]:
    def extract_batch(first: int) -> np.ndarray:
        rows = canvases[owners[first : first + _BATCH]], states[first : first + _BATCH]
        return np.asarray(
            _extract_descriptor_batch(shapes, *(pad_rows(part, _BATCH) for part in rows), spacing)
        )

    batches = list(map_parallel(extract_batch, range(0, len(owners), _BATCH)))
    return jax.device_put(np.concatenate(batches)[: len(owners)])


@jax.jit
@partial(jax.vmap, in_axes=(None, 0, 0, None))
def _extract_descriptor_batch(
    shapes: Shapes, canvas: UInt8[Array, "side side"], state: regression.State, spacing: Array
) -> Float[Array, " features"]:
    return regression.extract_descriptor(shapes, pack_neighbours(canvas), state, spacing)


def _fit_ranges(
    features: Float[Array, "rows features"],
    targets: Float[np.ndarray, "rows outputs"],
    ranges: Int[np.ndarray, " rows"],
) -> Float[Array, "ranges outputs features"]:
    """One map from the rows of each range, rounded as it will be stored."""
    groups = [ranges == which for which in range(len(regression.YAW_EDGES) + 1)]
    if not all(rows.any() for rows in groups):
        raise DataError("training needs faces in every range of yaw")
    maps = [
        _fit_ridge(np.asarray(features)[rows], targets[rows].astype(np.float32)) for rows in groups
    ]
    return jnp.stack(maps).astype(np.float16).astype(np.float32)


@jax.jit
def _fit_ridge(
    features: Float[Array, "rows features"], targets: Float[Array, "rows outputs"]
) -> Float[Array, "outputs features"]:
    """The first feature is 1, and its weight is free."""
    mean, rows = features.mean(0), len(features)
    centred = features - mean[None]
    gram = multiply_transposed(centred, centred) / rows + _RIDGE * jnp.eye(
        len(mean), dtype=mean.dtype
    )
    weights = jax.scipy.linalg.solve(
        gram, multiply_transposed(targets, centred).T / rows, assume_a="pos"
    )
    return weights.at[0].set(targets.mean(0) - matmul(mean, weights)).T
