"""Log-densities of vectors, and verification scores (equations 2 to 4)."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxpose._numerics import sharding
from jaxpose._numerics.arrays import AnyArray, check_vectors, convert_to_array, is_traced
from jaxpose._numerics.linalg import einsum, matmul
from jaxpose.errors import DataError
from jaxpose.gmm.adaptation import validate_faces
from jaxpose.gmm.density import (
    accumulate_statistics,
    check_densities,
    choose_block_rows,
    compute_coefficients,
    compute_densities,
    lift_vectors,
    map_in_blocks,
    split_groups,
)
from jaxpose.gmm.model import GaussianMixture, change_frame, check_unbatched

_MIN_DENSITY_RATIO = 1e-25
"""Below it, the terms of a sum may have underflowed."""


def log_density(
    model: GaussianMixture, vectors: Float[AnyArray, "rows dims"]
) -> Float[Array, " rows"]:
    """`log P(x | λ)` of each vector."""
    check_unbatched(model)
    vectors = convert_to_array(vectors)
    check_vectors(vectors, model.dimensions)
    logs = _compute_log_density(model, vectors)
    check_densities(logs)
    return logs


def score(
    ubm: GaussianMixture,
    clients: GaussianMixture,
    probes: Float[AnyArray, "probes vectors dims"],
    mask: Bool[AnyArray, "probes vectors"] | None = None,
    *,
    exact: bool = True,
) -> Float[Array, "probes clients"]:
    """Equation 3 for every probe and client, divided by the probe's number of vectors.

    A probe with no vectors in `mask` scores 0. Unless `exact`, each vector is shared among a
    client's Gaussians as it is among the UBM's. That gives a lower bound on the score, at one dot
    product a pair.
    """
    probes, mask = validate_faces(ubm, probes, mask)
    _check_clients(ubm, clients)
    if not (exact or _is_adapted_from(ubm, clients)):
        raise DataError("exact=False needs clients that are adapted from this UBM")
    scores = (_score_exactly if exact else _score_lower_bounds)(ubm, clients, probes, mask)
    check_densities(scores)
    return scores


def score_in_parallel(
    ubm: GaussianMixture,
    clients: GaussianMixture,
    probes: Float[AnyArray, "probes vectors dims"],
    mask: Bool[AnyArray, "probes vectors"] | None = None,
) -> Float[Array, "probes clients"]:
    """The exact `score`, with the vectors sharded over CPU cores. This driver cannot be traced."""
    probes, mask = validate_faces(ubm, probes, mask)
    _check_clients(ubm, clients)
    parts = sharding.choose_worker_count(probes.size * clients.weights.size)
    score_part = partial(_score_exactly, ubm, clients, probes, mask, parts=parts)
    scores = sharding.sum_on_cores(partial(score_part, use_ubm_scale=True), range(parts))
    if not np.isfinite(scores).all():
        scores = sharding.sum_on_cores(score_part, range(parts))
    check_densities(scores)
    return scores


def _check_clients(ubm: GaussianMixture, clients: GaussianMixture) -> None:
    if len(clients.batch_shape) != 1 or clients.dimensions != ubm.dimensions:
        raise DataError(
            f"clients must be a list of models of {ubm.dimensions} dimensions; "
            f"got means of shape {clients.scaled_means.shape}"
        )
    if clients.batch_shape == (0,):
        raise DataError("there are no clients to score against")


def _is_adapted_from(ubm: GaussianMixture, clients: GaussianMixture) -> bool:
    """Whether the first client's Gaussians correspond to the UBM's, in order."""
    if clients.components != ubm.components:
        return False
    share = _measure_alignment(ubm, clients)
    return is_traced(share) or bool(share >= 0.5)


@jax.jit
def _measure_alignment(ubm: GaussianMixture, clients: GaussianMixture) -> Float[Array, ""]:
    """The fraction of UBM Gaussians whose counterpart is among the client's nearest tenth."""
    own, parents = change_frame(clients, ubm.frame).scaled_means[0], ubm.scaled_means
    offsets = (own - own.mean(0)[None])[None] - (parents - parents.mean(0)[None])[:, None]
    distances = (offsets**2).sum(-1)
    ranks = (distances < jnp.diagonal(distances)[:, None]).mean(1)
    return (ranks <= 0.1).mean()


@jax.jit
def _compute_log_density(model: GaussianMixture, vectors: Float[Array, "rows dims"]) -> Array:
    weights, rows = compute_coefficients(model), len(vectors)
    width = choose_block_rows(max(rows, 1), model.components + 4 * model.dimensions)
    groups = split_groups(vectors, jnp.ones(rows, bool), -(-rows // width), width)
    logs = jax.lax.map(
        lambda group: compute_densities(weights, lift_vectors(model.frame, *group)).logs, groups
    )
    return logs.ravel()[:rows]


@partial(jax.jit, static_argnames=("parts", "use_ubm_scale"))
def _score_exactly(
    ubm: GaussianMixture,
    clients: GaussianMixture,
    probes: Float[Array, "probes vectors dims"],
    mask: Bool[Array, "probes vectors"],
    part: int = 0,
    parts: int = 1,
    use_ubm_scale: bool = False,
) -> Float[Array, "probes clients"]:
    """The contribution to the scores of one of `parts` equal slices of each probe's vectors.

    With `use_ubm_scale`, the UBM's density replaces each client's maximum in the log-sum-exp, which
    saves a pass. A score is then not finite if the two densities of some vector differ too much.
    """
    background, client_coefficients = (
        compute_coefficients(ubm),
        compute_coefficients(change_frame(clients, ubm.frame)),
    )
    if use_ubm_scale:
        client_coefficients = jnp.pad(
            client_coefficients, [(0, 0), (0, 0), (0, 1)], constant_values=1
        )
    run = -(-probes.shape[1] // parts)
    width = choose_block_rows(run, clients.components)
    groups, elements = -(-run // width), width * clients.components

    def score_group(group: tuple[Array, Array]) -> Float[Array, " clients"]:
        lifted, used = lift_vectors(ubm.frame, *group), group[1]
        impostor = compute_densities(background, lifted).logs

        def score_client(weights: Float[Array, "components lifted"]) -> Float[Array, ""]:
            if use_ubm_scale:
                ratios = jnp.exp(matmul(weights, lifted)).sum(0)
                logs = jnp.log(jnp.where(ratios > _MIN_DENSITY_RATIO, ratios, 0))
            else:
                logs = compute_densities(weights, lifted).logs - impostor
            return jnp.where(used, logs, 0).sum()

        if use_ubm_scale:
            lifted = jnp.pad(lifted, [(0, 1), (0, 0)]).at[-1].set(-impostor)
        return map_in_blocks(score_client, client_coefficients, elements)

    def score_probe(probe: tuple[Array, Array]) -> Float[Array, " clients"]:
        vectors, used = (
            jax.lax.dynamic_slice_in_dim(grouped, part * groups, groups)
            for grouped in split_groups(*probe, parts * groups, width)
        )
        return jax.lax.map(score_group, (vectors, used)).sum(0)

    return _divide_by_count(
        map_in_blocks(score_probe, (probes, mask), elements * len(client_coefficients)), mask
    )


@jax.jit
def _score_lower_bounds(
    ubm: GaussianMixture,
    clients: GaussianMixture,
    probes: Float[Array, "probes vectors dims"],
    mask: Bool[Array, "probes vectors"],
) -> Float[Array, "probes clients"]:
    elements = probes.shape[1] * ubm.components
    stats = map_in_blocks(
        lambda probe: accumulate_statistics(ubm, *probe), (probes, mask), elements
    )
    sums = jnp.concatenate([stats.first, stats.second, stats.counts[..., None]], axis=-1)
    gains = compute_coefficients(change_frame(clients, ubm.frame)) - compute_coefficients(ubm)[None]
    return _divide_by_count(einsum("pgl,cgl->pc", sums, gains), mask)


def _divide_by_count(
    totals: Float[Array, "probes clients"], mask: Bool[Array, "probes vectors"]
) -> Float[Array, "probes clients"]:
    return totals / jnp.maximum(mask.sum(1, keepdims=True), 1)
