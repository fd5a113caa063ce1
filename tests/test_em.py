import jax.numpy as jnp
import numpy as np
import pytest

from jaxpose import em
from jaxpose._numerics import sharding
from jaxpose.errors import DivergedError


def halve_the_gap(**options):
    """Move halfway to the mean of two chunks, which is 4."""
    return em.run_iterations(
        jnp.zeros(()),
        sharding.make_e_step(
            lambda model, chunk: (chunk.sum(), len(chunk)),
            lambda: [lambda: np.array([1.0, 2.0]), lambda: np.array([9.0])],
            devices=None,
            resident=False,
        ),
        lambda model, sums: ((model + sums[0] / sums[1]) / 2, -abs(model - sums[0] / sums[1])),
        **options,
    )


def test_statistics_are_summed_over_chunks_and_each_step_is_reported():
    steps = []
    model, trace = halve_the_gap(iterations=3, callback=lambda *step: steps.append(step))
    assert steps == [(0, 2, -4), (1, 3, -2), (2, 3.5, -1)]
    assert (model, trace.objective.tolist(), trace.converged) == (3.5, [-4, -2, -1], False)


def test_em_stops_at_the_tolerance():
    _, trace = halve_the_gap(iterations=50, tolerance=0.3)
    assert (len(trace.objective), trace.converged) == (5, True)


@pytest.mark.parametrize("outcome", [(jnp.nan, 0.0), (0.0, -jnp.inf)])
def test_divergence_is_never_convergence(outcome):
    with pytest.raises(DivergedError, match="iteration 1"):
        em.run_iterations(0.0, lambda model: 0, lambda *_: outcome, iterations=1, tolerance=1)
