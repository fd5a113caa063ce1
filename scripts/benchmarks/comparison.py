"""Timing implementations alternately, each in its own process, and comparing their results."""

import importlib
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

type IterationCallback = Callable[..., object]
type Work = Callable[[IterationCallback], Callable[[], Any]]
"""The timed part. It returns a function that gives its answer. If it calls its argument after
each iteration, a typical iteration is timed in place of the whole."""

_ROUNDS = 7
_TIME_BUDGET_SECONDS = 12.0
"""Seconds after which a slow implementation runs no more rounds than three."""
_work: Work


class Comparison(NamedTuple):
    name: str
    implementations: Mapping[str, str]
    """Each one's `module:function` that sets its `Work` up. The first is compared with the rest."""
    arguments: Sequence[object]
    tolerance: float = 1e-4
    """Of the largest difference between answers, relative to the largest entry."""


class _Measurement(NamedTuple):
    seconds: float
    whole: float
    answer: np.ndarray
    megabytes: float


def run_comparison(comparison: Comparison) -> bool:
    """Print the times, and say whether some peer confirms the answer, if any has run.

    One suffices, since those that sum in float32 can be further from the truth than the tolerance.
    """
    print(f"\n{comparison.name}")
    with ExitStack() as stack:
        pools = {}
        for name, implementation in comparison.implementations.items():
            pool = _start_process()
            try:
                stack.enter_context(pool).submit(
                    _prepare_work, implementation, *comparison.arguments
                ).result()
                pools[name] = pool
            except ModuleNotFoundError as error:
                if not pools:
                    raise
                print(f"  {name}: not run, since {error.name} is not installed")
        measurements: dict[str, list[_Measurement]] = {name: [] for name in pools}
        for _ in range(_ROUNDS + 1):
            for name, taken in measurements.items():
                if len(taken) < 4 or sum(turn.whole for turn in taken) < _TIME_BUDGET_SECONDS:
                    time.sleep(0.15)  # The last implementation's threads spin for a while.
                    taken.append(pools[name].submit(_measure_once).result())
    agreements = [
        _print_result(name, taken, measurements, comparison.tolerance)
        for name, taken in measurements.items()
    ]
    return agreements[0] and any(agreements[1:] or [True])


def call_in_subprocess(function: str, *arguments: object) -> Any:
    """Call `module:function` elsewhere, so that what it imports and allocates stays there."""
    with _start_process() as pool:
        return pool.submit(call_function, function, *arguments).result()


def get_peak_megabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def _print_result(
    name: str,
    taken: list[_Measurement],
    measurements: Mapping[str, list[_Measurement]],
    tolerance: float,
) -> bool:
    ours, (first, *later) = next(iter(measurements.values())), taken
    seconds = np.median([turn.seconds for turn in later])
    warming = max(first.whole - np.median([turn.whole for turn in later]), 0)
    line = f"  {name:<14}{seconds * 1e3:10.2f} ms  first call +{warming:.1f} s"
    line += f"  peak {taken[-1].megabytes:5.0f} MB"
    error = np.abs(first.answer - ours[0].answer).max() / np.abs(ours[0].answer).max()
    if taken is not ours:
        pairs = zip(later, ours[1:], strict=False)
        ratio = np.median([theirs.seconds / own.seconds for theirs, own in pairs])
        line += f"  {ratio:5.1f}×  difference {error:.0e}"
    print(line if error <= tolerance else f"{line}  DIFFERS", flush=True)
    return bool(error <= tolerance)


def _start_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def call_function(function: str, *arguments: object) -> Any:
    module, name = function.split(":")
    return getattr(importlib.import_module(f"benchmarks.{module}"), name)(*arguments)


def _prepare_work(implementation: str, *arguments: object) -> None:
    global _work
    _work = call_function(implementation, *arguments)


def _measure_once() -> _Measurement:
    timestamps: list[float] = []
    start = time.perf_counter()
    answer = _work(lambda *_: timestamps.append(time.perf_counter()))
    whole = time.perf_counter() - start
    seconds = float(np.median(np.diff(timestamps))) if timestamps else whole
    megabytes = get_peak_megabytes(resource.getrusage(resource.RUSAGE_SELF))
    return _Measurement(seconds, whole, np.asarray(answer(), np.float64), megabytes)
