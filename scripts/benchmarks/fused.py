"""The kernels of `hopper_kernels` as a implementation. jaxpose itself does not use them."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from benchmarks import ours
from benchmarks.hopper_kernels import accumulate_statistics, compute_log_densities
from jaxpose import gmm
from jaxpose.gmm.density import compute_coefficients
from jaxpose.gmm.model import change_frame


@jax.jit
def compute_statistics(
    model: gmm.GaussianMixture, vectors: Float[Array, "rows dims"]
) -> gmm.Statistics:
    mask, dims = jnp.ones(len(vectors), bool), model.dimensions
    sums, log_likelihood = accumulate_statistics(
        compute_coefficients(model), model.frame, vectors, mask
    )
    return gmm.Statistics(sums[-1], sums[:dims].T, sums[dims:-1].T, log_likelihood)


@jax.jit
def compute_scores(
    ubm: gmm.GaussianMixture, clients: gmm.GaussianMixture, probes: Float[Array, "probes rows dims"]
) -> Float[Array, "probes clients"]:
    vectors = jax.lax.collapse(probes, 0, 2)
    rows = ubm.frame, vectors, jnp.ones(len(vectors), bool)
    ratios = compute_log_densities(compute_coefficients(change_frame(clients, ubm.frame)), *rows)
    ratios -= compute_log_densities(compute_coefficients(ubm)[None], *rows)
    return ratios.reshape(-1, *probes.shape[:2]).mean(2).T


prepare_gmm_statistics = partial(ours.prepare_gmm_statistics, compute=compute_statistics)
prepare_gmm_scores = partial(ours.prepare_gmm_scores, compute=compute_scores)
