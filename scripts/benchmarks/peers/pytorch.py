"""The same two products as jaxpose's, in plain PyTorch at full float32 precision."""

import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks.comparison import Work
from benchmarks.problems import Claims, Mixtures

_DEVICE = "cuda" if os.environ["BENCHMARK_DEVICE"] == "gpu" else "cpu"


def _lift_vectors(vectors: Any) -> Any:
    return torch.cat([vectors, vectors**2, torch.ones_like(vectors[..., :1])], -1)


def _compute_coefficients(dtype: Any, *model: np.ndarray) -> Any:
    weights, means, variances = (torch.from_numpy(values).to(_DEVICE, dtype) for values in model)
    constant = weights.log() - (means**2 / variances + (2 * math.pi * variances).log()).sum(-1) / 2
    return torch.cat([means / variances, -0.5 / variances, constant[..., None]], -1)


def _make_work(work: Callable[[], Any]) -> Work:
    # Fetching the small result waits for the device.
    return lambda on_iteration: work().cpu().numpy


def prepare_gmm_statistics(problem: Mixtures, dtype: Any = torch.float32) -> Work:
    vectors = torch.from_numpy(problem.draw_vectors()).to(_DEVICE, dtype)
    weights = _compute_coefficients(dtype, *problem.draw_models())

    def sum_statistics(lifted: Any) -> Any:
        return (lifted @ weights.T).softmax(1).T @ lifted

    pieces = [vectors] if _DEVICE == "cuda" else vectors.split(4096)
    return _make_work(lambda: sum(sum_statistics(_lift_vectors(piece)) for piece in pieces))


def prepare_gmm_scores(problem: Claims, dtype: Any = torch.float32) -> Work:
    probes = torch.from_numpy(problem.draw_probes()).to(_DEVICE, dtype)
    ubm, clients = (
        _compute_coefficients(dtype, *problem.mixtures.draw_models(*n))
        for n in ([], [problem.clients])
    )

    def score_face(lifted: Any) -> Any:
        logs = (lifted @ clients.flatten(0, 1).T).unflatten(1, clients.shape[:2]).logsumexp(2)
        return (logs - (lifted @ ubm.T).logsumexp(1, keepdim=True)).mean(0)

    return _make_work(lambda: torch.stack([score_face(_lift_vectors(face)) for face in probes]))
