"""A recogniser as one safetensors file. docs/formats.md describes it."""

import hashlib
import json
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from jax.tree import structure
from jaxtyping import UInt8
from safetensors import SafetensorError, safe_open

from jaxpose._io.files import describe_error, write_atomically
from jaxpose._io.settings import is_plugin
from jaxpose.data import SHIPPED_MODELS
from jaxpose.errors import ConfigError, FallbackWarning, InstallationError, StorageError
from jaxpose.frontend.alignment.aligner import Aligner
from jaxpose.frontend.alignment.shapes import ShapeModel
from jaxpose.frontend.landmarks.yaw import YawCalibration
from jaxpose.frontend.runtime.embedders import load_resnet
from jaxpose.poses import POSES
from jaxpose.recognition.config import RecognizerConfig, Tables, list_plugins
from jaxpose.recognition.data.rows import Rows
from jaxpose.recognition.decision.model import DecisionModel
from jaxpose.recognition.ensemble import Ensemble
from jaxpose.recognition.recognizer import Recognizer
from jaxpose.recognition.storage.keys import build_record, flatten_arrays
from jaxpose.recognition.storage.migration import convert_calibration
from jaxpose.recognition.streams import Stream, TrainedStream

FORMAT = "jaxpose-model"
VERSION = 2


def save_model(recognizer: Recognizer, path: str | Path, credit: str = "") -> None:
    """Write `recognizer` atomically. `credit` records the sources of its training data."""
    for stream in recognizer.ensemble.streams:
        if is_plugin(stream.settings.backend):
            _check_loadable(stream)
    config, arrays = recognizer.config.model_dump_json(), _collect_arrays(recognizer)
    metadata = {"format": FORMAT, "version": str(VERSION), "config": config, "credit": credit}
    content = safetensors.numpy.save(
        arrays, metadata | {"sha256": _compute_checksum(config, arrays)}
    )
    with write_atomically(path) as temporary:
        temporary.write_bytes(content)


def _check_loadable(stream: TrainedStream) -> None:
    restored = stream.settings.load_model(jax.device_put(flatten_arrays(stream.model)))
    if len({structure(restored), structure(stream.model)}) > 1:
        backend = stream.settings.backend
        raise ConfigError(f"{backend} needs a load_model, or a flat dict as its model")


def hash_model(recognizer: Recognizer) -> str:
    return _compute_checksum(recognizer.config.model_dump_json(), _collect_arrays(recognizer))


def flatten_groups(groups: Mapping[str, object]) -> dict[str, np.ndarray]:
    """The leaves of those pytrees, each as GROUP/NAME."""
    return {
        f"{group}/{name}": leaf
        for group, tree in groups.items()
        for name, leaf in flatten_arrays(tree).items()
    }


def unflatten_groups(arrays: Mapping[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    groups: dict[str, dict[str, Any]] = {}
    for key, array in arrays.items():
        group, _, name = key.rpartition("/")
        groups.setdefault(group, {})[name] = array
    return groups


def _collect_arrays(recognizer: Recognizer) -> dict[str, np.ndarray]:
    groups: dict[str, object] = {
        "training": {
            "digests": _stack_digests(recognizer.training_digests),
            "names": _stack_digests(recognizer.training_names),
        },
        "yaw": recognizer.aligner.calibration,
        "decision": recognizer.decision,
    }
    for pose, shape in zip(POSES, recognizer.aligner.shapes, strict=True):
        groups[f"shapes/{pose}"] = shape
    for index, stream in enumerate(recognizer.ensemble.streams):
        groups[f"streams/{index}"] = stream.model
        groups[f"streams/{index}/cohort_templates"] = stream.cohort_templates
        groups[f"streams/{index}/cohort_faces"] = stream.cohort_faces
        groups[f"streams/{index}/crowding"] = {"centroids": stream.centroids}
    return flatten_groups(groups)


def load_model(
    path: str | Path | None = None, config: RecognizerConfig | None = None
) -> Recognizer:
    """The recogniser `default` or `lite`, or the one in a file. A `Path` is always a file.

    With no `path` it is `default`; or, with a `FallbackWarning`, `lite` if the face network cannot
    be had. A file alone never imports code: `config` must also name any class from outside jaxpose.
    """
    if path is None:
        path = choose_default_model()
    shipped = SHIPPED_MODELS.get(path) if isinstance(path, str) else None
    recognizer = replace(_read_model(shipped or Path(path), config), name=str(path))
    if shipped:
        recognizer.config.load_networks()
    return recognizer


def choose_default_model() -> str:
    """`default`; or, with a `FallbackWarning`, `lite` if the face network is unavailable."""
    try:
        load_resnet()
    except InstallationError as error:
        message = f"using the less accurate model lite: {error}"
        warnings.warn(message, FallbackWarning, stacklevel=3)
        return "lite"
    return "default"


def _read_model(path: Path, config: RecognizerConfig | None) -> Recognizer:
    if not path.is_file():
        raise StorageError(f"{path}: no such model file")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise StorageError(f"{path}: not a jaxpose model")
            if int(metadata["version"]) > VERSION:
                raise StorageError(
                    f"{path}: model format {metadata['version']} is later than {VERSION}, "
                    "which this jaxpose reads; upgrade jaxpose"
                )
            arrays = {name: file.get_tensor(name) for name in list(file.keys())}
        if _compute_checksum(metadata["config"], arrays) != metadata["sha256"]:
            raise StorageError(f"{path}: a damaged model: its checksum does not match")
        tables = dict(json.loads(metadata["config"]))
        if unasked := list_plugins(tables) - list_plugins(config.model_dump() if config else {}):
            raise StorageError(
                f"{path}: needs the code {min(unasked)}; "
                "if you trust that, also give the config that it was trained with, as --config"
            )
        return _build_recognizer(tables, arrays, int(metadata["version"]))
    except OSError as error:
        raise StorageError(f"{path}: {describe_error(error)}") from error
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise StorageError(f"{path}: not a jaxpose model, or a damaged one") from error


def _stack_digests(digests: frozenset[bytes]) -> UInt8[np.ndarray, "digests 32"]:
    return np.frombuffer(b"".join(sorted(digests)), np.uint8).reshape(-1, 32)


def _compute_checksum(config: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(config.encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _build_recognizer(tables: Tables, arrays: Mapping[str, np.ndarray], version: int) -> Recognizer:
    gallery_settings = tables.pop("gallery") if version == 1 else {}
    config, groups = RecognizerConfig.model_validate(tables), unflatten_groups(arrays)
    shapes = tuple(build_record(ShapeModel, groups[f"shapes/{pose}"]) for pose in POSES)
    streams = (
        _build_stream(s, groups, f"streams/{i}") for i, s in enumerate(config.streams.values())
    )
    ensemble = Ensemble(tuple(streams))
    return Recognizer(
        config,
        ensemble,
        convert_calibration(ensemble, groups, gallery_settings["shared_camera"])
        if version == 1
        else build_record(DecisionModel, groups["decision"]),
        Aligner(build_record(YawCalibration, groups["yaw"]), shapes),
        frozenset(map(bytes, groups["training"]["digests"])),
        frozenset(map(bytes, groups["training"]["names"])),
    )


def _build_stream(
    settings: Stream[Any, Any], groups: Mapping[str, Mapping[str, np.ndarray]], name: str
) -> TrainedStream:
    templates, faces = groups.get(f"{name}/cohort_templates"), groups.get(f"{name}/cohort_faces")
    return TrainedStream(
        settings,
        settings.load_model(jax.device_put(groups.get(name, {}))),
        settings.load_templates(jax.device_put(templates)) if templates else None,
        build_record(Rows, faces) if faces else None,
        groups.get(f"{name}/crowding", {}).get("centroids"),
    )
