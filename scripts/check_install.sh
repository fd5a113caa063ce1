#!/usr/bin/env bash
# Install jaxpose into a new environment outside the checkout, and use it there: `make check-install`.
# It installs a wheel that it builds, or else its argument, such as git+file:///path/to/checkout.
# There are no constraints, so it meets the versions that a user gets today.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH JAXPOSE_MODELS
export JAXPOSE_CACHE="$work/cache"

"${PYTHON:-python$(cat "$root/.python-version")}" -m venv env
if [ $# -eq 0 ]; then
    # From a copy, since setuptools would pack whatever an earlier build left in the checkout.
    mkdir source
    (cd "$root" && tar -cf - README.md pyproject.toml configs frontend jaxpose) | tar -xf - -C source
    env/bin/pip wheel --quiet --no-deps --wheel-dir dist ./source
    rm -rf source
    set -- dist/*.whl
fi

echo "The numeric core alone:"
env/bin/pip install --quiet jax jaxtyping optax
env/bin/pip install --quiet --no-deps "$1"
env/bin/python -c '
import importlib.resources, jax, numpy
from jaxpose import calibration, features, fusion, gmm, latent, normalisation
from jaxpose.networks import resnet
vectors = numpy.random.default_rng(0).normal(size=(60, 4))
print(gmm.fit(jax.random.key(0), vectors, components=2)[1].objective[-1])
assert importlib.resources.files("jaxpose").joinpath("py.typed").is_file()
'

echo "The whole:"
env/bin/pip install --quiet "$1"
env/bin/python -c '
import importlib, pkgutil, jaxpose
from jaxpose.evaluation.loading import load_experiment
for module in pkgutil.walk_packages(jaxpose.__path__, "jaxpose."):
    module.name == "jaxpose.__main__" or importlib.import_module(module.name)
load_experiment("london-latent")
'
env/bin/jaxpose --version
env/bin/jaxpose demo | tee demo.txt
grep -q "^4 of 4 tracks match" demo.txt
env/bin/jaxpose recognize jaxpose-demo/video.mp4 --gallery jaxpose-demo/gallery --report who.html |
    tee who.txt
grep -q "3 of 4 seen" who.txt
