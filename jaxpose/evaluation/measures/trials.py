"""Scores of probes against templates, from any system."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from jaxpose._io.spreadsheets import parse_number

FAILED = -np.inf
"""The score of a trial that lacks a face: rejected at every threshold, and last in rank."""
AS_STRANGER = "as_stranger"
"""The outcome that is a probe's best score in a gallery that was made without its own person."""


class Side(NamedTuple):
    """The probes, or the templates."""

    names: Shaped[np.ndarray, " count"]
    people: Int[np.ndarray, " count"]


@dataclass(frozen=True)
class Trials:
    people: Shaped[np.ndarray, " people"]
    """Their names, sorted."""
    probes: Side
    templates: Side
    probe: Int[np.ndarray, " trials"]
    template: Int[np.ndarray, " trials"]
    scores: Float[np.ndarray, " trials"]
    labels: Mapping[str, Shaped[np.ndarray, " probes"]] = field(default_factory=dict)
    """Text about each probe, such as its `pose`, and the `split` that it belongs to."""
    outcomes: Mapping[str, Float[np.ndarray, " probes"]] = field(default_factory=dict)
    """The recogniser's own decision for each probe, or NaN where it does not apply."""
    are_pairs: bool = False
    """Whether each trial stands alone, so that no probe searches a gallery or has a rank."""

    @cached_property
    def genuine(self) -> Bool[np.ndarray, " trials"]:
        return self.probes.people[self.probe] == self.templates.people[self.template]

    def select_probes(self, probes: Bool[np.ndarray, " probes"]) -> Trials:
        """The trials of the selected `probes`. No index is renumbered."""
        kept = probes[self.probe]
        return replace(
            self, probe=self.probe[kept], template=self.template[kept], scores=self.scores[kept]
        )


def normalise_label(value: object) -> str:
    """One spelling for a cell or a config's value, so that `+15`, `15.0` and 15 are the same."""
    text = str(value).strip()
    return (
        f"{parse_number(text) + 0.0:.15g}" if math.isfinite(parse_number(text)) else text.casefold()
    )
