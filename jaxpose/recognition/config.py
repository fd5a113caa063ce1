"""A recogniser's config: its schema, and reading one from TOML."""

import sys
import tomllib
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import Field, PositiveFloat, ValidationError, model_validator

from jaxpose._io.files import describe_error
from jaxpose._io.settings import Settings, is_plugin
from jaxpose.errors import ConfigError
from jaxpose.frontend import FrontEndName
from jaxpose.frontend.alignment.augmentation import Augmentation
from jaxpose.frontend.finding import DEFAULT_FRONT_END, FRONT_ENDS, FrontEnd
from jaxpose.frontend.synthetic.conditions import Condition
from jaxpose.fusion import FrameRule
from jaxpose.recognition.data.rows import CONDITIONS
from jaxpose.recognition.features import AnyFeature, DctFeature, EmbeddingFeature
from jaxpose.recognition.features.embeddings import DLIB
from jaxpose.recognition.streams import AnyStream

type Tables = dict[str, Any]

_MAX_DEPTH = 10


class FrontendConfig(Settings):
    name: FrontEndName = Field(default=DEFAULT_FRONT_END.name, validate_default=True)
    shape_modes: int = Field(default=20, ge=0, le=200)


class AugmentationConfig(Settings):
    copies: int = Field(default=0, ge=0, le=20)
    changes: tuple[Augmentation, ...] = get_args(Augmentation.__value__)
    conditions: tuple[Condition, ...] = CONDITIONS


class FusionConfig(Settings):
    frames: FrameRule = "product"
    pose_weights: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (1.0, 1.0, 1.0)


class DecisionConfig(Settings):
    false_name_rate: float = Field(default=0.01, gt=0, lt=1)


class RecognizerConfig(Settings):
    frontend: FrontendConfig = FrontendConfig()
    features: dict[str, AnyFeature]
    streams: dict[str, AnyStream] = Field(min_length=1)
    augmentation: AugmentationConfig = AugmentationConfig()
    fusion: FusionConfig = FusionConfig()
    decision: DecisionConfig = DecisionConfig()

    @property
    def front_end(self) -> FrontEnd:
        return FRONT_ENDS[self.frontend.name]

    def with_front_end(self, name: str | None) -> Self:
        """A copy that uses the front end `name`, or this config if `name` is `None`."""
        if name is None:
            return self
        chosen = validate_tables(
            FrontendConfig, self.frontend.model_dump() | {"name": name}, "frontend"
        )
        return self.model_copy(update={"frontend": chosen})

    def load_networks(self) -> None:
        """Raise now, before any slow work, if a deep feature lacks its network."""
        for feature in self.features.values():
            if isinstance(feature, EmbeddingFeature):
                feature.load()

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        for name, stream in self.streams.items():
            if stream.feature not in self.features:
                defined = ", ".join(self.features)
                raise ValueError(f"streams.{name}.feature must be one of: {defined}")
            whole_faces = stream.backend != "gmm" and not is_plugin(stream.backend)
            if whole_faces and isinstance(self.features[stream.feature], DctFeature):
                raise ValueError(f'streams.{name}: a dctmod2 feature needs backend = "gmm"')
        return self


def load_config(name_or_file: str | Path) -> RecognizerConfig:
    """One of the configs that come with jaxpose, or a TOML file."""
    tables = read_tables(name_or_file, ["jaxpose.configs"])
    tables.pop("extends", None)
    return validate_tables(RecognizerConfig, tables, name_or_file)


def read_tables(
    name_or_file: str | Path, packages: Sequence[str], depth: int = _MAX_DEPTH
) -> Tables:
    """The tables of a file or of a config in `packages`, merged over those that it `extends`."""
    tables, directory = _read_toml(name_or_file, packages), Path(name_or_file).parent
    for name in list_plugins(tables):
        beside = (directory / f"{name.split(':')[0]}.py").absolute()
        if beside.is_file() and str(beside.parent) not in sys.path:
            sys.path.append(str(beside.parent))
    for feature in _list_subtables(tables, "features"):
        network = feature.get("network")
        if isinstance(network, str) and network not in (DLIB, ""):
            feature["network"] = str((directory / network).absolute())
    base = tables.get("extends")
    if base is None:
        return tables
    if not isinstance(base, str) or depth == 0:
        raise ConfigError(f"{name_or_file}: extends must name one config, and form no cycle")
    source = directory / base if base.endswith(".toml") else base
    return _merge_tables(read_tables(source, packages, depth - 1), tables)


def list_plugins(tables: Tables) -> set[str]:
    """Each `module:attribute` that those tables would import."""
    kinds = [table.get("kind") for table in _list_subtables(tables, "features")]
    backends = [table.get("backend") for table in _list_subtables(tables, "streams")]
    return {str(name) for name in (*kinds, *backends) if is_plugin(str(name))}


def _list_subtables(tables: Tables, key: str) -> Iterator[Tables]:
    named = tables.get(key)
    return (t for t in (named.values() if isinstance(named, dict) else ()) if isinstance(t, dict))


def _merge_tables(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merge_tables(base.get(key), value) for key, value in changes.items()}


def _read_toml(name_or_file: str | Path, packages: Sequence[str]) -> Tables:
    shipped = {
        entry.name.removesuffix(".toml"): entry
        for package in packages
        for entry in files(package).iterdir()
        if entry.name.endswith(".toml")
    }
    source = shipped.get(str(name_or_file), Path(name_or_file))
    try:
        return tomllib.loads(source.read_text("utf-8-sig"))
    except FileNotFoundError as error:
        names = ", ".join(sorted(shipped))
        raise ConfigError(f"{name_or_file}: no such file, and not one of: {names}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{name_or_file}: not UTF-8 text; save it as UTF-8") from error
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise ConfigError(f"{name_or_file}: {describe_error(error)}") from error


def validate_tables[Schema: Settings](
    schema: type[Schema], tables: Tables, source: str | Path
) -> Schema:
    try:
        return schema.model_validate(tables)
    except ValidationError as error:
        raise ConfigError(f"{source}: {_describe_first_error(error)}") from error


def _describe_first_error(error: ValidationError) -> str:
    problem = error.errors()[0]
    path = list(problem["loc"])
    if problem["type"] == "unknown_key":
        path.append(problem["ctx"]["key"])
    message = problem["msg"].removeprefix("Value error, ")
    return f"{'.'.join(map(str, path))}: {message}" if path else message
