"""The keys under which records are stored in a model file.

Each record type lists its keys in the order of its fields, so renaming a field changes no file.
A type from outside jaxpose is stored under its pytree paths.
"""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jax.tree_util import keystr

from jaxpose import gmm, latent
from jaxpose.frontend.alignment.shapes import ShapeModel
from jaxpose.frontend.landmarks.yaw import YawCalibration
from jaxpose.latent.light_fields import LightFields
from jaxpose.normalisation import ImpostorDistribution

type Stored = Mapping[str, Any]
"""A record's arrays, each under its key. Dots separate the keys of nested records."""

_KEYS: dict[type, tuple[str, ...]] = {
    gmm.Frame: ("centre", "scale"),
    gmm.GaussianMixture: ("weights", "scaled_means", "scaled_variances", "frame"),
    gmm.Transform: ("shift", "slope", "log_variance_ratio", "log_weight_ratio", "frame"),
    gmm.Views: ("angles", "transforms"),
    latent.Evidence: ("information", "kind", "counts"),
    latent.LatentModel: ("mean", "identity_basis", "within_basis", "noise"),
    latent.Templates: ("sets", "owners"),
    ImpostorDistribution: ("mean", "deviation"),
    LightFields: ("mean", "basis", "solver"),
    ShapeModel: ("reference", "basis", "visible"),
    YawCalibration: ("readings",),
}


def register_keys[Record](*keys: str) -> Callable[[type[Record]], type[Record]]:
    """A class decorator that gives the stored key of each field."""

    def register_type(record_type: type[Record]) -> type[Record]:
        _KEYS[record_type] = keys
        return record_type

    return register_type


def flatten_arrays(tree: object, prefix: str = "") -> dict[str, np.ndarray]:
    """The arrays in `tree`, on the host, by stored key."""
    arrays = {}
    for path, node in jax.tree.leaves_with_path(tree, is_leaf=lambda node: type(node) in _KEYS):
        key = ".".join(filter(None, (prefix, keystr(path, simple=True, separator="."))))
        if type(node) not in _KEYS:
            arrays[key] = np.ascontiguousarray(node)
            continue
        for field_key, (name, _) in _list_fields(type(node)).items():
            arrays |= flatten_arrays(getattr(node, name), f"{key}.{field_key}".lstrip("."))
    return arrays


def build_record[Record](
    record_type: type[Record], arrays: Stored, prefix: str = "", **static_fields: object
) -> Record:
    """The inverse of `flatten_arrays`. Raises `KeyError` if an array is missing."""
    fields = {
        name: build_record(hint, arrays, f"{prefix}{key}.")
        if hint in _KEYS
        else arrays[prefix + key]
        for key, (name, hint) in _list_fields(record_type).items()
    }
    return record_type(**fields, **static_fields)


def _list_fields(record_type: type) -> dict[str, tuple[str, type]]:
    """Each key's field name and type."""
    return dict(zip(_KEYS[record_type], record_type.__annotations__.items(), strict=False))
