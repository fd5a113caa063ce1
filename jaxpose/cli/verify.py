"""`jaxpose verify`"""

from typing import Annotated

from typer import Argument

from jaxpose._io.formatting import format_percent
from jaxpose.cli.common.models import ModelChoice
from jaxpose.cli.common.options import FalseNameRate, Frontend, Json, Model, ModelConfig
from jaxpose.cli.common.runtime import configure_runtime
from jaxpose.cli.output import kinds
from jaxpose.cli.output.plan import Output, check_outputs
from jaxpose.cli.output.writer import ResultWriter
from jaxpose.errors import FaceError, MediaError


def run_verify(
    first: Annotated[str, Argument(metavar="A", help="A photo of one person.")],
    second: Annotated[str, Argument(metavar="B", help="Another.")],
    model: Model = None,
    config: ModelConfig = None,
    frontend: Frontend = None,
    false_name_rate: FalseNameRate = None,
    json: Json = None,
) -> int:
    """Say whether two photos show the same person."""
    with configure_runtime():
        from jaxpose.cli.common.search import warn_of_extrapolation
        from jaxpose.frontend.finding import find_subject
        from jaxpose.frontend.media.photos import read_picture

    choice = ModelChoice(model, config, frontend)
    check_outputs([Output(json, kinds.JSON_RESULT)], [first, second, *choice.inputs])
    recognizer = choice.load()
    report = ResultWriter(recognizer.name, json)
    warn_of_extrapolation(recognizer, 1, false_name_rate)
    faces = []
    for photo in (first, second):
        try:
            faces.append(find_subject(read_picture(photo), recognizer.front_end))
        except (MediaError, FaceError) as error:
            report.add(photo, str(error))
    if len(faces) == 2:
        verdict = recognizer.verify(faces[0], faces[1], false_name_rate)
        same, score, probability = verdict.same, verdict.score, verdict.probability
        report.add(first, other=second, same=same, score=round(score, 3), probability=probability)
        words = "same person" if same else "different people" if verdict.different else "not sure"
        report.show(f"{words} (probability {format_percent(probability)}, score {score:.1f})")
    return report.save_files()
