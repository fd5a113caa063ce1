"""The interface that splits and scoring need, for both photos and vectors."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from jaxtyping import Bool, Int

from jaxpose.evaluation.data.selection import Columns
from jaxpose.recognition.config import AugmentationConfig, FrontendConfig
from jaxpose.recognition.data.datasets import Sample
from jaxpose.recognition.data.rows import Observations
from jaxpose.recognition.features import Feature

type Indices = Int[np.ndarray, " chosen"]


class Observer(Protocol):
    def __call__(
        self,
        features: Mapping[str, Feature],
        chosen: Indices,
        labelled: bool,
        augmentation: AugmentationConfig | None = None,
        seed: int = 0,
    ) -> Observations:
        """The `features` of the `chosen` usable samples, as `observe_subjects` returns them."""


@dataclass(frozen=True)
class Corpus(ABC):
    samples: Sequence[Sample]
    columns: Columns
    """The samples' labels and each one's `name`, with estimates where poses and yaws have none."""
    digests: Sequence[bytes | None]
    """The hash of each sample's content, or `None` if it has no face."""
    failures: Mapping[str, str]
    """The error message of each sample that has no face."""
    unreadable: int
    """The number of failures that are unreadable files."""
    notes: Sequence[str]

    @property
    def usable(self) -> Bool[np.ndarray, " samples"]:
        return np.array([digest is not None for digest in self.digests])

    @abstractmethod
    def make_observer(self, training: Indices, config: FrontendConfig) -> Observer:
        """Return an observer whose aligner is fitted on the `training` samples only."""
