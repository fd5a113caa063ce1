"""The gallery and the decision rule of `identify` and `recognize`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxpose._io.sqlite import is_database
from jaxpose.cli.common.models import ModelChoice
from jaxpose.cli.output.plan import Output, check_outputs
from jaxpose.cli.output.terminal import print_error, show_progress
from jaxpose.errors import DataError
from jaxpose.gallery.templates import load_gallery
from jaxpose.recognition import Gallery, Recognizer, Sample
from jaxpose.recognition.data.datasets import read_enrolment_set


class SearchOptions(NamedTuple):
    """The gallery, the model and the decision settings of a search."""

    gallery: Path
    model: ModelChoice = ModelChoice()
    closed_set: bool = False
    top: int = 3
    min_face: int | None = None
    false_name_rate: float | None = None

    @property
    def rule(self) -> dict[str, Any]:
        """The keyword arguments of the decision rule."""
        return {key: getattr(self, key) for key in ("closed_set", "top", "false_name_rate")}


def prepare_search(
    search: SearchOptions, inputs: Sequence[str | Path], outputs: Sequence[Output]
) -> tuple[Recognizer, Gallery]:
    """Check the outputs, load the model and enrol the gallery."""
    stored = is_database(search.gallery)
    samples = [] if stored else _read_people(search.gallery)
    photos = [sample.path for sample in samples]
    # A photo's own directory is listed too, since a link may lead to it.
    directories = {search.gallery, *(p.parent for p in photos)} if search.gallery.is_dir() else ()
    check_outputs(outputs, [*inputs, search.gallery, *search.model.inputs, *photos], directories)
    recognizer = search.model.load()
    with show_progress() as progress:
        if stored:
            gallery = load_gallery(recognizer, search.gallery, progress)
        else:
            gallery = recognizer.enroll(recognizer.find_subjects(samples, progress))
    if not search.closed_set:
        warn_of_extrapolation(recognizer, len(gallery.names), search.false_name_rate)
    for sample, cause, _ in gallery.rejected:
        print_error(f"{sample.path}: not enrolled: {cause}")
    return recognizer, gallery


def warn_of_extrapolation(recognizer: Recognizer, person_count: int, rate: float | None) -> None:
    """Print a warning if `rate` is lower than the model's training could measure."""
    supported = recognizer.decision.min_supported_rate * person_count
    if rate is not None and rate < min(supported, recognizer.config.decision.false_name_rate):
        print_error(
            f"--false-name-rate {rate:g} is an extrapolation: for a gallery of {person_count}, "
            f"this model's training measured no rate below {min(supported, 1):.1g}"
        )


def _read_people(source: Path) -> list[Sample]:
    try:
        return read_enrolment_set(source)
    except DataError as error:
        if source.is_file() and source.suffix.lower() not in (".csv", ".tsv", ".txt"):
            raise DataError(f"{error}; nor is it a gallery file, unless a damaged one") from error
        raise
