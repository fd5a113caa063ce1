"""From scores to calibrated log-likelihood ratios, and from those to probabilities."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxpose._numerics.arrays import AnyArray, is_traced
from jaxpose._numerics.padding import pad_rows, round_up_size
from jaxpose.errors import DataError

_STEPS = 40
_MIN_SLOPE = 1e-9


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Calibration:
    """An increasing affine map for each condition, such as the probe's pose."""

    slope: Float[Array, " conditions"]
    offset: Float[Array, " conditions"]


def fit(
    scores: Float[AnyArray, " trials"],
    genuine: Bool[AnyArray, " trials"],
    conditions: Int[AnyArray, " trials"],
    condition_count: int,
) -> Calibration:
    """Logistic regression on held-out trials, with equal weight on genuine and impostor ones.

    The labels are smoothed as Platt proposed, so that few or separable trials cannot give a
    confident line. A condition that lacks either kind of trial gets a line that is all but flat:
    it keeps the ranking, and claims no evidence.
    """
    scores, genuine, conditions = np.asarray(scores), np.asarray(genuine), np.asarray(conditions)
    if not np.isfinite(scores).all():
        raise DataError("scores contain NaN or infinity")
    if not np.isin(conditions, np.arange(condition_count)).all():
        raise DataError(f"conditions must be indices below {condition_count}")
    lines = np.tile(np.array([[_MIN_SLOPE], [0]], np.float32), condition_count)
    for condition in range(condition_count):
        values = scores[conditions == condition].astype(np.float64)
        same = genuine[conditions == condition].astype(bool)
        if same.all() or not same.any() or values.std() == 0:
            continue
        class_size = np.where(same, same.sum(), (~same).sum())
        target = np.where(same, class_size + 1, 1) / (class_size + 2)
        columns = np.column_stack([(values - values.mean()) / values.std(), target, 1 / class_size])
        slope, offset = _fit_line(pad_rows(columns.astype(np.float32), round_up_size(len(values))))
        if slope > 0:
            slope /= values.std()
            lines[:, condition] = slope, offset - slope * values.mean()
    return Calibration(*jnp.asarray(lines))


@jax.jit
def calibrate(
    calibration: Calibration,
    scores: Float[AnyArray, " *trials"],
    conditions: Int[AnyArray, " *trials"],
) -> Float[Array, " *trials"]:
    """Convert `scores` to log-likelihood ratios. An unknown condition gives NaN."""
    slope = calibration.slope.at[conditions].get(mode="fill", wrap_negative_indices=False)
    return slope * scores + calibration.offset[conditions]


def posterior(
    ratios: Float[AnyArray, "probes people"], enrolled_prior: float = 0.5
) -> Float[Array, "probes people"]:
    """The posterior probability of each person. The remainder of a row is "not enrolled".

    The prior that the probe is enrolled at all is shared evenly among the people, so a larger
    gallery asks for stronger evidence. A prior of 1 is the closed set.
    """
    if not is_traced(enrolled_prior) and not 0 < enrolled_prior <= 1:
        raise DataError(f"enrolled_prior must be above 0 and at most 1; got {enrolled_prior}")
    return _compute_posterior(ratios, enrolled_prior)


@jax.jit
def _compute_posterior(
    ratios: Float[Array, "probes people"], prior: float
) -> Float[Array, "probes people"]:
    stranger = jnp.full_like(ratios[:, :1], jnp.log(ratios.shape[1] * (1 / prior - 1)))
    return jax.nn.softmax(jnp.hstack([ratios, stranger]))[:, :-1]


@jax.jit
def _fit_line(trials: Float[Array, "trials 3"]) -> Float[Array, " 2"]:
    """Slope and offset, by Newton's method, from rows of score, target and weight."""
    import optax  # Slow to import, and needed for training alone.

    score, target, weight = trials.T

    def compute_loss(line: Float[Array, " 2"]) -> Float[Array, ""]:
        return (
            weight * optax.sigmoid_binary_cross_entropy(line[0] * score + line[1], target)
        ).sum()

    def take_newton_step(_: int, line: Float[Array, " 2"]) -> Float[Array, " 2"]:
        move = jnp.linalg.solve(jax.hessian(compute_loss)(line), jax.grad(compute_loss)(line))
        return line - move / jnp.maximum(1, jnp.linalg.norm(move))

    return jax.lax.fori_loop(0, _STEPS, take_newton_step, jnp.full(2, 0.1, trials.dtype))
