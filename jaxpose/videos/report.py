"""A self-contained HTML page with no scripts, for checking the results of a search."""

import base64
import shlex
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

from jaxpose._io.files import write_privately
from jaxpose._io.formatting import format_count, format_percent, format_time
from jaxpose.frontend.alignment.portraits import Portrait
from jaxpose.frontend.media.photos import encode_jpeg
from jaxpose.recognition import Gallery
from jaxpose.videos.results import TrackKeyframe, VideoResult
from jaxpose.videos.track_file import TrackFile

_QUALITY = 80


def make_thumbnail(tracks: TrackFile, keyframe: TrackKeyframe) -> bytes:
    """The upright face, as a JPEG of 144 pixels."""
    return encode_jpeg(
        Portrait.decode(*tracks.read_crops([keyframe.keyframe_id])).restore_face().chip, _QUALITY
    )


def write_report(
    path: str | Path, results: Sequence[VideoResult], tracks: TrackFile, gallery: Gallery
) -> None:
    """Write the page, readable only by its owner. `tracks` is the file of the `results`."""
    import jinja2  # Slow to import, and seldom needed.

    def make_data_uri(jpeg: bytes) -> str:
        return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()

    @cache
    def make_portrait_uri(name: str) -> str:
        chip = gallery.portrait(name)
        return "" if chip is None else make_data_uri(encode_jpeg(chip, _QUALITY))

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {
        "clock": format_time,
        "counted": format_count,
        "percent": format_percent,
    }
    page = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    text = page.render(
        results=results,
        found={person.identity for result in results for person in result.people if person.seen},
        names=gallery.names,
        crop=lambda keyframe: make_data_uri(make_thumbnail(tracks, keyframe)),
        portrait=make_portrait_uri,
        tracks_file=tracks.path and shlex.quote(str(tracks.path)),
    )
    write_privately(Path(path), text.encode("utf-8", "backslashreplace"))
