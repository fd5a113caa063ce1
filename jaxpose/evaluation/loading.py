"""Reading an experiment, with what it extends and what the user overrides."""

import tomllib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from jaxpose.errors import ConfigError
from jaxpose.evaluation.experiment import Experiment
from jaxpose.recognition.config import RecognizerConfig, Tables, read_tables, validate_tables

_PACKAGES = ("jaxpose.configs", "jaxpose.configs.experiments")


def load_experiment(
    name_or_file: str | Path,
    settings: Mapping[str, Any] | None = None,
    sweeps: Mapping[str, Sequence[Any]] | None = None,
    recognizer: tuple[str, RecognizerConfig] | None = None,
) -> Experiment:
    """A shipped experiment or recogniser config, or a TOML file of either.

    A named `recognizer` takes the place of the experiment's own systems, tables and sweeps. Then
    `settings` override dotted keys, and `sweeps` replace the experiment's own.
    """
    tables, system = read_tables(name_or_file, _PACKAGES), Path(name_or_file).stem
    tables.setdefault("title", system)
    if recognizer:
        system, config = recognizer
        report = {k: v for k, v in tables.get("report", {}).items() if k in ("by", "at")}
        kept = {key: tables[key] for key in ("seed", "data", "protocol") if key in tables}
        title = f"{system} under the protocol of {Path(name_or_file).stem}"
        tables = config.model_dump(exclude_unset=True) | kept | {"title": title, "report": report}
    elif "extends" in tables and not Path(name_or_file).suffix:
        system = Path(tables["extends"]).stem
    tables.pop("extends", None)
    if isinstance(streams := tables.get("streams"), dict):
        tables.setdefault("systems", {system: list(streams)})
    for key, value in (settings or {}).items():
        _assign_key(tables, key, value)
    if sweeps:
        tables["sweeps"] = {k: {"title": k, "key": k, "values": v} for k, v in sweeps.items()}
    return validate_tables(Experiment, tables, name_or_file)


def override_setting(experiment: Experiment, key: str, value: object) -> Experiment:
    """A copy of `experiment` with the dotted `key` set to `value`."""
    tables = experiment.model_dump(exclude_unset=True)
    _assign_key(tables, key, value)
    return validate_tables(Experiment, tables, f"{key} = {value}")


def parse_value(text: str) -> Any:
    """A TOML value; a bare word is a string."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()


def parse_values(text: str) -> list[Any]:
    """Parse comma-separated values."""
    values = parse_value(f"[{text}]")
    return values if isinstance(values, list) else [parse_value(word) for word in text.split(",")]


def _assign_key(tables: Tables, key: str, value: object) -> None:
    """The name of a stream or a feature may hold `*`, and must match at least one."""
    *path, last = (part.strip() for part in key.split("."))
    targets = [tables]
    for depth, part in enumerate(path):
        if depth == 1 and path[0] in ("streams", "features", "tables", "sweeps"):
            (named,) = targets
            targets = [table for name, table in named.items() if fnmatchcase(name, part)]
            if not targets:
                raise ConfigError(f"{key}: {part!r} is not one of: {', '.join(named)}")
        else:
            targets = [table.setdefault(part, {}) for table in targets]
        if not all(isinstance(table, dict) for table in targets):
            raise ConfigError(f"{key}: {part} is not a table")
    for table in targets:
        table[last] = value
        if last == "network":
            table.pop("sha256", None)
