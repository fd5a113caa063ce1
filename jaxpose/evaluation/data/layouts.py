"""Reading labelled photos from a manifest, a public data set, or a directory of people."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from jaxpose._io.spreadsheets import read_csv_rows
from jaxpose.errors import DataError
from jaxpose.evaluation.data import feret
from jaxpose.evaluation.experiment import SetName
from jaxpose.frontend.media.photos import get_photo_suffixes
from jaxpose.recognition.data.datasets import Sample, parse_sample, read_dataset

_PHOTO = r"\.(?:jpe?g|png|pgm)"
_LONDON = (
    r"(?P<session>neutral|smiling)_(?P<view>front|(?:left|right)_(?:3quarter|profile))"
    r"/(?P<identity>\d{3})_\d\d" + _PHOTO
)
_LONDON_YAWS = {"front": 0, "left_3quarter": -45, "left_profile": -90}
_LONDON_YAWS |= {"right_3quarter": 45, "right_profile": 90}
_POINTING = r"person(?:ne)?(?P<number>\d\d)(?P<session>[12])\d\d(?P<pitch>[+-]\d+)(?P<pan>[+-]\d+)"
_VIDTIMIT = r"(?P<identity>[^/]+)/video/head(?P<session>[23]?)/(?P<frame>\d+)(?:\.jpg)?"
_UMIST = r"(?P<identity>1[a-t])/(?P<cropped>face/)?(?P=identity)\d+" + _PHOTO


def read_photos(source: str | Path, sets: Sequence[SetName] = ()) -> list[Sample]:
    """The photos of a manifest or a directory. With `sets`, those sets wherever they lie below it.

    Without `sets`, a directory is read as the public sets whose file names it has, or as people.
    """
    source = Path(source)
    if (source / "manifest.csv").is_file():
        return read_dataset(source / "manifest.csv")
    if not source.is_dir():
        return read_dataset(source)
    files = list(_walk_files(source.absolute()))
    found = {name: list(_READERS[name](files)) for name in sets or _READERS}
    if missing := [name for name in sets if not found[name]]:
        raise DataError(f"{source}: holds no photo named as in the {missing[0]} set")
    rows = [row | {"set": name} for name, some in found.items() for row in some]
    photos = sum(file.suffix.lower() in get_photo_suffixes() for file in files)
    # A set may hold each photo in up to three sizes.
    if not sets and 4 * len(rows) <= photos + (not rows):
        return read_dataset(source)
    return [parse_sample(source, row) for row in rows]


def is_london(sample: Sample) -> bool:
    return any(_match_paths(_LONDON, [sample.path.absolute()]))


def is_level(sample: Sample) -> bool:
    return sample.columns.get("pitch", "0") == "0"


def _walk_files(directory: Path) -> Iterator[Path]:
    seen = set()
    for parent, directories, names in os.walk(directory, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            directories.clear()
            continue
        seen.add(real)
        directories[:] = sorted(name for name in directories if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def _match_paths(pattern: str, files: Sequence[Path]) -> Iterator[dict[str, str]]:
    ending = re.compile(f"/{pattern}$", re.IGNORECASE)
    for file in files:
        if match := ending.search(file.as_posix()):
            yield {"path": str(file)} | match.groupdict("")


def _read_london(files: Sequence[Path]) -> Iterator[dict[str, str]]:
    rows = list(_match_paths(_LONDON, files))
    people = sorted({row["identity"] for row in rows})
    facts = {
        row["face_id"].zfill(3): {"gender": row["face_gender"], "ethnicity": row["face_eth"]}
        for file in files
        if rows and file.name == "london_faces_info.csv"
        for row in read_csv_rows(file, ["face_id"], lambda row: defaultdict(str, row))
    }
    for row in rows:
        row |= facts.get(row["identity"], {})
        row["yaw"] = str(_LONDON_YAWS[row["view"].lower()])
        row["fold"] = str(people.index(row["identity"]) % 3)
    yield from sorted(rows, key=lambda row: (row["identity"], row["session"], int(row["yaw"])))


def _read_pointing(files: Sequence[Path]) -> Iterator[dict[str, str]]:
    # Its directory "Front" repeats the frontal photos, and has others with similar names.
    for row in _match_paths(r"person(?:ne)?\d\d[^/]*/" + _POINTING + _PHOTO, files):
        identity, yaw = f"Person{row.pop('number')}", -int(row.pop("pan"))
        yield row | {"identity": identity, "yaw": str(yaw), "pitch": str(int(row["pitch"]))}


def _read_vidtimit(files: Sequence[Path]) -> Iterator[dict[str, str]]:
    return (row | {"session": row["session"] or "1"} for row in _match_paths(_VIDTIMIT, files))


def _read_umist(files: Sequence[Path]) -> Iterator[dict[str, str]]:
    rows = list(_match_paths(_UMIST, files))
    whole = {row["identity"] for row in rows if not row["cropped"]}
    return (row for row in rows if not (row.pop("cropped") and row["identity"] in whole))


_READERS: dict[SetName, Callable[[Sequence[Path]], Iterator[dict[str, str]]]] = {
    "feret": feret.read_rows,
    "london": _read_london,
    "pointing04": _read_pointing,
    "umist": _read_umist,
    "vidtimit": _read_vidtimit,
}
