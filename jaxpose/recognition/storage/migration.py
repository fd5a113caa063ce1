"""Reading a model of format 1, whose calibration was a straight line for each pair of poses."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxpose.frontend.landmarks.quality import BACKGROUND_NAMES, MEASURE_NAMES
from jaxpose.poses import POSES
from jaxpose.recognition.decision.model import SET_KINDS, UNCALIBRATED_SCALE, DecisionModel
from jaxpose.recognition.ensemble import Ensemble
from jaxpose.recognition.streams import CosineStream, GmmStream

# Format 1 stored no thresholds. These constants are those of the rule that its models relied on.
_RATES = np.array([1e-6, 0.5])
_DEVIATIONS_AT_RATES = 2.3263 + 0.55 * np.log(0.01 / _RATES)
_SELF_SCORE_GAINS, _USUAL_SELF_SCORE_MARGIN, _BASE_PENALTY = {"gmm": 16, "other": 4}, 1.2, 3


def convert_calibration(
    ensemble: Ensemble, groups: Mapping[str, Mapping[str, Any]], shared_camera: list[float]
) -> DecisionModel:
    """Convert the file's calibration lines to a decision model with equally strict thresholds.

    It has no side information, so every pair is treated as if it might share a camera.
    """
    slopes, offsets = groups["calibration"]["slope"], groups["calibration"]["offset"]
    calibrated = slopes > np.float32(UNCALIBRATED_SCALE)
    settings = [stream.settings for stream in ensemble.streams]
    weights = np.ones((1, len(slopes))) if ensemble.adds_ratios else groups["fusion"]["weights"]
    weights = weights.T * np.where(calibrated, slopes, 1)[:, None]

    deviations = _DEVIATIONS_AT_RATES[:, None]
    if any(isinstance(stream, CosineStream) for stream in settings):
        poses = np.arange(len(POSES))
        allowances = np.array(shared_camera)[np.abs(poses[:, None] - poses).ravel()]
        deviations = deviations + allowances
    strangers = groups["strangers"]
    thresholds = slopes * (strangers["median"] + strangers["deviation"] * deviations) + offsets

    self_weights, self_offset = np.zeros(weights.shape[1]), 0.0
    if ensemble.needs_self_scores:
        has_mixture = any(isinstance(stream, GmmStream) for stream in settings)
        gain = _SELF_SCORE_GAINS["gmm" if has_mixture else "other"]
        usual = max(groups["doubt"]["usual_self_ratio"].item(), 1)
        self_weights = gain / usual * weights[0] * calibrated[0]
        self_offset = gain * (offsets[0] / usual - _USUAL_SELF_SCORE_MARGIN)
        thresholds = thresholds + _BASE_PENALTY

    input_count = len(MEASURE_NAMES) - len(BACKGROUND_NAMES)
    model = DecisionModel(
        input_means=np.zeros(len(MEASURE_NAMES)),
        input_deviations=np.ones(len(MEASURE_NAMES)),
        hidden_weights=np.zeros((input_count, 0)),
        hidden_biases=np.zeros(0),
        output_weights=np.zeros((input_count, weights.shape[1] + 1)),
        quality_exponent=np.ones(1),
        log_session_scales=np.zeros(len(BACKGROUND_NAMES)),
        session_penalties=np.zeros(len(slopes)),
        score_means=np.zeros_like(weights),
        score_deviations=np.broadcast_to(strangers["deviation"][:, None], weights.shape),
        log_weights=np.log(weights * strangers["deviation"][:, None]),
        offsets=offsets,
        scales=np.where(calibrated, 1, UNCALIBRATED_SCALE),
        self_score_weights=self_weights,
        self_score_offset=np.array([self_offset]),
        log_sharpness=np.log([0.01]),
        set_gains=np.zeros(len(SET_KINDS)),
        log_rates=np.log(_RATES),
        thresholds=thresholds.max(1),
    )
    return jax.tree.map(np.float32, model)
