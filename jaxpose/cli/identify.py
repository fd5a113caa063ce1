"""`jaxpose identify`"""

from jaxpose._io.formatting import format_count
from jaxpose.cli.common.models import ModelChoice
from jaxpose.cli.common.options import (
    ClosedSet,
    Csv,
    Device,
    FalseNameRate,
    Frontend,
    Gallery,
    Images,
    Json,
    MinFace,
    Model,
    ModelConfig,
    Top,
)
from jaxpose.cli.common.runtime import configure_runtime
from jaxpose.cli.output import kinds
from jaxpose.cli.output.faces import (
    ANSWER_COLUMNS,
    ANSWER_HEADINGS,
    format_answer_cells,
    format_face_cells,
    make_answer_fields,
    make_answer_row,
    make_face_fields,
)
from jaxpose.cli.output.plan import Output
from jaxpose.cli.output.terminal import show_progress
from jaxpose.cli.output.writer import ResultWriter
from jaxpose.errors import MediaError


def run_identify(
    images: Images,
    gallery: Gallery,
    model: Model = None,
    config: ModelConfig = None,
    frontend: Frontend = None,
    closed_set: ClosedSet = False,
    top: Top = 3,
    min_face: MinFace = None,
    false_name_rate: FalseNameRate = None,
    json: Json = None,
    csv: Csv = None,
    device: Device = None,
) -> int:
    """Name the faces in photos."""
    with configure_runtime(device):
        from jaxpose.cli.common.search import SearchOptions, prepare_search
        from jaxpose.cli.common.sources import check_not_directory, expand_directories
        from jaxpose.recognition import FaceResult

    choice = ModelChoice(model, config, frontend)
    search = SearchOptions(gallery, choice, closed_set, top, min_face, false_name_rate)
    images = expand_directories(images)
    outputs = Output(json, kinds.JSON_RESULT), Output(csv, kinds.CSV_RESULT)
    recognizer, people = prepare_search(search, images, outputs)
    columns = "x", "y", "width", "height", "yaw", "pose", *ANSWER_COLUMNS
    report = ResultWriter(recognizer.name, json, csv, columns)
    outcomes: list[list[FaceResult] | MediaError] = []
    with show_progress() as progress:
        for image in images:
            progress("Identifying", len(outcomes), len(images))
            try:
                check_not_directory(image, "photos")
                outcomes.append(
                    recognizer.identify(image, people, min_face=min_face, **search.rule)
                )
            except MediaError as error:
                outcomes.append(error)
    for image, faces in zip(images, outcomes, strict=True):
        if isinstance(faces, MediaError):
            report.add(image, str(faces), faces=[])
            report.add_rows([])
            continue
        fields = [make_face_fields(f.box, f.yaw, f.pose) | make_answer_fields(f) for f in faces]
        report.add(image, faces=fields)
        report.add_rows([[*f.box, round(f.yaw, 1), f.pose, *make_answer_row(f)] for f in faces])
        rows = [[*format_face_cells(f.box, f.yaw, f.pose), *format_answer_cells(f)] for f in faces]
        headings = ("box", "yaw", "pose", *ANSWER_HEADINGS)
        report.show(f"{image}: {format_count(len(faces), 'face')}", headings, rows)
    return report.save_files() or int(bool(people.rejected))
