"""SpeechBrain's PLDA, which has a full noise covariance in place of within-person factors."""

import runpy
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks.comparison import IterationCallback, Work
from benchmarks.problems import People


def prepare_latent_fit(problem: People) -> Work:
    found = find_spec("speechbrain")
    if found is None or not found.submodule_search_locations:
        raise ModuleNotFoundError(name="speechbrain")
    # This one file needs none of the audio libraries that the package imports.
    plda = runpy.run_path(f"{found.submodule_search_locations[0]}/processing/PLDA_LDA.py")
    vectors, identities, _ = problem.draw_data()
    rows = np.arange(len(vectors))
    data = plda["StatObject_SB"](identities, rows, rows, rows, np.ones((len(rows), 1)), vectors)

    def run_work(on_iteration: IterationCallback) -> Callable[[], Any]:
        model = plda["PLDA"](rank_f=problem.identity_factors, nb_iter=10)
        model.plda(data)
        return lambda: model.F[:256] @ model.F[:256].T

    return run_work
