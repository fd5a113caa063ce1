"""scikit-learn's mixtures."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from benchmarks.comparison import IterationCallback, Work
from benchmarks.problems import ITERATIONS, Mixtures

warnings.simplefilter("ignore", ConvergenceWarning)
_mixture = partial(GaussianMixture, covariance_type="diag", tol=0, random_state=0)


def prepare_gmm_iteration(problem: Mixtures) -> Work:
    vectors, (weights, means, variances) = problem.draw_vectors(), problem.draw_models()
    start = {"weights_init": weights, "means_init": means, "precisions_init": 1 / variances}

    def run_work(on_iteration: IterationCallback) -> Callable[[], Any]:
        model = _mixture(problem.components, max_iter=ITERATIONS, reg_covar=0, **start)
        model._print_verbose_msg_iter_end = on_iteration
        model.fit(vectors)
        return lambda: model.means_

    return run_work


def prepare_gmm_fit(problem: Mixtures) -> Work:
    vectors, model = problem.draw_vectors(), _mixture(problem.components, max_iter=20)
    return lambda on_iteration: partial(model.fit(vectors).score, vectors)


def prepare_gmm_density(problem: Mixtures) -> Work:
    vectors, model = problem.draw_vectors(), _mixture(problem.components)
    model.weights_, model.means_, variances = problem.draw_models()
    model.precisions_cholesky_ = variances**-0.5
    return lambda on_iteration: model.score_samples(vectors).view
