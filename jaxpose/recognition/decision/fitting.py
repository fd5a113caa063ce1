"""Fitting the decision model to held-out trials, by weighted logistic regression with optax."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxpose._numerics.arrays import concatenate_trees, index_tree
from jaxpose._numerics.padding import pad_rows, round_up_size
from jaxpose.frontend.landmarks.quality import BACKGROUND_NAMES
from jaxpose.poses import POSES
from jaxpose.recognition.data.rows import FIRST_CONDITION, ORIGINAL
from jaxpose.recognition.decision.model import (
    POSE_PAIR_COUNT,
    SET_KINDS,
    UNCALIBRATED_SCALE,
    DecisionModel,
    compare_faces,
    estimate_reliability,
    group_by_size,
    pool_ratios,
)
from jaxpose.recognition.decision.sampling import Trials, sample_by_rank, sample_trials
from jaxpose.recognition.decision.thresholds import fit_thresholds, raise_session_penalties
from jaxpose.recognition.decision.trials import FaceInputs, TrialBlock

type Parameters = dict[str, Array]

_HIDDEN_UNITS, _CODE_SIZE = 16, 4
_STEP_COUNT, _LEARNING_RATE = 600, 0.03
_TARGET_PRIORS = 0.5, 0.01, 0.0003
"""The loss adds the cross-entropy at each: that of Cllr, and those of small and large searches."""
_WEIGHT_DECAY = 10.0
"""On the network's weights, divided by the number of training people."""
_MAX_SET_SIZE = 4
_MAX_SESSION_SCALE = 2.0
"""Backgrounds within half a standard deviation always count as alike. A free fit is tighter,
since simulated and studio walls are more even than those of a real room."""


class _Sets(NamedTuple):
    """Sets of one person's faces, each against one reference."""

    ratios: Float[np.ndarray, "sets size"]
    reliability: Float[np.ndarray, "sets size"]
    kinds: Int[np.ndarray, " sets"]
    genuine: Bool[np.ndarray, " sets"]
    weights: Float[np.ndarray, " sets"]


def fit_decision_model(blocks: Sequence[TrialBlock], seed: int = 0) -> DecisionModel:
    """Fit the LLR of two faces, then the pooling of sets, then the thresholds."""
    random = np.random.default_rng(seed)
    faces = concatenate_trees([block.inputs for block in blocks])
    trials = sample_trials(blocks, random)
    model = _initialise_model(faces, trials, random)
    if model.is_calibrated.any():
        person_count = len(np.unique(np.concatenate([block.owners for block in blocks])))
        model = _fit_pairs(model, faces, trials, person_count)
        model = _fit_pooling(model, blocks, random)
    return raise_session_penalties(fit_thresholds(model, blocks), blocks)


def _initialise_model(
    faces: FaceInputs, trials: Trials, random: np.random.Generator
) -> DecisionModel:
    """Standardise the inputs and the scores, and start from the mean of the streams."""
    input_count = faces.side_information.shape[1] - len(BACKGROUND_NAMES)
    stream_count = faces.self_scores.shape[1]
    pose_pairs = faces.poses[trials.probes] * len(POSES) + faces.poses[trials.references]
    means, deviations = np.zeros((2, POSE_PAIR_COUNT, stream_count))
    for pose_pair in np.unique(pose_pairs):
        chosen = pose_pairs == pose_pair
        average = partial(np.average, axis=0, weights=trials.weights[chosen])
        means[pose_pair] = average(trials.scores[chosen])
        deviations[pose_pair] = average((trials.scores[chosen] - means[pose_pair]) ** 2) ** 0.5
    calibrated = deviations.any(1)
    # A pair of poses with no trials ranks by the scales of the others.
    deviations[~calibrated] = deviations.max(0)
    output_weights = np.zeros((input_count + _HIDDEN_UNITS, stream_count + 1 + _CODE_SIZE))
    # The product of two codes has no gradient at zero.
    output_weights[:, -_CODE_SIZE:] = random.normal(0, 0.02, (len(output_weights), _CODE_SIZE))
    model = DecisionModel(
        input_means=faces.side_information.mean(0),
        input_deviations=_replace_zeros(faces.side_information.std(0)),
        hidden_weights=random.normal(0, 0.2, (input_count, _HIDDEN_UNITS)),
        hidden_biases=random.normal(0, 0.5, _HIDDEN_UNITS),
        output_weights=output_weights,
        quality_exponent=np.ones(1),
        log_session_scales=np.zeros(len(BACKGROUND_NAMES)),
        session_penalties=np.zeros(POSE_PAIR_COUNT),
        score_means=means,
        score_deviations=_replace_zeros(deviations),
        log_weights=np.full_like(means, np.log(3 / stream_count)),
        offsets=np.zeros(POSE_PAIR_COUNT),
        scales=np.where(calibrated, 1, UNCALIBRATED_SCALE),
        self_score_weights=np.zeros(stream_count),
        self_score_offset=np.zeros(1),
        log_sharpness=np.log([0.3]),
        set_gains=np.zeros(len(SET_KINDS)),
        log_rates=np.zeros(1),
        thresholds=np.zeros(1),
    )
    return jax.tree.map(np.float32, model)


def _replace_zeros(deviations: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    return np.where(deviations > 1e-6 * deviations.max(initial=0), deviations, 1)


def _fit_pairs(
    model: DecisionModel, faces: FaceInputs, trials: Trials, person_count: int
) -> DecisionModel:
    stream_count = faces.self_scores.shape[1]
    own = faces.self_scores[trials.references]
    self_means, self_scales = own.mean(0), _replace_zeros(own.std(0)) * stream_count
    names = "hidden_weights", "hidden_biases", "output_weights", "log_weights", "offsets"
    start = {name: getattr(model, name) for name in names}
    start["log_session_scales"] = model.log_session_scales
    start |= {name: np.zeros(1, np.float32) for name in ("quality", "self_offset")}
    start["self_weights"] = np.zeros(stream_count, np.float32)
    start["sessions"] = np.zeros(POSE_PAIR_COUNT, np.float32)
    constants = model, self_means, self_scales
    data = constants, _pad_records(faces, fill=1), _pad_records(trials), np.float32(person_count)
    return jax.device_get(
        _assemble_pairs(_minimise_loss(_compute_pair_loss, start, data), constants)
    )


def _assemble_pairs(parameters: Parameters, constants: Any) -> DecisionModel:
    model, self_means, self_scales = constants
    fitted = dict(parameters)
    # Poor quality can only weaken the evidence, and a high self-score or a shared session can only
    # count against a match.
    exponent, self_weights = jnp.exp(fitted.pop("quality")), jnp.exp(fitted.pop("self_weights"))
    self_weights /= self_scales
    fitted["log_session_scales"] = jnp.log(
        _MAX_SESSION_SCALE * jax.nn.sigmoid(fitted["log_session_scales"])
    )
    session_penalties = jnp.exp(fitted.pop("sessions"))
    self_offset = fitted.pop("self_offset") - (self_weights * self_means).sum()
    return replace(
        model,
        quality_exponent=exponent,
        session_penalties=session_penalties,
        self_score_weights=self_weights,
        self_score_offset=self_offset,
        **fitted,
    )


def _compute_pair_loss(parameters: Parameters, data: Any) -> Float[Array, ""]:
    constants, faces, trials, person_count = data
    model = _assemble_pairs(parameters, constants)
    probes, references = faces.encode(model)
    sides = index_tree(probes, trials.probes), index_tree(references, trials.references)
    ratios = jnp.asarray(compare_faces(model, trials.scores.T, *sides))
    # Each pair of poses is drawn toward the others, and everything else toward no effect.
    log_weights = parameters["log_weights"]
    penalties = (
        log_weights - log_weights.mean(0, keepdims=True),
        0.1 * parameters["offsets"],
        *(parameters[name] for name in ("hidden_weights", "output_weights")),
        *(0.3 * parameters[name] for name in ("quality", "self_weights", "self_offset")),
        0.1 * parameters["sessions"],
        0.1 * parameters["log_session_scales"],
    )
    decay = _WEIGHT_DECAY / person_count * sum((values**2).sum() for values in penalties)
    return _compute_cross_entropy(ratios, trials.genuine, trials.weights) + decay


def _compute_cross_entropy(
    ratios: Float[Array, " trials"],
    genuine: Bool[Array, " trials"],
    weights: Float[Array, " trials"],
) -> Float[Array, ""]:
    """`weights` sum to 1 in each class. Each prior's loss is relative to that of LLRs of 0."""
    loss = jnp.zeros(())
    for prior in _TARGET_PRIORS:
        log_odds = jnp.where(genuine, -1, 1) * (ratios + np.float32(np.log(prior / (1 - prior))))
        entropy = -float(prior * np.log(prior) + (1 - prior) * np.log1p(-prior))
        costs = jnp.where(genuine, prior, 1 - prior) * jax.nn.softplus(log_odds)
        loss += (weights * costs).sum() / entropy
    # Platt's smoothing of the labels, so that few or separable trials give no certainty.
    smoothing = 1 / (jnp.count_nonzero(genuine) + 2)
    return loss + smoothing * (weights * jax.nn.softplus(jnp.where(genuine, 1, -1) * ratios)).sum()


def _fit_pooling(
    model: DecisionModel, blocks: Sequence[TrialBlock], random: np.random.Generator
) -> DecisionModel:
    parts = [part for block in blocks for part in _sample_sets(model, block, random)]
    if not parts:
        return model
    sets = _Sets(*map(np.concatenate, zip(*parts, strict=True)))
    classes = 2 * sets.kinds + sets.genuine
    totals = np.bincount(classes, sets.weights, 2 * len(SET_KINDS))
    # A kind of set that lacks either class of trial keeps a gain of 0.
    usable = totals.reshape(-1, 2).all(1)[sets.kinds]
    padded = _pad_records(sets._replace(weights=usable * sets.weights / totals[classes]))
    padded = padded._replace(reliability=np.maximum(padded.reliability, 1e-9))
    start = {"log_sharpness": model.log_sharpness, "set_gains": model.set_gains}
    fitted = _minimise_loss(_compute_set_loss, start, (model, padded))
    return jax.device_get(_assemble_sets(fitted, model))


def _assemble_sets(parameters: Parameters, model: DecisionModel) -> DecisionModel:
    """More faces may add no evidence, but take none away."""
    gains = jnp.abs(parameters["set_gains"])
    return replace(model, log_sharpness=parameters["log_sharpness"], set_gains=gains)


def _sample_sets(
    model: DecisionModel, block: TrialBlock, random: np.random.Generator
) -> Iterator[_Sets]:
    """A set of photos is a person's originals. For frames, the copies of one photo stand in."""
    faces, ratios = block.faces, block.compute_ratios(model)
    reliability = estimate_reliability(model, block.inputs.encode(model)[0])
    originals = faces.variants == ORIGINAL
    columns = np.flatnonzero(originals[block.references])
    others = originals & ~np.isin(np.arange(len(originals)), block.references)
    for kind, (chosen, owners) in enumerate(
        [(others, block.owners), (faces.variants < FIRST_CONDITION, faces.photos)]
    ):
        rows = np.flatnonzero(chosen)
        for _, members in group_by_size(owners[rows], random.random(len(rows))):
            if (size := min(members.shape[1], _MAX_SET_SIZE)) == 1:
                continue
            members = rows[members[:, :size]]
            members = np.take_along_axis(members, np.argsort(-reliability[members], 1), 1)
            sets, references = np.nonzero(block.valid[members].all(1)[:, columns])
            trial_faces, references = members[sets], columns[references]
            values = ratios[trial_faces, references[:, None]]
            genuine = block.genuine[trial_faces[:, 0], references]
            kept, weights = sample_by_rank(values.mean(1), genuine, random)
            # A repeat of the last face with next to no weight changes nothing.
            padding = (0, 0), (0, _MAX_SET_SIZE - size)
            yield _Sets(
                np.pad(values[kept], padding, "edge"),
                np.pad(reliability[trial_faces[kept]], padding),
                np.full(len(kept), kind),
                genuine[kept],
                weights,
            )


def _compute_set_loss(parameters: Parameters, data: Any) -> Float[Array, ""]:
    model, sets = _assemble_sets(parameters, data[0]), data[1]
    photos, frames = (pool_ratios(model, sets.ratios, sets.reliability, k) for k in SET_KINDS)
    ratios = jnp.where(sets.kinds == SET_KINDS.index("frames"), frames, photos)
    change = (model.log_sharpness - data[0].log_sharpness) ** 2 + (model.set_gains**2).sum()
    decay = change.sum() / (jnp.count_nonzero(sets.genuine) + 2)
    return _compute_cross_entropy(ratios, sets.genuine, sets.weights) + decay


def _pad_records[Records: tuple[np.ndarray, ...]](records: Records, fill: int = 0) -> Records:
    """To one of a few sizes, so that similar training sets share a compiled program."""
    size = round_up_size(len(records[0]))
    padded = jax.tree.map(lambda values: pad_rows(values, size), records)
    for values in padded:
        values[len(records[0]) :] = fill
    return padded


@partial(jax.jit, static_argnames="compute_loss")
def _minimise_loss(
    compute_loss: Callable[[Parameters, Any], Float[Array, ""]], start: Any, data: Any
) -> Parameters:
    import optax  # Slow to import, and needed for training alone.

    schedule = optax.warmup_cosine_decay_schedule(0, _LEARNING_RATE, _STEP_COUNT // 10, _STEP_COUNT)
    # The gains are exponentials, and one large gradient would stall Adam for hundreds of steps.
    optimiser = optax.chain(optax.clip_by_global_norm(1), optax.adam(schedule, b2=0.98))

    def take_step(_: int, state: tuple[Parameters, Any]) -> tuple[Parameters, Any]:
        parameters, moments = state
        updates, moments = optimiser.update(jax.grad(compute_loss)(parameters, data), moments)
        return optax.apply_updates(parameters, updates), moments

    with jax.default_matmul_precision("highest"):
        return jax.lax.fori_loop(0, _STEP_COUNT, take_step, (start, optimiser.init(start)))[0]
