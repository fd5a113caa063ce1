"""hyperion-ml, set to float32. Its GMM works in float64 all the same."""

import importlib
import importlib.util
import sys
import types
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.comparison import IterationCallback, Work
from benchmarks.problems import ITERATIONS, Mixtures, People

_SKIPPED = ("", ".utils", ".transforms", ".pdfs.hmm", ".pdfs.jfa")


def _import_library() -> Any:
    """Its NumPy models alone: the packages' own imports need audio libraries and an old NumPy."""
    found = importlib.util.find_spec("hyperion")
    if found is None or not found.submodule_search_locations:
        raise ModuleNotFoundError(name="hyperion")
    for name in _SKIPPED:
        package = sys.modules[f"hyperion{name}"] = types.ModuleType(f"hyperion{name}")
        package.__path__ = [found.submodule_search_locations[0] + name.replace(".", "/")]
        vars(package)["LNorm"] = None
    importlib.import_module("hyperion.hyp_defs").set_float_cpu("float32")
    return importlib.import_module("hyperion.pdfs")


pdfs = _import_library()


def prepare_gmm_iteration(problem: Mixtures) -> Work:
    vectors, (weights, means, variances) = problem.draw_vectors(), problem.draw_models()

    def run_work(on_iteration: IterationCallback) -> Callable[[], Any]:
        model = pdfs.GMMDiagCov(pi=weights, mu=means, Lambda=1 / variances, x_dim=means.shape[1])
        for _ in range(ITERATIONS):
            model.Mstep(*model.Estep(vectors, batch_size=2048))
            on_iteration()
        return lambda: model.mu

    return run_work


def _make_true_model(problem: People, seed: int) -> Any:
    (identity, within), ones = problem.draw_bases(seed), np.ones(problem.dimensions, np.float32)
    return pdfs.PLDA(mu=0 * ones, V=identity, U=within, D=ones, update_mu=False)


def _compute_between_covariance(model: Any) -> np.ndarray:
    return model.V[:, :256].T @ model.V[:, :256]


def prepare_latent_iteration(problem: People) -> Work:
    sums = pdfs.PLDA.compute_stats_hard(*problem.draw_data()[:2])

    def run_work(on_iteration: IterationCallback) -> Callable[[], Any]:
        model = _make_true_model(problem, 10)
        for _ in range(ITERATIONS):
            model.MstepML(model.Estep(sums))
            on_iteration()
        return partial(_compute_between_covariance, model)

    return run_work


def prepare_latent_fit(problem: People) -> Work:
    vectors, identities, _ = problem.draw_data()

    def run_work(on_iteration: IterationCallback) -> Callable[[], Any]:
        model = pdfs.PLDA(y_dim=problem.identity_factors, z_dim=problem.within_factors)
        model.fit(vectors, identities, epochs=10)
        return partial(_compute_between_covariance, model)

    return run_work


def prepare_latent_scores(problem: People, probes: int, enrolling: bool) -> Work:
    """It has no templates, and projects the enrolled vectors on every call."""
    vectors, model, step = problem.draw_data()[0], _make_true_model(problem, 0), len(problem.poses)
    firsts, lasts = vectors[::step].copy(), vectors[step - 1 :: step][:probes].copy()
    return lambda on_iteration: partial(model.llr_1vs1(lasts, firsts).__getitem__, slice(50))
