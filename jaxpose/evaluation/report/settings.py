"""The tables of a config that say what to measure and how to lay it out."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from jaxpose._io.settings import Settings
from jaxpose.evaluation.measures.metrics import Metric


class ReportConfig(Settings):
    by: tuple[str, ...] = ("pose", "yaw")
    at: dict[str, str | float] = Field(default_factory=dict)
    """Results by any other column are of the probes that have these values."""
    false_accept_rate: float = Field(default=0.01, gt=0, lt=1)
    resamples: int = Field(default=1000, ge=0, le=10_000)
    compare: tuple[tuple[str, str], ...] = ()
    bases: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()


class Published(Settings):
    """A paper's own figures, as it prints them."""

    source: str
    columns: tuple[str, ...]
    rows: dict[str, tuple[str, ...]]

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        if any(len(row) != len(self.columns) for row in self.rows.values()):
            raise ValueError("each row needs one figure per column")
        return self


class _Layout(Settings):
    title: str
    systems: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    published: Published | None = None


class TableConfig(_Layout):
    metric: Metric = "rank_1"
    by: str = "pose"
    frames: bool = False
    spread: Literal["interval", "deviation"] = "interval"


class SweepConfig(_Layout):
    key: str
    values: tuple[Any, ...] = Field(min_length=1)
    metrics: tuple[Metric, ...] = ("rank_1", "eer")
