"""An experiment's config: a recogniser's, with the data, the protocol and what to report."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from jaxpose._io.settings import Settings
from jaxpose.evaluation.report.settings import ReportConfig, SweepConfig, TableConfig
from jaxpose.fusion import FrameRule
from jaxpose.recognition.config import RecognizerConfig

type SetName = Literal["feret", "london", "pointing04", "umist", "vidtimit"]
type Match = dict[str, Any]
"""Photos that have, in each of these columns, this value or one of these values."""
type People = PositiveInt | dict[SetName, PositiveInt]
"""A number of people, or one for each data set."""


class DataConfig(Settings):
    sets: tuple[SetName, ...] = ()
    where: Match = Field(default_factory=dict)
    one_each: str | None = None
    frame_step: PositiveInt = 1


class ProtocolConfig(Settings):
    split: Literal["folds", "draws", "fixed"] = "folds"
    splits: int = Field(default=3, ge=1, le=100)
    training_people: People | None = None
    test_people: People | None = None
    impostor_people: int = Field(default=0, ge=0)
    training: Match = Field(default_factory=dict)
    enrolment: Match = Field(default_factory=dict)
    probes: Match = Field(default_factory=dict)
    probe_enrolled_photos: bool = False
    poses: Literal["estimated", "labelled"] = "estimated"
    namesakes: bool = False
    frame_rules: tuple[FrameRule, ...] = ()
    track_columns: tuple[str, ...] = ("pose",)

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        sizes = self.training_people, self.test_people
        if self.split == "draws" and None in sizes:
            raise ValueError('split = "draws" needs training_people and test_people')
        if self.split != "draws" and (any(sizes) or self.impostor_people):
            raise ValueError('the numbers of people need split = "draws"')
        if self.split == "folds" and self.splits < 2:
            raise ValueError('split = "folds" needs at least 2 splits')
        if self.frame_rules and self.impostor_people:
            raise ValueError("frame_rules rank all the clients, which impostor_people rules out")
        return self


class Experiment(RecognizerConfig):
    title: str
    seed: int = Field(default=0, ge=0, lt=2**31)
    calibrate: bool = True
    data: DataConfig = DataConfig()
    protocol: ProtocolConfig = ProtocolConfig()
    systems: dict[str, tuple[str, ...]] = Field(min_length=1)
    """The streams that each system fuses."""
    report: ReportConfig = ReportConfig()
    tables: dict[str, TableConfig] = Field(default_factory=dict)
    sweeps: dict[str, SweepConfig] = Field(default_factory=dict)

    def make_recognizer_config(self, streams: tuple[str, ...] | None = None) -> RecognizerConfig:
        """The recogniser of those streams alone, with the features that they read."""
        tables = {name: getattr(self, name) for name in RecognizerConfig.model_fields}
        if streams is not None:
            chosen = {name: self.streams[name] for name in streams}
            features = {stream.feature: self.features[stream.feature] for stream in chosen.values()}
            tables |= {"streams": chosen, "features": features}
        return RecognizerConfig(**tables)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        streams = {f"systems.{name}": names for name, names in self.systems.items()}
        systems = {f"tables.{name}.systems": table.systems for name, table in self.tables.items()}
        systems |= {f"sweeps.{name}.systems": sweep.systems for name, sweep in self.sweeps.items()}
        systems["report.compare"] = sum(self.report.compare, ())
        if empty := [key for key, names in streams.items() if not names]:
            raise ValueError(f"{empty[0]} needs at least one stream")
        streams["report.bases"] = self.report.bases or ()
        for uses, known in ((streams, self.streams), (systems, self.systems)):
            for key, names in uses.items():
                if unknown := [name for name in names if name not in known]:
                    raise ValueError(f"{key}: {unknown[0]!r} is not one of: {', '.join(known)}")
        for name, table in self.tables.items():
            if table.by not in ("all", *self.report.by):
                raise ValueError(f"tables.{name}.by must be all, or one of report.by")
        return self
