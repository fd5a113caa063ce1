"""`jaxpose demo`"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jaxpose._io.files import write_atomically
from jaxpose._io.formatting import format_time
from jaxpose.cli.common.options import Seed
from jaxpose.cli.common.runtime import configure_runtime
from jaxpose.cli.output.faces import ANSWER_HEADINGS, format_answer_cells
from jaxpose.cli.output.terminal import print_message, print_table, show_progress
from jaxpose.errors import StorageError

if TYPE_CHECKING:
    from jaxpose.frontend.media.video import Frame
    from jaxpose.frontend.synthetic.scenes import Appearance
    from jaxpose.videos import Track


_ENROLLED = ("synthetic-a", "synthetic-b", "synthetic-c", "synthetic-d")
_NOT_ENROLLED = "not enrolled"
_NOTICE = (
    "The people here are synthetic: a statistical face model drew them, and they do not exist."
)


def run_demo(
    out: Annotated[Path, Option(help="The directory to write to.")] = Path("jaxpose-demo"),
    seed: Seed = 0,
) -> int:
    """Recognise synthetic people in a video. Needs no data."""
    with configure_runtime():
        from jaxpose.cli.common.search import SearchOptions, prepare_search
        from jaxpose.frontend.media.encoding import write_video
        from jaxpose.frontend.media.photos import write_photo
        from jaxpose.frontend.synthetic import person
        from jaxpose.frontend.synthetic.scenes import Appearance, render_scene
        from jaxpose.videos import TrackFile, annotate_video, recognize_video, write_report

    notice = out / "SYNTHETIC.txt"
    if out.exists() and not notice.exists() and (out.is_file() or any(out.iterdir())):
        raise StorageError(f"{out} already holds other files; choose another directory with --out")
    with write_atomically(notice) as temporary:
        temporary.write_text(_NOTICE + "\n")
    print_message(_NOTICE)

    people = {name: person(5 * seed + i) for i, name in enumerate((*_ENROLLED, _NOT_ENROLLED))}
    script = [(_ENROLLED[0], 0, 0, 6, 60), (_ENROLLED[1], 1, 0, 3, -60)]
    script += [(_NOT_ENROLLED, 2, 1, 5, 60), (_ENROLLED[2], 1, 3, 6, 60)]
    appearances = {name: Appearance(people[name], *rest) for name, *rest in script}
    portraits, video, annotated = out / "gallery", out / "video.mp4", out / "annotated.mp4"
    for name in _ENROLLED:
        write_photo(portraits / f"{name}.jpg", people[name].draw(side=400))
    with show_progress() as progress:

        def render_frames() -> Iterator[Frame]:
            for frame in render_scene(list(appearances.values()), rate=24):
                progress(
                    "Drawing",
                    frame.time,
                    max(appearance.end for appearance in appearances.values()),
                )
                yield frame

        write_video(video, render_frames())

    recognizer, gallery = prepare_search(SearchOptions(portraits), [], [])
    with show_progress() as progress, TrackFile() as file:
        result = recognize_video(
            recognizer, video, gallery, tracks=file, keep_boxes=True, progress=progress
        )
        write_report(page := out / "report.html", [result], file, gallery)
        annotate_video(result, annotated, progress)

    print_message(
        f"Enrolled {len(gallery.names)} of them from one frontal portrait each, in {portraits}."
    )
    print_message(f"In {video}, heads turn 60 degrees either way:")
    print_message()
    truths = [_find_true_identity(track, appearances) for track in result.tracks]
    pairs = list(zip(result.tracks, truths, strict=True))
    rows = [
        [format_time(t.start), format_time(t.end), truth, *format_answer_cells(t)]
        for t, truth in pairs
    ]
    print_table(("from", "to", "truth", *ANSWER_HEADINGS), rows)
    right = sum((track.identity or _NOT_ENROLLED) == truth for track, truth in pairs)
    print_message()
    print_message(
        f"{right} of {len(pairs)} tracks match the truth. Watch {annotated}, or open {page}."
    )
    print_message("Synthetic people resemble the training set, so this is no measure of accuracy.")
    print_message("On your own files: jaxpose recognize VIDEO --gallery PORTRAIT_DIRECTORY")
    return 0


def _find_true_identity(track: Track, appearances: Mapping[str, Appearance]) -> str:
    """The person who is in the track's slot for most of its duration."""
    from jaxpose.frontend.synthetic.scenes import SLOT_SIDE

    left, _, width, _ = next(iter(track.boxes.values()))
    in_slot = {
        name: appearance
        for name, appearance in appearances.items()
        if appearance.slot == (left + width / 2) // SLOT_SIDE
    }
    return max(
        in_slot, key=lambda n: min(in_slot[n].end, track.end) - max(in_slot[n].start, track.start)
    )
