"""The base of every table in a config, and the choice of a table's class by its name."""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, PydanticUserError, model_validator
from pydantic_core import PydanticCustomError


class Settings(BaseModel):
    """Immutable, and strict about unknown keys and numbers that are not finite."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                context = {"key": key, "allowed": ", ".join(cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown key; allowed: {allowed}", context)
        return table


def is_plugin(name: object) -> bool:
    """Whether `name` has the form `module:attribute`, which names a user's class."""
    return isinstance(name, str) and ":" in name


def make_class_validator(
    key: str, base: type[Settings], *own: type[Settings]
) -> Callable[[Any], Any]:
    """A validator that builds the class which a table's `key` names; by default, the first."""
    classes: Mapping[str, type[Settings]] = {kind.model_fields[key].default: kind for kind in own}

    def build_settings(table: Any) -> Any:
        if isinstance(table, base):
            return table
        if not isinstance(table, dict):
            raise ValueError("must be a table")
        name = str(table.get(key, next(iter(classes))))
        if not (name in classes or is_plugin(name)):
            raise ValueError(f"{key} must be one of: {', '.join(classes)}; or module:attribute")
        return (classes.get(name) or _import_plugin(name, base)).model_validate(table)

    return build_settings


def _import_plugin(name: str, base: type[Settings]) -> type[Settings]:
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, SyntaxError, PydanticUserError) as error:
        raise ValueError(f"cannot import {name}: {str(error).splitlines()[0]}") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ValueError(f"{name} is not a subclass of {base.__name__}")
    if missing := sorted(found.__abstractmethods__):
        raise ValueError(f"{name} must define {', '.join(missing)}")
    return found
