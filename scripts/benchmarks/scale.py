"""Time and memory at a size and at ten times that size. It reads Linux's memory counters."""

from collections.abc import Iterator

from benchmarks.commands import make_workspace, run_python
from benchmarks.comparison import call_in_subprocess

_CASES = {
    "prepare_gmm_fit": ("GMM, 3 iterations over {:,} vectors of 18 from disk", 4_000_000),
    "prepare_latent_fit": ("Tied PLDA, 3 iterations over {:,} people × 6 × 256 from disk", 20_000),
    "prepare_latent_search": ("PLDA, 100 probes against {:,} people", 10_000),
    "prepare_default_search": ("The default, 32 faces against {:,} people", 10_000),
}


def measure_scaling() -> Iterator[bool]:
    print()
    for case, (name, size) in _CASES.items():
        for count in (size, 10 * size):
            seconds, held, working = call_in_subprocess("workloads:measure_workload", case, count)
            memory = f"{held:.0f} MB held, {working:.0f} MB more at work"
            print(f"  {name.format(count)}: {seconds:.3f} s, {memory}", flush=True)
    with make_workspace() as directory:
        for seconds in (1, 20, 200):
            call_in_subprocess("footage:write_clip", directory / "clip.mp4", 1, seconds)
            run = run_python(
                directory, "-m", "jaxpose", "recognize", "clip.mp4", "--gallery", "people"
            )
            print(f"  recognize, {seconds} s of 720p{', to compile' * (seconds == 1)}: {run}")
    yield from ()
