"""Calibration of the mesh's yaw reading, which saturates towards profile."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from jaxpose.poses import YAW_EDGES

_ANGLES = np.array([0.0, *YAW_EDGES, 90.0])
_EDGE_TOLERANCE = 0.01
"""The fraction of faces that an edge may misclassify, beyond the minimum possible."""


@dataclass(frozen=True)
class YawCalibration:
    """An odd, increasing, piecewise linear map from the mesh's yaw readings to degrees."""

    readings: Float[np.ndarray, " 4"]
    """What the mesh reads at 0°, at the two bin edges and at 90°."""

    def __call__(self, reading: float) -> float:
        return float(np.sign(reading) * np.interp(abs(reading), self.readings, _ANGLES))


NOMINAL = YawCalibration(np.array([0.0, 20.0, 48.0, 70.0]))
"""The calibration that is used if no face has a label."""


def fit_yaw(
    readings: Float[np.ndarray, " faces"],
    poses: Int[np.ndarray, " faces"],
    yaws: Float[np.ndarray, " faces"],
) -> YawCalibration:
    """Calibrate on the faces that have labels: a pose of -1 and a yaw of NaN are none.

    Each edge is interpolated between the labelled angles, then moved as little as it takes to
    separate the labelled bins. A knot that the labels say nothing about keeps a nominal value.
    """
    readings, yaws = np.abs(readings), np.abs(yaws)
    knots = NOMINAL.readings.copy()
    labelled = ~np.isnan(yaws)
    steps = np.round(yaws / 5) * 5
    angles = np.unique(steps[labelled])
    if len(angles) > 1:
        typical = np.maximum.accumulate([np.median(readings[steps == angle]) for angle in angles])
        spanned = (angles[0] < _ANGLES) & (angles[-1] >= _ANGLES)
        knots[spanned] = np.interp(_ANGLES[spanned], angles, typical)
    for edge in (1, 2):
        below = np.sort(readings[(poses >= 0) & (poses < edge)])
        above = np.sort(readings[poses >= edge])
        if len(below) and len(above):
            grid = np.arange(1, 89, 0.05)
            errors = len(below) - np.searchsorted(below, grid) + np.searchsorted(above, grid)
            good = grid[errors <= errors.min() + _EDGE_TOLERANCE * (len(below) + len(above))]
            knots[edge] = good[np.abs(good - knots[edge]).argmin()]
    for knot in (1, 2, 3):
        knots[knot] = max(knots[knot], knots[knot - 1] + 1)
    return YawCalibration(knots)
