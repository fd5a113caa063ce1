"""The import order and the dependency rules of docs/architecture.md."""

import ast
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CORE = ["em", "gmm", "latent", "features", "networks", "fusion", "calibration", "normalisation"]
LAYERS = [
    ["__main__"],
    ["cli"],
    ["videos"],
    ["evaluation", "gallery"],
    ["recognition"],
    ["frontend.cache", "frontend.drawing"],
    ["frontend.tracking", "frontend.finding", "frontend.cascade", "frontend.synthetic"],
    ["frontend.alignment"],
    ["frontend.landmarks"],
    ["frontend.detection"],
    ["frontend.runtime"],
    ["frontend.media"],
    CORE,
    ["_numerics"],
    ["_io"],
    ["data", "errors", "poses", "progress", "frontend.FrontEndName"],
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}
VIDEO_STAGES = ["extraction", "embedding", "clustering", "identification", "pipeline"]
NUMERIC_LIBRARIES = {"chex", "jax", "jaxtyping", "numpy", "optax"}
MEDIA_LIBRARIES = {"PIL", "ai_edge_litert", "av", "cv2", "pillow_heif"}


def get_part(name):
    """The entry of `LAYERS` that a dotted name belongs to, or else its top-level package."""
    package, *path = name.split(".")
    return ".".join(path[: 2 if path[0] == "frontend" else 1]) if package == "jaxpose" else package


@pytest.fixture(scope="module")
def imports():
    """Each module of the package, with each dotted name that it imports."""
    pairs = []
    for directory, package in (("jaxpose", "jaxpose"), ("frontend", "jaxpose.frontend")):
        for path in (ROOT / directory).rglob("*.py"):
            module = ".".join([package, *path.relative_to(ROOT / directory).with_suffix("").parts])
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                    pairs += [(module, prefix + alias.name) for alias in node.names]
    assert len(pairs) > 1000
    return pairs


def test_no_part_imports_a_higher_layer_or_forms_a_cycle(imports):
    graph = {}
    for module, name in imports:
        source, target = get_part(module), get_part(name)
        if name.startswith("jaxpose.") and source != target:
            assert LEVELS[source] <= LEVELS[target], f"{module} imports {name}"
            graph.setdefault(source, set()).add(target)
    TopologicalSorter(graph).prepare()


def test_no_video_stage_imports_a_later_one(imports):
    stages = {f"jaxpose.videos.{stage}": index for index, stage in enumerate(VIDEO_STAGES)}
    for module, name in imports:
        if module in stages:
            assert stages.get(name.rpartition(".")[0], 0) <= stages[module], (module, name)
    used = {get_part(name) for module, name in imports if module == "jaxpose.videos.extraction"}
    assert "frontend.tracking" in used and not used & {"recognition", "gallery"}


def test_the_core_imports_only_numeric_libraries(imports):
    parts = {*CORE, "_numerics", "errors"}
    used = {get_part(name) for module, name in imports if get_part(module) in parts}
    assert "jax" in used and used - sys.stdlib_module_names <= NUMERIC_LIBRARIES | parts


def test_only_the_front_end_imports_media_libraries(imports):
    users = {module for module, name in imports if get_part(name) in MEDIA_LIBRARIES}
    assert users and all(module.startswith("jaxpose.frontend.") for module in users)


def test_importing_the_core_loads_no_front_end_and_changes_no_setting():
    program = (
        "import sys, jax, optax; before = dict(jax.config.values)\n"
        f"from jaxpose import {', '.join(CORE)}\n"
        f"assert not {MEDIA_LIBRARIES} & set(sys.modules) and before == jax.config.values"
    )
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


def test_pyproject_lists_every_package():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    found = (ROOT / "jaxpose").rglob("__init__.py", recurse_symlinks=True)
    expected = {".".join(path.parent.relative_to(ROOT).parts) for path in found}
    assert set(settings["tool"]["setuptools"]["packages"]) == expected
