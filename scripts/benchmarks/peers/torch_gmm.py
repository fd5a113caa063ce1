"""torchgmm's model and aggregators, without its Trainer."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torchgmm.bayes.gmm import GaussianMixtureModel, GaussianMixtureModelConfig, metrics

from benchmarks.comparison import IterationCallback, Work
from benchmarks.problems import ITERATIONS, Claims, Mixtures


def _build_model(weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> Any:
    model = GaussianMixtureModel(GaussianMixtureModelConfig(*means.shape, "diag"))
    model.component_probs, model.means, model.precisions_cholesky = (
        torch.from_numpy(values) for values in (weights, means, variances**-0.5)
    )
    return model


def prepare_gmm_iteration(problem: Mixtures) -> Work:
    vectors, sizes = (
        torch.from_numpy(problem.draw_vectors()),
        (problem.components, problem.dimensions),
    )

    def run_work(on_iteration: IterationCallback) -> Callable[[], Any]:
        model = _build_model(*problem.draw_models())
        weights, means = metrics.PriorAggregator(sizes[0]), metrics.MeanAggregator(*sizes)
        variances = metrics.CovarianceAggregator(*sizes, "diag", 0.0)
        for _ in range(ITERATIONS):
            for aggregator in (weights, means, variances):
                aggregator.reset()
            posteriors = model(vectors)[0].exp()
            weights.update(posteriors)
            means.update(vectors, posteriors)
            model.component_probs, model.means = weights.compute(), means.compute()
            variances.update(vectors, posteriors, model.means)
            model.precisions_cholesky = variances.compute().rsqrt()
            on_iteration()
        return lambda: model.means.numpy()

    return run_work


def prepare_gmm_scores(problem: Claims) -> Work:
    probes, ubm = (
        torch.from_numpy(problem.draw_probes()),
        _build_model(*problem.mixtures.draw_models()),
    )
    clients = list(map(_build_model, *problem.mixtures.draw_models(problem.clients)))

    def run_work(on_iteration: IterationCallback) -> Callable[[], Any]:
        logs = np.array([[model(face)[1].mean() for model in (ubm, *clients)] for face in probes])
        return lambda: logs[:, 1:] - logs[:, :1]

    return run_work
