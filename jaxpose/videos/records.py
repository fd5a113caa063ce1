"""The options and the progress of an extraction, which a tracks file stores."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxpose.frontend.finding import MIN_KEPT_SIZE_RATIO, SIZE_TOLERANCE
from jaxpose.frontend.landmarks.faces import Box
from jaxpose.frontend.media.video import Excerpt


class ExtractionOptions(NamedTuple):
    """Which frames are searched for faces, and how. The fields are stored by position."""

    excerpt: Excerpt
    front_end: str
    min_face: float | None = None
    every_frame: bool = False


class Checkpoint(NamedTuple):
    """How far an extraction has come. The fields are stored by position."""

    frame_count: int = 0
    last_frame_time: float = 0.0
    end: float = 0.0
    last_boxes: Sequence[tuple[int, Box]] = ()
    """The trajectory and the box of each face in the last frame."""
    default_min_face: float = 0.0
    damage: str | None = None
    is_finished: bool = False
    read_error: str | None = None
    """A transient error that stopped the latest attempt."""


class ExtractionRun(NamedTuple):
    """One video, extracted with one set of options."""

    id: int
    source: str
    options: ExtractionOptions
    checkpoint: Checkpoint

    @property
    def min_identifiable_size(self) -> float:
        """A track whose faces are all smaller is only counted."""
        return SIZE_TOLERANCE * (
            self.options.min_face or MIN_KEPT_SIZE_RATIO * self.checkpoint.default_min_face
        )
