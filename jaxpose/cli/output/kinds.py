"""Each kind of output file, and how an earlier one is recognised by its content."""

import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jaxpose._io.sqlite import Database, Format
from jaxpose.errors import MediaError

INSPECTION_SOFTWARE = "jaxpose inspect"
_HEAD_BYTES = 1024


class OutputKind(NamedTuple):
    description: str
    matches: Callable[[Path], bool]


def make_database_kind(file_format: Format) -> OutputKind:
    """Opening the file raises `StorageError` with the cause, unless it has that format."""
    return OutputKind(f"{file_format.noun} file", lambda path: bool(Database(file_format, path)))


def _starts_with(pattern: bytes, path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.match(pattern, file.read(_HEAD_BYTES), re.DOTALL))


def _is_annotated_video(path: Path) -> bool:
    from jaxpose.frontend.media.encoding import read_video_comment
    from jaxpose.videos.annotation import ANNOTATION_COMMENT

    with suppress(MediaError):
        return read_video_comment(path) == ANNOTATION_COMMENT
    return False


def _is_inspection_picture(path: Path) -> bool:
    from jaxpose.frontend.media.photos import read_software_tag

    with suppress(MediaError):
        return read_software_tag(path) == INSPECTION_SOFTWARE
    return False


def _is_model(path: Path) -> bool:
    from safetensors import SafetensorError, safe_open

    from jaxpose.recognition.storage.model_file import FORMAT

    with suppress(SafetensorError), safe_open(path, "numpy") as file:
        return (file.metadata() or {}).get("format") == FORMAT
    return False


def _is_feature_file(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return {"warps.npy", "window_yaws.npy"} <= set(archive.namelist())
    return False


JSON_RESULT = OutputKind(
    "JSON result", partial(_starts_with, rb'\{\s*"results": \[\s*(\],\s*"|\{\s*"source": )')
)
JSON_LISTING = OutputKind(
    "gallery listing", partial(_starts_with, rb'\{\s*"people": \[\s*(\]\s*\}|\{\s*"identity": )')
)
CSV_RESULT = OutputKind(
    "CSV result",
    partial(_starts_with, rb"(\xef\xbb\xbf)?source,(x,y,width,|identity,seen,|track,group,)"),
)
HTML_REPORT = OutputKind(
    "report", partial(_starts_with, rb"<!doctype html>.*<title>Who appears when</title>")
)
ANNOTATED_VIDEO = OutputKind("annotated video", _is_annotated_video)
INSPECTION_PICTURE = OutputKind("picture from 'inspect'", _is_inspection_picture)
MODEL = OutputKind("model", _is_model)
FEATURES = OutputKind("file from 'extract'", _is_feature_file)
DIRECTORY = OutputKind("directory", Path.is_dir)
"""An output directory, to which files are added."""
