"""Z-, T- and S-normalisation of any back end's scores, against a cohort of other people."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxpose._numerics.arrays import AnyArray, convert_to_array, is_traced, validate_mask
from jaxpose.errors import DataError


class ImpostorDistribution(NamedTuple):
    """The mean and standard deviation of a cohort's scores."""

    mean: Float[Array, " *trials"]
    deviation: Float[Array, " *trials"]


def z_norm(
    scores: Float[AnyArray, "probes clients"],
    cohort_probes: Float[AnyArray, "cohort clients"],
    mask: Bool[AnyArray, " cohort"] | None = None,
) -> Float[Array, "probes clients"]:
    """Standardise each client's scores by those of the cohort's faces against that client."""
    _check_shared_axis(scores, cohort_probes, 1)
    return normalise_scores(
        _check_scores(scores), estimate_impostors(_convert_cohort(cohort_probes).T[None], mask)
    )


def t_norm(
    scores: Float[AnyArray, "probes clients"],
    cohort_clients: Float[AnyArray, "probes cohort"],
    mask: Bool[AnyArray, " cohort"] | None = None,
) -> Float[Array, "probes clients"]:
    """Standardise each probe's scores by its own against the cohort's models."""
    _check_shared_axis(scores, cohort_clients, 0)
    return normalise_scores(
        _check_scores(scores), estimate_impostors(_convert_cohort(cohort_clients)[:, None], mask)
    )


def s_norm(
    scores: Float[AnyArray, "probes clients"],
    cohort_probes: Float[AnyArray, "cohort clients"],
    cohort_clients: Float[AnyArray, "probes cohort"],
) -> Float[Array, "probes clients"]:
    """The mean of `z_norm` and `t_norm`."""
    _check_shared_axis(scores, cohort_probes, 1)
    _check_shared_axis(scores, cohort_clients, 0)
    cohorts = _convert_cohort(cohort_probes).T[None], _convert_cohort(cohort_clients)[:, None]
    return normalise_scores(_check_scores(scores), *map(estimate_impostors, cohorts))


def estimate_impostors(
    scores: Float[AnyArray, "*trials cohort"], mask: Bool[AnyArray, " cohort"] | None = None
) -> ImpostorDistribution:
    """The moments over the cohort, which can be kept in place of its scores.

    The masked scores of a NumPy masked array are left out, as are the members not in `mask`.
    """
    scores = _convert_cohort(scores)
    members = validate_mask(mask, scores.shape[-1:])
    if isinstance(scores, np.ma.MaskedArray):
        scores, members = scores.data, ~np.ma.getmaskarray(scores) & np.asarray(members)
    if not is_traced(members) and (count := np.asarray(members).sum(-1).min()) < 2:
        raise DataError(f"a cohort needs at least 2 members; got {count}")
    if (
        not is_traced(scores, members)
        and (~np.isfinite(np.asarray(scores)) & np.asarray(members)).any()
    ):
        raise DataError("the cohort's scores contain NaN or infinity")
    return _compute_moments(scores, members)


@jax.jit
def normalise_scores(
    scores: Float[AnyArray, " *trials"], first: ImpostorDistribution, *others: ImpostorDistribution
) -> Float[Array, " *trials"]:
    """Scores in deviations above the impostors' mean, averaged over the cohorts."""
    standard = ((scores - cohort.mean) / cohort.deviation for cohort in (first, *others))
    return jnp.stack(list(standard)).mean(0)


@jax.jit
def _compute_moments(
    scores: Float[Array, "*trials cohort"], mask: Bool[Array, "... cohort"]
) -> ImpostorDistribution:
    members = jnp.broadcast_to(mask, scores.shape)
    scores = scores.astype(jnp.promote_types(scores.dtype, jnp.float32))
    scores = jnp.where(members, scores, 0)
    mean, variance = scores.mean(-1, where=members), scores.var(-1, where=members)
    # A cohort whose variance is only rounding error gets a deviation of 1.
    spread = variance > (8 * float(np.finfo(mean.dtype).eps) * mean) ** 2
    return ImpostorDistribution(mean, jnp.sqrt(jnp.where(spread, variance, 1)))


def _convert_cohort(scores: Float[AnyArray, " *any"]) -> Float[AnyArray, " *any"]:
    return scores if np.ma.is_masked(scores) else convert_to_array(scores)


def _check_scores(scores: Float[AnyArray, " *trials"]) -> Float[AnyArray, " *trials"]:
    """A score may be minus infinity, for a trial with no face."""
    scores = convert_to_array(scores)
    if not is_traced(scores) and not (np.asarray(scores) < np.inf).all():
        raise DataError("scores contain NaN or positive infinity")
    return scores


def _check_shared_axis(scores: AnyArray, cohort: AnyArray, axis: int) -> None:
    if (
        np.ndim(scores) != 2
        or np.ndim(cohort) != 2
        or np.shape(scores)[axis] != np.shape(cohort)[axis]
    ):
        expected = ("probes × cohort", "cohort × clients")[axis]
        raise DataError(
            f"scores must be probes × clients, and the cohort's {expected}; "
            f"got {np.shape(scores)} and {np.shape(cohort)}"
        )
