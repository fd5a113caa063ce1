"""The model that a command's options choose."""

from typing import TYPE_CHECKING, NamedTuple

from jaxpose.errors import ConfigError

if TYPE_CHECKING:
    from jaxpose.recognition import Recognizer


class ModelChoice(NamedTuple):
    name: str | None = None
    """`default`, `lite` or a file."""
    config: str | None = None
    front_end: str | None = None

    @property
    def inputs(self) -> list[str | None]:
        return [self.name, self.config]

    def load(self) -> Recognizer:
        from jaxpose.recognition.config import list_plugins, load_config
        from jaxpose.recognition.storage.model_file import load_model

        trusted = load_config(self.config) if self.config else None
        if trusted and not (self.name and list_plugins(trusted.model_dump())):
            raise ConfigError("--config goes with a --model that needs code from outside jaxpose")
        return load_model(self.name, trusted).with_front_end(self.front_end)
