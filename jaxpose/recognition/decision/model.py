"""The calibrated log-likelihood ratio (LLR) that two sets of faces show one person.

For two faces `a` and `b` with stream scores `s`, in a given pair of poses,

    LLR = q_a q_b (Σ_k w_k g_ak g_bk s_k + o + u_a + u_b − c_a · c_b − γ k(d_a, d_b))

The weights `w` and the offset `o` belong to the pair of poses. A small network turns each face's
side information into its gains `g`, its offset `u` and its condition code `c`, whose product
discounts what two faces share: a mask, sunglasses or infrared. The last term does so for two faces
whose backgrounds `d` suggest one camera and room, by a kernel `k`.
`q` is a power of a face's quality.

Each function takes NumPy arrays, which need no compilation for a new gallery size, or the JAX
arrays that `fitting` differentiates.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxpose._numerics.arrays import AnyArray
from jaxpose.frontend.landmarks.quality import BACKGROUND_NAMES
from jaxpose.poses import FRONTAL, POSES
from jaxpose.recognition.storage.keys import register_keys

type SetKind = Literal["photos", "frames"]
"""Frames of a video repeat each other's evidence more than separate photos do."""

SET_KINDS: tuple[SetKind, ...] = "photos", "frames"
POSE_PAIR_COUNT = len(POSES) ** 2
UNCALIBRATED_SCALE = 1e-9
"""Multiplies the LLR of a pair of poses that had no trials: it ranks people, and names nobody."""

_WEAK_EVIDENCE_RATE = 0.001
_MAX_DEVIATIONS = 4.0
"""Side information is clipped to this range, so that the network never extrapolates far."""


@register_keys("poses", "scales", "gains", "offsets", "codes", "sessions")
class FaceTerms(NamedTuple):
    """What each face contributes to every comparison that it takes part in."""

    poses: Int[AnyArray, " *faces"]
    scales: Float[AnyArray, " *faces"]
    """q"""
    gains: Float[AnyArray, "*faces streams"]
    """g"""
    offsets: Float[AnyArray, " *faces"]
    """u"""
    codes: Float[AnyArray, "*faces codes"]
    """c"""
    sessions: Float[AnyArray, "*faces 3"]
    """d"""

    def add_column_axis(self) -> FaceTerms:
        """With an axis along which the other side of a comparison broadcasts."""
        return FaceTerms(*(values[:, None] for values in self))

    def share_session(self) -> FaceTerms:
        """For faces that are known to come from one camera, as those of a video do."""
        return self._replace(sessions=np.zeros_like(self.sessions))


@register_keys(
    *("input_means", "input_deviations", "hidden_weights", "hidden_biases", "output_weights"),
    *("quality_exponent", "log_session_scales", "session_penalties", "score_means"),
    *("score_deviations", "log_weights", "offsets", "scales", "self_score_weights"),
    *("self_score_offset", "log_sharpness", "set_gains", "log_rates", "thresholds"),
)
@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DecisionModel:
    """A pair of poses has the index 3 × the probe's pose + the reference's pose."""

    input_means: Float[AnyArray, " inputs"]
    input_deviations: Float[AnyArray, " inputs"]
    hidden_weights: Float[AnyArray, "face_inputs hidden"]
    hidden_biases: Float[AnyArray, " hidden"]
    output_weights: Float[AnyArray, "face_inputs+hidden streams+1+codes"]
    quality_exponent: Float[AnyArray, " 1"]
    log_session_scales: Float[AnyArray, "3"]
    session_penalties: Float[AnyArray, " pose_pairs"]
    """γ"""
    score_means: Float[AnyArray, "pose_pairs streams"]
    score_deviations: Float[AnyArray, "pose_pairs streams"]
    log_weights: Float[AnyArray, "pose_pairs streams"]
    offsets: Float[AnyArray, " pose_pairs"]
    scales: Float[AnyArray, " pose_pairs"]
    """1, or `UNCALIBRATED_SCALE`."""
    self_score_weights: Float[AnyArray, " streams"]
    self_score_offset: Float[AnyArray, " 1"]
    log_sharpness: Float[AnyArray, " 1"]
    """Of the soft maximum that pools a set: small gives its mean, and large its best face."""
    set_gains: Float[AnyArray, " set_kinds"]
    """How much stronger the evidence of an endless set is than that of one face."""
    log_rates: Float[AnyArray, " knots"]
    """Rising logarithms of false match rates. Training supports none below the first."""
    thresholds: Float[AnyArray, " knots"]
    """The LLR that held-out impostors exceed at each of those rates."""

    @property
    def is_calibrated(self) -> Bool[AnyArray, "probe_poses reference_poses"]:
        return self.scales.reshape(len(POSES), -1) == 1

    @property
    def min_supported_rate(self) -> float:
        """The lowest false match rate that training measured. Below it, thresholds extrapolate."""
        return float(np.exp(self.log_rates[0]))


def encode_faces(
    model: DecisionModel,
    poses: Int[AnyArray, " faces"],
    quality: Float[AnyArray, " faces"],
    side_information: Float[AnyArray, "faces inputs"],
) -> FaceTerms:
    xp = _get_namespace(model)
    inputs = (side_information - model.input_means) / model.input_deviations
    inputs = xp.clip(inputs, -_MAX_DEVIATIONS, _MAX_DEVIATIONS)
    sessions = inputs[:, : len(BACKGROUND_NAMES)] * xp.exp(model.log_session_scales)
    inputs = inputs[:, len(BACKGROUND_NAMES) :]  # A wall says nothing about one face alone.
    # Unlike a matrix product, NumPy's einsum wakes no BLAS threads to spin beside the networks.
    hidden = xp.tanh(xp.einsum("fi,ih->fh", inputs, model.hidden_weights) + model.hidden_biases)
    hidden = hidden - xp.tanh(model.hidden_biases)  # So that an average face has no effect.
    outputs = xp.einsum("fi,io->fo", xp.concat([inputs, hidden], axis=1), model.output_weights)
    stream_count = model.log_weights.shape[1]
    return FaceTerms(
        poses,
        xp.exp(model.quality_exponent * xp.log(quality)),
        xp.exp(outputs[:, :stream_count]),
        outputs[:, stream_count],
        outputs[:, stream_count + 1 :],
        sessions,
    )


def penalise_self_scores(
    model: DecisionModel, references: FaceTerms, self_scores: Float[AnyArray, "faces streams"]
) -> FaceTerms:
    """Lower the offsets of enrolled faces that score unusually high against their own template.

    A likelihood ratio grows with a face's distance from the training faces, so two strangers who
    are far from those in the same direction score as if they shared a rare identity.
    """
    excess = (self_scores * model.self_score_weights).sum(1) + model.self_score_offset
    return references._replace(offsets=references.offsets - excess * (excess > 0))


def compare_sessions(probes: FaceTerms, references: FaceTerms) -> Float[AnyArray, " *pairs"]:
    """From 0 to 1: how much each pair of faces seems to share a camera and a room."""
    distances: Any = sum(
        (probes.sessions[..., index] - references.sessions[..., index]) ** 2
        for index in range(len(BACKGROUND_NAMES))
    )
    xp = distances.__array_namespace__()
    return xp.minimum(2 * xp.exp(-(distances**2)), 1)


def compare_faces(
    model: DecisionModel,
    scores: Float[AnyArray, "streams *pairs"],
    probes: FaceTerms,
    references: FaceTerms,
) -> Float[AnyArray, " *pairs"]:
    """The LLR of each pair of faces. The two sides' leading axes broadcast."""
    pose_pairs = probes.poses * len(POSES) + references.poses
    slopes = _get_namespace(model).exp(model.log_weights) / model.score_deviations
    ratios = model.offsets[pose_pairs] + probes.offsets + references.offsets
    ratios = ratios - model.session_penalties[pose_pairs] * compare_sessions(probes, references)
    for index in range(probes.codes.shape[-1]):
        ratios = ratios - probes.codes[..., index] * references.codes[..., index]
    for index in range(len(scores)):
        centred = scores[index] - model.score_means[:, index][pose_pairs]
        gains = probes.gains[..., index] * references.gains[..., index]
        ratios = ratios + slopes[:, index][pose_pairs] * gains * centred
    return model.scales[pose_pairs] * probes.scales * references.scales * ratios


def compare_all_faces(
    model: DecisionModel,
    scores: Float[np.ndarray, "streams probes references"],
    probes: FaceTerms,
    references: FaceTerms,
) -> Float[np.ndarray, "probes references"]:
    return np.asarray(compare_faces(model, scores, probes.add_column_axis(), references))


def estimate_reliability(model: DecisionModel, faces: FaceTerms) -> Float[np.ndarray, " faces"]:
    """About how much evidence each face can give against a good frontal one."""
    pose_pairs = faces.poses * len(POSES) + FRONTAL
    slopes = (np.exp(np.asarray(model.log_weights))[pose_pairs] * faces.gains).sum(-1)
    return np.asarray(model.scales[pose_pairs] * faces.scales * slopes)


def pool_ratios(
    model: DecisionModel,
    ratios: Float[AnyArray, "*sets size"],
    weights: Float[AnyArray, "*sets size"],
    kind: SetKind,
) -> Float[AnyArray, " *sets"]:
    """The LLR of each set, from those of its faces in order of falling `weights`.

    It is the best weighted soft maximum over the `n` most reliable faces, for any `n`. So a
    further face that is less reliable than the others can never lower it.
    """
    xp = _get_namespace(model)
    sharpness, gain = xp.exp(model.log_sharpness), model.set_gains[SET_KINDS.index(kind)]
    totals = xp.cumsum(weights, axis=-1)
    log_sums = xp.logaddexp.accumulate(sharpness * ratios + xp.log(weights), axis=-1)
    inverse_sizes = xp.cumsum(weights**2, axis=-1) / totals**2
    pooled = (log_sums - xp.log(totals)) / sharpness * (1 + gain * (1 - inverse_sizes))
    return pooled.max(axis=-1)


def pool_sets(
    model: DecisionModel,
    ratios: Float[np.ndarray, "rows faces"],
    faces: FaceTerms,
    owners: Int[np.ndarray, " faces"],
    kind: SetKind,
    priors: Float[np.ndarray, " faces"] | float = 1.0,
) -> Float[np.ndarray, "rows sets"]:
    """Pool the columns into the sets that `owners` numbers from 0, with no gaps."""
    weights = (priors * estimate_reliability(model, faces)).astype(float)
    pooled = np.empty((len(ratios), owners.max() + 1), np.float32)
    for sets, members in group_by_size(owners, weights):
        if members.shape[1] == 1:
            pooled[:, sets] = ratios[:, members[:, 0]]
        else:
            columns = ratios[:, members].astype(float)
            pooled[:, sets] = pool_ratios(model, columns, weights[members], kind)
    return pooled


def group_by_size(
    owners: Int[np.ndarray, " faces"], weights: Float[np.ndarray, " faces"]
) -> Iterator[tuple[Int[np.ndarray, " sets"], Int[np.ndarray, "sets size"]]]:
    """For each size of set: those sets, and their faces in order of falling weight."""
    order, sizes = np.lexsort((-weights, owners)), np.bincount(owners)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 0]):
        sets = np.flatnonzero(sizes == size)
        yield sets, order[starts[sets, None] + np.arange(size)]


def compute_threshold(model: DecisionModel, false_match_rate: float) -> float:
    """The LLR that at most this share of impostors exceeds.

    Below the rates that training measured, it rises by 1 for each factor of e, as fast as the
    tail of any calibrated LLR must fall.

    Training measures a mixture of good and poor faces, and one kind alone can exceed its rate.
    Impostors' LLRs of `N(−m, 2m)` pass `z² / 2` with the normal tail probability of `z`, at the
    worst `m`. So that is the least threshold, for twice the rate where `m` is no longer weak.
    """
    log_rate = np.log(false_match_rate)
    log_rates, thresholds = np.asarray(model.log_rates), np.asarray(model.thresholds)
    measured = np.interp(log_rate, log_rates, thresholds) + max(log_rates[0] - log_rate, 0)
    worst_rate = np.clip(_WEAK_EVIDENCE_RATE, false_match_rate, 2 * false_match_rate)
    deviate = min(NormalDist().inv_cdf(worst_rate), 0)
    return max(float(measured), deviate**2 / 2)


def _get_namespace(model: DecisionModel) -> Any:
    return jax.numpy if isinstance(model.log_sharpness, jax.Array) else np
