"""The interface of a back end, and the settings that all back ends share."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, Self, cast

import numpy as np
from jaxtyping import Array, Float, Int
from pydantic import Field

from jaxpose._io.settings import Settings
from jaxpose._numerics.arrays import concatenate_trees
from jaxpose.recognition.data.rows import Rows
from jaxpose.recognition.storage.keys import Stored
from jaxpose.recognition.training.trainer import Trainer

type Bases = dict[str, Float[np.ndarray, "count dims"]]
"""Named rows of vectors, which their feature can draw."""


class Stream[Model, Templates](Settings):
    """Models and templates are pytrees. `owners` numbers each row's person from 0.

    A back end whose model and templates are dicts of arrays, the latter with a row per person,
    needs only `train`, `enroll` and `score`.
    """

    gives_ratios: ClassVar[bool] = False
    """Whether a score is a whole face's log-likelihood ratio, and so adds to others like it."""

    backend: str
    feature: str
    weight: float = Field(default=1.0, gt=0)
    normalisation: Literal["none", "z", "t", "s"] = "none"
    cohort: int = Field(default=64, ge=2)

    @abstractmethod
    def train(
        self, key: Array, rows: Rows, owners: Int[np.ndarray, " rows"], trainer: Trainer
    ) -> Model: ...

    def embed(self, model: Model, rows: Rows) -> Rows:
        """The rows that `enroll` and `score` receive. A video search caches them for each face."""
        return rows

    @abstractmethod
    def enroll(self, model: Model, rows: Rows, owners: Int[np.ndarray, " rows"]) -> Templates: ...

    @abstractmethod
    def score(self, model: Model, templates: Templates, rows: Rows) -> Float[Array, "rows people"]:
        """Score each row against each person. This method is called under `jit`."""

    def join(self, groups: Sequence[Templates]) -> Templates:
        """The templates of several groups of people, as if they had been enrolled at once."""
        return concatenate_trees(groups)

    def get_scoring_settings(self) -> Self:
        """Equal for streams whose `score` is the same function, which then compiles once."""
        return self

    def bases(self, model: Model, count: int) -> Bases:
        """Vectors for a report: the mean and `count` principal directions, or a mixture's means."""
        return {}

    def load_model(self, leaves: Stored) -> Model:
        return cast(Model, dict(leaves))

    def load_templates(self, leaves: Stored) -> Templates:
        return cast(Templates, dict(leaves))
