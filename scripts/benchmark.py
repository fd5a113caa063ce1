"""Time jaxpose beside its peers, through the interfaces that users call: `make benchmark`.

A peer that is not installed is passed over. The status is 1 if no peer confirms some answer.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.comparison import call_function

SUITES = {
    "gmm": "core:compare_mixtures",
    "latent": "core:compare_latent_models",
    "accelerator": "core:compare_on_accelerator",
    "commands": "commands:time_commands",
    "video": "commands:time_videos",
    "scale": "scale:measure_scaling",
}
_DESCRIBE = (
    "import jax; "
    "print(f'JAX {jax.__version__} on {jax.default_backend()}: {jax.devices()[0].device_kind}')"
)


def main() -> int:
    # Not typer, and no installed package: the core's suites run on a bare accelerator node.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of: {', '.join(SUITES)}")
    parser.add_argument("--device", choices=["cpu", "gpu", "tpu"], default="cpu")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite {unknown.pop()}")
    sys.path.insert(1, str(Path(__file__).parents[1]))
    os.environ |= {"BENCHMARK_DEVICE": arguments.device, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if arguments.device == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
    # This process stays small, since its children's peak memory starts from its own.
    found = subprocess.run([sys.executable, "-c", _DESCRIBE], capture_output=True, text=True)
    if f" on {arguments.device}:" not in found.stdout:
        parser.exit(1, f"no {arguments.device} to run on: {found.stdout or found.stderr}")
    print(found.stdout, end="")
    usual = ["accelerator"] if arguments.device != "cpu" else [*SUITES.keys() - {"accelerator"}]
    agreements = []
    for suite in (name for name in SUITES if name in (arguments.suites or usual)):
        agreements += call_function(SUITES[suite])
    return int(not all(agreements))


if __name__ == "__main__":
    sys.exit(main())
