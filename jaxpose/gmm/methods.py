"""UBM adaptation methods. Each estimates one transform for each set of vectors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxpose.errors import DataError
from jaxpose.gmm.density import MIN_COUNT, Statistics, map_in_blocks
from jaxpose.gmm.model import GaussianMixture
from jaxpose.gmm.training import update
from jaxpose.gmm.transforms import (
    Transform,
    difference,
    fit_means,
    fit_variances,
    make_identity_transform,
)

_MIN_VARIANCE_RATIO = 0.01
"""The floor on an adapted variance relative to the UBM's, which MAP seldom reaches."""

type StatisticsCollector = Callable[[Transform], Statistics]
"""Each set's statistics, under the UBM after that set's transform."""


@dataclass(frozen=True)
class MAP:
    """Maximum a posteriori adaptation (Reynolds et al. 2000), of the means and what else is asked.

    A Gaussian that saw `n` vectors moves `n / (n + relevance)` of the way to them.
    """

    relevance: float = 16.0
    variances: bool = False
    weights: bool = False
    iterations: int = 1
    anchored: bool = False
    """Keep Gaussians in correspondence, as UBMdiff needs. The paper leaves its rule out, and this
    one is ours: a Gaussian that comes nearer to another parent than to its own, by Mahalanobis
    distance under the parent's variances, returns to its last good value and stays there."""

    def __post_init__(self) -> None:
        if not 0 <= self.relevance < math.inf or self.iterations < 1:
            raise DataError("relevance must be finite and at least 0, and iterations at least 1")

    def estimate(self, ubm: GaussianMixture, sets: int, collect: StatisticsCollector) -> Transform:
        def run_iteration(_: int, state: tuple[Transform, Array]) -> tuple[Transform, Array]:
            last, frozen = state
            proposed = jax.vmap(partial(self.maximise, ubm))(collect(last))
            if not self.anchored:
                return proposed, frozen
            frozen |= map_in_blocks(
                partial(_find_displaced, ubm), proposed, ubm.scaled_means.size * ubm.components
            )
            return replace(
                proposed,
                shift=jnp.where(frozen[..., None], last.shift, proposed.shift),
                log_variance_ratio=jnp.where(
                    frozen[..., None], last.log_variance_ratio, proposed.log_variance_ratio
                ),
            ), frozen

        start = _make_identities(ubm, sets, 0), jnp.zeros((sets, ubm.components), bool)
        return jax.lax.fori_loop(0, self.iterations, run_iteration, start)[0]

    def maximise(self, ubm: GaussianMixture, stats: Statistics) -> Transform:
        """One step on fixed statistics: the prior is `relevance` more vectors like the UBM's."""
        prior, means = self.relevance, ubm.scaled_means
        pooled = stats._replace(
            counts=stats.counts + prior,
            first=stats.first + prior * means,
            second=stats.second + prior * (ubm.scaled_variances + means**2),
        )
        adapted = update(ubm, pooled, variance_floor=0.0)
        floored = jnp.maximum(adapted.scaled_variances, _MIN_VARIANCE_RATIO * ubm.scaled_variances)
        variances = floored if self.variances else ubm.scaled_variances
        transform = difference(ubm, replace(adapted, scaled_variances=variances))
        if not self.weights:
            return transform
        trust = stats.counts / jnp.maximum(pooled.counts, MIN_COUNT)
        gain = stats.counts / jnp.maximum(stats.counts.sum() * ubm.weights, MIN_COUNT)
        ratio = jnp.maximum(1 + trust * (gain - 1), MIN_COUNT)
        return replace(transform, log_weight_ratio=jnp.log(ratio))


@dataclass(frozen=True)
class MLS:
    """Maximum likelihood shift (section 6): move each class's means, then scale its variances."""

    classes: int | None = None
    """The number of regression classes. By default, each Gaussian is its own class."""
    variances: bool = True
    ratio_floor: float = 0.5
    """The floor on a variance ratio, since a class may have an occupancy below one vector."""
    iterations: int = 1

    def __post_init__(self) -> None:
        if not 0 < self.ratio_floor <= 1 or self.iterations < 1:
            raise DataError("ratio_floor must be above 0 and at most 1, and iterations at least 1")

    def count_regressors(self, dimensions: int) -> int:
        return 0

    def estimate(
        self,
        ubm: GaussianMixture,
        sets: int,
        collect: StatisticsCollector,
        classes: Int[Array, " components"],
    ) -> Transform:
        """`classes` is an array, so that one compilation serves any number of them."""
        count, regressors = ubm.components, self.count_regressors(ubm.dimensions)
        means = partial(fit_means, ubm, classes=classes, count=count, regressors=regressors)
        variances = partial(
            fit_variances, ubm, classes=classes, count=count, floor=self.ratio_floor
        )

        def run_iteration(_: int, last: Transform) -> Transform:
            moved = map_in_blocks(
                means, collect(last), ubm.scaled_means.size * (regressors + 1) ** 2
            )
            moved = replace(moved, log_variance_ratio=last.log_variance_ratio)
            # Inequality 5 holds only if the statistics are recomputed after the means move.
            return jax.vmap(variances)(moved, collect(moved)) if self.variances else moved

        return jax.lax.fori_loop(
            0, self.iterations, run_iteration, _make_identities(ubm, sets, regressors)
        )


@dataclass(frozen=True)
class MLLR(MLS):
    """Maximum likelihood linear regression (section 5): as `MLS`, with a matrix for the means."""

    classes: int | None = 1
    diagonal: bool = False

    def count_regressors(self, dimensions: int) -> int:
        return 1 if self.diagonal else dimensions


type Method = MAP | MLS | MLLR


def _make_identities(ubm: GaussianMixture, sets: int, regressors: int) -> Transform:
    return jax.vmap(lambda: make_identity_transform(ubm, regressors), axis_size=sets)()


def _find_displaced(ubm: GaussianMixture, transform: Transform) -> Bool[Array, " components"]:
    offsets = (ubm.scaled_means + transform.shift)[:, None] - ubm.scaled_means[None]
    distances = (offsets**2 / ubm.scaled_variances[None]).sum(-1)
    return distances.min(1) < jnp.diagonal(distances)
