"""Labelled photos: a directory of people, or a CSV manifest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Float

from jaxpose._io.files import describe_error
from jaxpose._io.names import fold_name
from jaxpose._io.spreadsheets import parse_number, read_csv_rows, unescape_formula
from jaxpose.errors import DataError
from jaxpose.frontend.landmarks.given import parse_points
from jaxpose.frontend.media.directories import is_photo, is_video, list_media
from jaxpose.poses import POSES, bin_yaw

_MANIFEST_BYTES, _MANIFEST_ROWS, _MANIFEST_CELLS = 250_000_000, 1_000_000, 30_000_000


@dataclass(frozen=True)
class Sample:
    path: Path
    identity: str
    pose: int | None = None
    """An index in `POSES`."""
    yaw: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """The manifest's whole row, by lower-case heading."""
    landmarks: Float[np.ndarray, "points axes"] | None = field(default=None, compare=False)
    """Given landmarks, which replace the front end's."""


def read_dataset(
    source: str | Path, *, read_poses: bool = True, videos: bool = False
) -> list[Sample]:
    """The photos of a manifest, or of a directory with a subdirectory or a single photo per person.

    Without `read_poses`, the columns `pose` and `yaw` are ignored, unless beside given landmarks.
    With `videos`, a directory also gives the videos of each person who has no photo in it.
    """
    source = Path(source)
    parse = partial(parse_sample, source.parent, read_poses=read_poses)
    try:
        if source.is_dir():
            samples = _read_directory(source, videos)
        elif is_photo(source):
            samples = [Sample(source, source.stem)]
        else:
            _check_size(source)
            samples = list(read_csv_rows(source, ("path", "identity"), parse))
    except OSError as error:
        raise DataError(f"{source}: {describe_error(error)}") from error
    if not samples:
        raise DataError(f"{source}: holds no photos")
    return samples


def read_enrolment_set(source: str | Path, *, videos: bool = False) -> list[Sample]:
    """`read_dataset` for a gallery: pose labels are ignored, and name spellings are unified."""
    return unify_names(read_dataset(source, read_poses=False, videos=videos))


def unify_names(samples: Sequence[Sample]) -> list[Sample]:
    """Names with the same `fold_name` all take the first one's spelling."""
    spellings: dict[str, str] = {}
    names = dict.fromkeys(sample.identity for sample in samples)
    unified = {name: spellings.setdefault(fold_name(name), name) for name in names}
    return [replace(sample, identity=unified[sample.identity]) for sample in samples]


def parse_sample(directory: Path, columns: Mapping[str, str], read_poses: bool = True) -> Sample:
    """One row of a manifest in that directory."""
    needs_yaw = read_poses or columns.get("landmarks")
    yaw = parse_number(columns["yaw"]) if needs_yaw and columns.get("yaw") else None
    if yaw is not None and not abs(yaw) <= 90:
        raise DataError(f"yaw {columns['yaw']!r} is not a number of degrees from -90 to 90")
    pose = None if yaw is None else bin_yaw(yaw)
    if read_poses and (label := columns.get("pose")):
        if label.lower() not in POSES:
            raise DataError(f"pose {label!r} is not one of: {', '.join(POSES)}")
        pose = POSES.index(label.lower())
    points = _read_landmarks(directory, columns["landmarks"]) if columns.get("landmarks") else None
    identity = unescape_formula(columns["identity"])
    return Sample(_resolve_path(directory, columns["path"]), identity, pose, yaw, columns, points)


def _check_size(manifest: Path) -> None:
    with manifest.open("rb") as file:
        content = file.read(_MANIFEST_BYTES + 1)
    if (
        len(content) > _MANIFEST_BYTES
        or max(map(content.count, b"\r\n")) > _MANIFEST_ROWS + 100
        or max(map(content.count, b",;\t")) > _MANIFEST_CELLS
    ):
        raise DataError(
            f"{manifest}: too large for a manifest: the limits are {_MANIFEST_ROWS:,} rows, "
            f"{_MANIFEST_CELLS:,} cells and {_MANIFEST_BYTES // 10**6} MB"
        )


def _read_directory(directory: Path, videos: bool) -> list[Sample]:
    samples = []
    for path in list_media(directory, videos=videos):
        if path == directory:
            next(directory.iterdir())  # Raises the reason why it could not be listed.
        first, *rest = path.relative_to(directory).parts
        samples.append(Sample(path, first if rest else path.stem))
    photographed = {sample.identity for sample in samples if not is_video(sample.path)}
    return [s for s in samples if not (is_video(s.path) and s.identity in photographed)]


def _resolve_path(directory: Path, cell: str) -> Path:
    return directory / cell.replace("\\", "/")


def _read_landmarks(directory: Path, cell: str) -> Float[np.ndarray, "points axes"]:
    """The cell is numbers with spaces between them, or names a `.npy` or text file of them."""
    if not cell.lower().endswith((".npy", ".txt")):
        return parse_points(np.array([parse_number(word) for word in cell.split()]))
    path = _resolve_path(directory, cell)
    try:
        is_text = path.suffix.lower() == ".txt"
        return parse_points(np.loadtxt(path, encoding="utf-8-sig") if is_text else np.load(path))
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise DataError(f"{cell}: {describe_error(error)}") from error
