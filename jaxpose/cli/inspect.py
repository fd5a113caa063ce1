"""`jaxpose inspect`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from jaxpose._io.formatting import format_count
from jaxpose.cli.common.models import ModelChoice
from jaxpose.cli.common.options import Frontend, Images, Json, MinFace, Model, ModelConfig
from jaxpose.cli.common.runtime import configure_runtime
from jaxpose.cli.output import kinds
from jaxpose.cli.output.faces import format_face_cells, make_face_fields
from jaxpose.cli.output.plan import Output, check_outputs
from jaxpose.cli.output.writer import ResultWriter
from jaxpose.errors import (
    MediaError,
)
from jaxpose.poses import POSES


def run_inspect(
    images: Images,
    model: Model = None,
    config: ModelConfig = None,
    frontend: Frontend = None,
    min_face: MinFace = None,
    json: Json = None,
    out: Annotated[
        Path | None,
        Option("--picture", metavar="OUT.png", help="Draw each face's box, mesh, yaw and warp."),
    ] = None,
) -> int:
    """Show what the front end sees in photos."""
    with configure_runtime():
        import numpy as np

        from jaxpose.cli.common.sources import check_not_directory, expand_directories
        from jaxpose.frontend.alignment.aligner import WarpStyle
        from jaxpose.frontend.drawing import draw_inspection_sheet
        from jaxpose.frontend.finding import find_faces
        from jaxpose.frontend.media.photos import read_picture, write_photo

    choice = ModelChoice(model, config, frontend)
    images = expand_directories(images)
    outputs = Output(json, kinds.JSON_RESULT), Output(out, kinds.INSPECTION_PICTURE)
    check_outputs(outputs, [*images, *choice.inputs])
    recognizer = choice.load()
    report = ResultWriter(recognizer.name, json)
    aligner, styles = recognizer.aligner, (f.style for f in recognizer.config.features.values())
    style = next((style for style in styles if isinstance(style, WarpStyle)), WarpStyle())
    sheets = []
    for image in images:
        try:
            check_not_directory(image, "photos")
            picture = read_picture(image, min_face)
            faces = find_faces(picture, min_face, front_end=recognizer.front_end)
        except MediaError as error:
            report.add(image, str(error), faces=[])
            continue
        facts = [
            (face.box, aligner.estimate_yaw(face), POSES[aligner.estimate_pose(face)])
            for face in faces
        ]
        report.add(image, faces=[make_face_fields(*fact) for fact in facts])
        rows = [format_face_cells(*fact) for fact in facts]
        report.show(f"{image}: {format_count(len(faces), 'face')}", ("box", "yaw", "pose"), rows)
        if out:
            warps = [aligner.warp_views(aligner.make_views([face]), style)[0][0] for face in faces]
            labels = [f"yaw {yaw}, {pose}" for _, yaw, pose in rows]
            sheets.append(draw_inspection_sheet(picture, faces, labels, warps))
    status = report.save_files()
    if out and sheets:
        write_photo(out, np.vstack(sheets), kinds.INSPECTION_SOFTWARE)
    return status
