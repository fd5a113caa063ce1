"""`jaxpose recognize`"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from jaxpose.cli.common.interrupts import INTERRUPTED_STATUS, defer_interrupt
from jaxpose.cli.common.models import ModelChoice
from jaxpose.cli.common.options import (
    ClosedSet,
    Device,
    FalseNameRate,
    Frontend,
    Gallery,
    Json,
    MinFace,
    Model,
    ModelConfig,
    Top,
)
from jaxpose.cli.common.runtime import configure_runtime
from jaxpose.cli.output import kinds
from jaxpose.cli.output.plan import Output
from jaxpose.cli.output.terminal import print_error, show_progress
from jaxpose.errors import DataError, MediaError


def _parse_time(text: str) -> float:
    if not re.fullmatch(r"(\d+:){0,2}\d+(\.\d+)?", text, re.ASCII):
        raise BadParameter(f"give seconds, or a time such as 1:02:03.5; got {text!r}")
    return sum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))


def run_recognize(
    sources: Annotated[
        list[str],
        Argument(
            metavar="MEDIA...",
            help="Videos, photos, or directories of them; or one file from --tracks.",
        ),
    ],
    gallery: Gallery,
    frames: Annotated[
        bool, Option("--frames", help="Read each directory as the frames of one video.")
    ] = False,
    start: Annotated[
        float | None,
        Option(parser=_parse_time, metavar="TIME", help="Search from 90, or from 1:30."),
    ] = None,
    end: Annotated[
        float | None, Option(parser=_parse_time, metavar="TIME", help="Search up to that time.")
    ] = None,
    fps: Annotated[
        float | None, Option(metavar="N", help="Process N frames per second; 5 suits long videos.")
    ] = None,
    tracks: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Keep the faces there: to resume a run, to score them again, and to enrol them.",
        ),
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="OUT.html", help="Write a page to check the answer on.")
    ] = None,
    json: Json = None,
    csv: Annotated[
        str | None, Option(metavar="FILE", help="Write a row per person; - is standard output.")
    ] = None,
    tracks_csv: Annotated[str | None, Option(metavar="FILE", help="Write a row per track.")] = None,
    thumbnails: Annotated[
        Path | None, Option(metavar="DIR", help="Write the best picture of each person seen.")
    ] = None,
    annotate: Annotated[
        Path | None, Option(metavar="OUT.mp4", help="Write the video with boxes and names.")
    ] = None,
    model: Model = None,
    config: ModelConfig = None,
    frontend: Frontend = None,
    closed_set: ClosedSet = False,
    top: Top = 3,
    min_face: MinFace = None,
    false_name_rate: FalseNameRate = None,
    every_frame: Annotated[
        bool,
        Option("--every-frame", help="Search every frame in full: slower, for brief appearances."),
    ] = False,
    device: Device = None,
) -> int:
    """Say who appears when in videos."""
    if annotate and (len(sources) > 1 or annotate.suffix.lower() != ".mp4"):
        raise BadParameter("--annotate takes one video, and a name that ends in .mp4")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise BadParameter("--report takes a name that ends in .html")
    with configure_runtime(device):
        from jaxpose import videos
        from jaxpose.cli.common.search import SearchOptions, prepare_search
        from jaxpose.cli.common.sources import check_not_directory, list_videos
        from jaxpose.cli.output.videos import Outputs, write_results
        from jaxpose.frontend.media.directories import list_frames
        from jaxpose.videos.schema import FORMAT

    (excerpt := videos.Excerpt(start or 0.0, end, fps)).check()
    saved = next((path for path in map(Path, sources) if FORMAT.matches_file(path)), None)
    has_extraction_options = any(excerpt) or every_frame or min_face
    if saved and (len(sources) > 1 or has_extraction_options or tracks or annotate):
        raise DataError(
            f"{saved} holds tracks, which are scored as they are: give it alone, and without "
            "--start, --end, --fps, --min-face, --every-frame, --tracks or --annotate"
        )
    media = [] if saved else sources if frames else list_videos(sources, thumbnails)
    if annotate and len(media) > 1:
        raise DataError(f"--annotate takes one video; got {len(media)}")
    frame_files = [
        file for video in media if Path(video).is_dir() for file in list_frames(Path(video))
    ]
    outputs = Outputs(json, csv, tracks_csv, report, thumbnails, annotate)
    planned = [*outputs.list_planned(), Output(tracks, kinds.make_database_kind(FORMAT))]
    choice = ModelChoice(model, config, frontend)
    search = SearchOptions(gallery, choice, closed_set, top, min_face, false_name_rate)
    recognizer, people = prepare_search(search, [*sources, *media, *frame_files], planned)
    options: dict[str, Any] = search.rule | {
        "excerpt": excerpt,
        "min_face": min_face,
        "every_frame": every_frame,
    }
    options["keep_boxes"] = annotate is not None

    def search_media() -> Iterator[videos.VideoResult]:
        if saved:
            with show_progress() as progress:
                scored = videos.score_tracks(
                    recognizer, file, people, progress=progress, **search.rule
                )
            yield from scored
        for video in media:
            try:
                if not frames:
                    check_not_directory(
                        video, "videos or photos; for numbered frames, pass --frames"
                    )
                with show_progress() as progress:
                    result = videos.recognize_video(
                        recognizer,
                        video,
                        people,
                        tracks=file,
                        progress=progress,
                        stop=stop,
                        **options,
                    )
            except MediaError as error:
                result = videos.VideoResult(video, people.names, str(error))
            yield result

    with videos.TrackFile(saved or tracks, create=not saved) as file, defer_interrupt() as stop:
        results, status = write_results(
            search_media(), outputs, recognizer.name, file, people, stop
        )
    if stop.is_set():
        if tracks:
            print_error(f"the same command resumes from here, since {tracks} keeps the tracks")
        return INTERRUPTED_STATUS
    if annotate and results[0].frames:
        with show_progress() as progress:
            videos.annotate_video(results[0], annotate, progress)
    return status or int(bool(people.rejected))
