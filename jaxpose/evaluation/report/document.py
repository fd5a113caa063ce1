"""Results as JSON. docs/formats.md describes it."""

import platform
from collections.abc import Mapping
from importlib.metadata import distributions
from typing import Any

from jaxpose.evaluation.measures.estimates import ALL, CONFIDENCE, Estimates
from jaxpose.evaluation.measures.metrics import Metrics
from jaxpose.evaluation.results import Results

_PACKAGES = ["jaxpose", "jax", "jaxlib", "numpy", "scipy"]
_PACKAGES += ["mediapipe", "ai-edge-litert", "opencv-contrib-python", "pillow"]


def build_document(results: Results, score_files: Mapping[str, str]) -> dict[str, Any]:
    systems = {}
    for name, (trials, estimates, frames) in results.systems.items():
        cmc = Metrics(trials).cmc
        systems[name] = {
            "scores": score_files.get(name),
            "genuine_trials": int(trials.genuine.sum()),
            "impostor_trials": int((~trials.genuine).sum()),
            "metrics": _nest_estimates(estimates),
            "cmc": None if cmc is None else cmc.tolist(),
            "frames": {rule: _nest_estimates(fused) for rule, fused in frames.items()},
        }
    return {
        "format": "jaxpose-results",
        "version": 1,
        "title": results.title,
        "seed": results.seed,
        "config": results.config,
        "versions": list_versions(),
        "notes": results.notes,
        "confidence": CONFIDENCE,
        "systems": systems,
        "comparisons": [
            {"first": first, "second": second, "metrics": _nest_estimates(estimates)}
            for (first, second), estimates in results.compare_systems().items()
        ],
        "sweeps": {
            name: {
                "key": config.key,
                "values": config.values,
                "systems": {
                    system: list(map(_nest_estimates, points)) for system, points in swept.items()
                },
            }
            for name, (config, swept) in results.sweeps.items()
        },
        "splits": results.splits,
        "failures": results.failures,
    }


def list_versions() -> dict[str, str]:
    found = {name: found.version for name in _PACKAGES for found in distributions(name=name)}
    return found | {"python": platform.python_version()}


def _nest_estimates(estimates: Estimates) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for group, metrics in estimates.items():
        fields = "value", "interval", "deviation", "splits", "pooled"
        figures = {m: {field: getattr(e, field) for field in fields} for m, e in metrics.items()}
        nested.setdefault(group.column, {}).update(
            figures if group == ALL else {group.value: figures}
        )
    return nested
