"""The field's lists of pairs, as distributed: LFW's `pairs.txt`, CFP's lists and Kaldi's trials.

Each reader gives the rows that a CSV file of the same pairs would have.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

from jaxpose._io.spreadsheets import read_fields
from jaxpose.errors import DataError

type PairRow = dict[str, str]

KALDI_LABELS = {"target": True, "nontarget": False}
_CFP_FILES = {"same.txt": "1", "diff.txt": "0"}


def choose_reader(path: Path) -> Callable[[Path], Iterator[PairRow]] | None:
    if path.is_dir() or path.name in _CFP_FILES:
        return _read_cfp
    match next(read_fields(path, list), []):
        case [_, _, label] if label in KALDI_LABELS:
            return _read_kaldi
        case [*counts] if len(counts) in (1, 2) and all(map(str.isdecimal, counts)):
            return _read_lfw
    return None


def parse_kaldi_trial(fields: list[str]) -> tuple[str, str, bool]:
    if len(fields) != 3 or fields[2] not in KALDI_LABELS:
        raise DataError("expected an enrolment ID, a test ID, and 'target' or 'nontarget'")
    return fields[0], fields[1], KALDI_LABELS[fields[2]]


def _read_kaldi(path: Path) -> Iterator[PairRow]:
    """Each ID is a photo's path. A file `utt2spk` beside the trials may name their people."""
    speakers = path.with_name("utt2spk")
    people = dict(read_fields(speakers, _parse_entry)) if speakers.exists() else {}
    for first, second, is_target in read_fields(path, parse_kaldi_trial):
        identities = people.get(first, ""), people.get(second, "")
        yield _make_row((first, second), identities) | {"same": str(int(is_target))}


def _read_lfw(path: Path) -> Iterator[PairRow]:
    """The header is the number of folds, if several, and of the matched pairs in each."""
    header, *lines = read_fields(path, list)
    fold_count, matched_count = [1, *map(int, header)][-2:]
    fold_size = 2 * matched_count
    if len(lines) != (expected := fold_size * fold_count):
        raise DataError(f"{path}: the header promises {expected} pairs, not {len(lines)}")
    root = _find_lfw_images(path, lines[0][0]) if lines else Path()
    for index, fields in enumerate(lines):
        if len(fields) == 3:
            fields.insert(2, fields[0])
        names, numbers = fields[::2], fields[1::2]
        if len(fields) != 4 or not all(map(str.isdecimal, numbers)):
            raise DataError(f"{path}, pair {index + 1}: expected NAME N M, or NAME N NAME M")
        photos = (root / n / f"{n}_{int(i):04}.jpg" for n, i in zip(names, numbers, strict=True))
        fold = index // fold_size + 1
        yield _make_row(tuple(map(str, photos)), tuple(names)) | {"fold": str(fold)}


def _find_lfw_images(path: Path, name: str) -> Path:
    """Relative to the list: its own directory, or the one that the images' archive unpacks to."""
    for root in (path.parent, *sorted(path.parent.glob("lfw*"))):
        if (root / name).is_dir():
            return root.relative_to(path.parent)
    raise DataError(f"{path}: found no directory {name} beside it, or in lfw*/")


def _read_cfp(path: Path) -> Iterator[PairRow]:
    """`path` is `Protocol/Split/FP` or `FF`, one of its folds, or either list of a fold."""
    directory = (path if path.is_dir() else path.parent).absolute()
    folds = sorted(each.parent for each in directory.glob("*/same.txt")) or [directory]
    protocol = folds[0].parent.parent.parent
    if folds[0].parent.name not in ("FF", "FP"):
        raise DataError(f"{path}: not a file of pairs, nor CFP's Protocol/Split/FP or FF")
    sides = [_read_cfp_photos(protocol / f"Pair_list_{view}.txt") for view in folds[0].parent.name]

    def parse_pair(fields: list[str]) -> PairRow:
        numbers = "".join(fields).split(",")
        if len(numbers) != 2 or any(n not in side for n, side in zip(numbers, sides, strict=True)):
            raise DataError("expected two photo numbers of the Pair_list files")
        photos = [side[number] for number, side in zip(numbers, sides, strict=True)]
        return _make_row(tuple(map(str, photos)), tuple(photo.parts[-3] for photo in photos))

    for fold in folds:
        for name, same in _CFP_FILES.items():
            for row in read_fields(fold / name, parse_pair):
                yield row | {"same": same, "fold": fold.name}


def _read_cfp_photos(path: Path) -> dict[str, Path]:
    """The people's directories are in `Data/Images`, or else directly beside `Protocol`."""
    images = path.parent.parent / "Data" / "Images"
    root = images if images.is_dir() else path.parent.parent
    entries = read_fields(path, _parse_entry)
    return {number: root.joinpath(*Path(photo).parts[-3:]) for number, photo in entries}


def _parse_entry(fields: list[str]) -> tuple[str, str]:
    if len(fields) != 2:
        raise DataError(f"expected 2 fields; got {len(fields)}")
    return fields[0], fields[1]


def _make_row(photos: tuple[str, ...], identities: tuple[str, ...]) -> PairRow:
    columns = "first", "second", "first_identity", "second_identity"
    return dict(zip(columns, (*photos, *identities), strict=True))
