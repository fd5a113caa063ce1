"""The comparisons of the numeric core."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from benchmarks.comparison import Comparison, call_in_subprocess, run_comparison
from benchmarks.problems import Claims, Mixtures, People

_MODULES = {
    "jaxpose": "ours",
    "hyperion-ml": "peers.hyperion_ml",
    "PyTorch": "peers.pytorch",
    "fused kernels": "fused",
    "float64": "peers.pytorch_float64",
    "scikit-learn": "peers.scikit_learn",
    "SpeechBrain": "peers.speech_brain",
    "torchgmm": "peers.torch_gmm",
}
_PAPER = Mixtures(232_650, 18, 32)
_PLDA = People(219, (0,) * 7, 2601, 42, 42)
_TIED = _PLDA._replace(poses=(0, 0, 0, 1, 1, 2, 2))
_EMBEDDINGS = People(5000, (0,) * 10, 512, 128, 32)


def compare_mixtures() -> Iterator[bool]:
    peers = "torchgmm", "hyperion-ml", "scikit-learn"
    others = Mixtures(5000, 6, 8), Mixtures(30_000, 60, 256), Mixtures(1_000_000, 39, 64)
    for problem in (_PAPER, _PAPER._replace(components=512), *others):
        yield _compare_work(
            f"GMM iteration, {problem}", "prepare_gmm_iteration", [problem], peers, 1e-3
        )
    for claims in (Claims(1, 90, 32), Claims(1, 90, 224), Claims(1, 3, 32), Claims(12, 70, 100)):
        yield _compare_work(f"GMM scores, {claims}", "prepare_gmm_scores", [claims], ["torchgmm"])
    yield _compare_work(
        f"GMM whole fit, {_PAPER}", "prepare_gmm_fit", [_PAPER], ["scikit-learn"], 0.01
    )
    yield _compare_work(
        f"GMM log-densities, {_PAPER}", "prepare_gmm_density", [_PAPER], ["scikit-learn"]
    )
    for method in ("MAP", "MLS", "MLLR"):
        yield _compare_work(
            f"GMM, 90 clients by {method}", "prepare_gmm_clients", [Claims(90, 0, 32), method]
        )
    yield _compare_work("DCTmod2 of 90 faces", "prepare_dct_features", [90])


def compare_latent_models() -> Iterator[bool]:
    peer = ["hyperion-ml"]
    yield _compare_work(f"PLDA iteration, {_PLDA}", "prepare_latent_iteration", [_PLDA], peer, 1e-2)
    for problem in (
        _EMBEDDINGS,
        People(300, (0,) * 4, 64, 8, 4, iterations=30),
        People(900, (0,) * 40, 200, 50, 9),
    ):
        peers = [*peer, "SpeechBrain"]
        yield _compare_work(
            f"PLDA whole fit, {problem}", "prepare_latent_fit", [problem], peers, 0.05
        )
    for people, probes, enrolling in (
        (10_000, 1000, False),
        (10_000, 1000, True),
        (300, 10, False),
    ):
        problem = _EMBEDDINGS._replace(people=people, poses=(0, 0))
        name = f"PLDA {'enrolment and ' * enrolling}scores, {probes:,} × {people:,}"
        yield _compare_work(name, "prepare_latent_scores", [problem, probes, enrolling], peer)
    yield from _time_tied_plda()


def compare_on_accelerator() -> Iterator[bool]:
    """Sized for a large GPU."""
    peers = ["PyTorch", "float64"]
    if call_in_subprocess("ours:is_hopper"):
        peers.append("fused kernels")
    for problem in (Mixtures(1 << 23, 18, 32), Mixtures(1 << 21, 18, 512)):
        yield _compare_work(
            f"GMM statistics, {problem}", "prepare_gmm_statistics", [problem], peers, 1e-5
        )
    claims = Claims(32, 200, 224)
    yield _compare_work(f"GMM scores, {claims}", "prepare_gmm_scores", [claims], peers, 1e-5)
    yield _compare_work("DCTmod2 of 2,000 faces", "prepare_dct_features", [2000])
    if directory := os.environ.get("JAXPOSE_MODELS"):
        yield _compare_work(
            "Face ResNet, 1,024 crops from the host", "prepare_embed_crops", [directory, 1024]
        )
    yield from _time_tied_plda()


def _time_tied_plda() -> Iterator[bool]:
    yield _compare_work(f"Tied PLDA iteration, {_TIED}", "prepare_latent_iteration", [_TIED])
    yield _compare_work(f"Tied PLDA whole fit, {_TIED}", "prepare_latent_fit", [_TIED])
    yield _compare_work("Tied PLDA scores, 219 × 219", "prepare_latent_scores", [_TIED, 219, False])


def _compare_work(
    name: str, work: str, arguments: list[Any], peers: Sequence[str] = (), tolerance: float = 1e-4
) -> bool:
    implementations = {who: f"{_MODULES[who]}:{work}" for who in ("jaxpose", *peers)}
    return run_comparison(Comparison(name, implementations, arguments, tolerance))
