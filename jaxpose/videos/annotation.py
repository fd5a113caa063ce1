"""A copy of a video with each track's box and final answer drawn in."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from jaxpose.errors import DataError, StorageError
from jaxpose.frontend.drawing import NAMED, UNKNOWN, draw_box
from jaxpose.frontend.media.encoding import write_video
from jaxpose.frontend.media.video import Frame, Video
from jaxpose.progress import Progress, ignore_progress
from jaxpose.videos.results import Track, VideoResult

ANNOTATION_COMMENT = "Annotated by jaxpose"
"""The metadata that tells an annotated copy from an original."""


def annotate_video(
    result: VideoResult, out: str | Path, progress: Progress = ignore_progress
) -> None:
    """Decode the video again, and write it to `out`. `result` needs `keep_boxes=True`."""
    video, excerpt = result.source, result.excerpt
    if not all(track.boxes for track in result.tracks):
        raise DataError("annotating needs the boxes: call recognize_video with keep_boxes=True")
    if Path(out).exists() and Path(out).samefile(video):
        raise StorageError(f"{out} is the video itself; choose another output name")
    present: dict[int, list[Track]] = defaultdict(list)
    for track in result.tracks:
        for index in track.boxes:
            present[index].append(track)

    def draw_frames() -> Iterator[Frame]:
        for index, frame in enumerate(islice(Video(video, excerpt), result.frames)):
            pixels = frame.pixels.copy()
            for track in present[index]:
                label = track.identity or "unknown"
                draw_box(pixels, track.boxes[index], label, NAMED if track.identity else UNKNOWN)
            yield frame._replace(pixels=pixels, time=max(frame.time - excerpt.start, 0))
            progress("Annotating", index + 1, result.frames)

    write_video(out, draw_frames(), ANNOTATION_COMMENT)
