"""`jaxpose enroll`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from jaxpose._io.formatting import format_count
from jaxpose._io.names import normalise_name
from jaxpose.cli.common.models import ModelChoice
from jaxpose.cli.common.options import PEOPLE, Frontend, Model, ModelConfig
from jaxpose.cli.common.runtime import configure_runtime
from jaxpose.cli.output import kinds
from jaxpose.cli.output.plan import Output, check_outputs
from jaxpose.cli.output.terminal import print_error, print_message, show_progress
from jaxpose.errors import DataError

if TYPE_CHECKING:
    from jaxpose.gallery.enrolment import Outcome
    from jaxpose.recognition import Sample


def run_enroll(
    photos: Annotated[
        list[Path],
        Argument(
            metavar="PHOTOS...",
            help=f"{PEOPLE} Or single photos or videos, or a file from 'recognize --tracks'.",
        ),
    ],
    gallery: Annotated[Path, Option(metavar="FILE", help="The gallery file to make or add to.")],
    name: Annotated[
        str | None,
        Option(help="Who all of them show. Default: their directories' or files' names."),
    ] = None,
    track: Annotated[
        list[int] | None, Option(min=1, max=2**62, metavar="N", help="A track of a tracks file.")
    ] = None,
    group: Annotated[
        list[int] | None, Option(min=1, max=2**62, metavar="N", help="A group of a tracks file.")
    ] = None,
    model: Model = None,
    config: ModelConfig = None,
    frontend: Frontend = None,
) -> int:
    """Add people to a gallery file, which outlives their photos."""
    if (track or group) and (len(photos) > 1 or name is None):
        raise BadParameter("--track and --group take one tracks file, and --name")
    with configure_runtime():
        from jaxpose.gallery import database
        from jaxpose.gallery.enrolment import enroll
        from jaxpose.videos import TrackFile, enroll_tracks

    choice = ModelChoice(model, config, frontend)
    outputs = [Output(gallery, kinds.make_database_kind(database.FORMAT))]
    if name is not None:
        normalise_name(name)
    if name is not None and (track or group):
        check_outputs(outputs, [*photos, *choice.inputs])
        recognizer, file, has_failed = choice.load(), TrackFile(photos[0]), False
        result = enroll_tracks(
            recognizer, file, name, gallery, tracks=track or (), groups=group or ()
        )
        for outcome in result.outcomes:
            _print_outcome(outcome)
    else:
        samples, has_failed = _list_samples(photos, name)
        if not samples:
            return 1
        check_outputs(outputs, [*photos, *choice.inputs, *(sample.path for sample in samples)])
        (recognizer := choice.load()).config.load_networks()
        with show_progress() as progress:
            result = enroll(recognizer, samples, gallery, confirm=_print_outcome, progress=progress)
    for sample, other in result.look_alikes:
        print_message(
            f"Check {sample.path}: enrolled as {sample.identity}, but strongly matches {other}"
        )
    face_count = sum(len(outcome.faces) for outcome in result.outcomes)
    print_message(f"Added {format_count(face_count, 'face')} to {gallery}")
    return int(has_failed or any(outcome.cause for outcome in result.outcomes))


def _list_samples(sources: list[Path], name: str | None) -> tuple[list[Sample], bool]:
    """The samples of all readable sources, and whether any source failed."""
    from jaxpose.gallery.enrolment import read_samples
    from jaxpose.videos.schema import FORMAT

    samples: list[Sample] = []
    has_failed = False
    for source in sources:
        try:
            if FORMAT.matches_file(source):
                raise DataError(f"{source} holds tracks: say which, with --track or --group")
            samples += read_samples(source, name)
        except DataError as error:
            print_error(str(error))
            has_failed = True
    return samples, has_failed


def _print_outcome(outcome: Outcome) -> None:
    sample = outcome.sample
    if outcome.cause:
        print_error(f"{sample.path}: not enrolled: {outcome.cause}")
    else:
        print_message(
            f"{sample.path}: {'' if outcome.faces else 'already '}enrolled as {sample.identity}"
        )
