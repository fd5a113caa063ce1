"""Checking all of a command's outputs in one step, before any work."""

import os
from collections.abc import Iterable
from itertools import count, permutations
from pathlib import Path
from typing import NamedTuple

from jaxpose.cli.output.kinds import DIRECTORY, OutputKind
from jaxpose.errors import StorageError

STANDARD_OUTPUT = "-"


class Output(NamedTuple):
    path: str | Path | None
    """`None` if it was not asked for."""
    kind: OutputKind


def check_outputs(
    outputs: Iterable[Output],
    inputs: Iterable[str | Path | None],
    gallery_directories: Iterable[Path] = (),
) -> None:
    """Raise `StorageError` for an output that cannot be written, or that would destroy something.

    An output replaces only an empty file, or an earlier output of its kind.
    """
    requested = [(path, kind) for path, kind in outputs if path is not None]
    files = [(Path(path), kind) for path, kind in requested if path != STANDARD_OUTPUT]
    if len(requested) - len(files) > 1:
        raise StorageError("two outputs would both go to standard output")
    if not files:
        return
    input_ids = {_get_file_id(Path(path)) for path in inputs if path}
    gallery_ids = {_get_file_id(directory) for directory in gallery_directories}
    file_ids = [_get_file_id(path) for path, _ in files]
    for (path, _), file_id in zip(files, file_ids, strict=True):
        if file_id in input_ids:
            raise StorageError(f"{path} is one of the inputs; choose another output name")
        if gallery_ids & {file_id, *map(_get_file_id, path.resolve().parents)}:
            raise StorageError(f"{path} is inside the gallery directory; choose a path outside it")
    # Case is ignored, as the file systems of macOS and Windows ignore it.
    folded = [Path(str(path.resolve()).casefold()) for path, _ in files]
    for own, other in permutations(range(len(files)), 2):
        path, kind = files[own]
        is_parent = kind is not DIRECTORY and folded[own] in folded[other].parents
        if folded[own] == folded[other] or is_parent or file_ids[own] == file_ids[other]:
            raise StorageError(f"two outputs would both go to {path}")
    for path, kind in files:
        _check_writable(path, kind is DIRECTORY)
        if path.is_file() and path.stat().st_size and not kind.matches(path):
            raise StorageError(
                f"{path} exists and is not an earlier {kind.description}, so it is not replaced; "
                "is the output's name missing?"
            )


def choose_partial_path[Name: (str, Path)](path: Name) -> Name:
    """Where an interrupted run's output goes: to `path`, or beside any earlier result there."""
    earlier = Path(path)
    if path == STANDARD_OUTPUT or not (earlier.exists() and earlier.stat().st_size):
        return path
    stems = (f"{earlier.stem}.partial{f'-{number}' * (number > 1)}" for number in count(1))
    return type(path)(next(p for p in map(earlier.with_stem, stems) if not os.path.lexists(p)))


def _check_writable(path: Path, is_directory: bool) -> None:
    if str(path).startswith("--"):
        raise StorageError(f"{path} looks like an option; is the output's name missing?")
    target = path.resolve()
    if not is_directory and target.exists():
        if not target.is_file():
            raise StorageError(f"cannot write {path}: not a regular file")
        if not _is_writable(target):
            raise StorageError(f"cannot write {path}: the file is read-only")
    directory = next(p for p in (*[target] * is_directory, *target.parents) if p.exists())
    if not (directory.is_dir() and _is_writable(directory)):
        raise StorageError(f"cannot write {path}: {directory} is not a writable directory")


def _is_writable(path: Path) -> bool:
    """The mode is checked too, since `os.access` allows the superuser everything."""
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & 0o222)


def _get_file_id(path: Path) -> object:
    """Equal for two names of one file, through links and case-insensitive file systems."""
    try:
        status = path.stat()
    except OSError:
        return path.resolve()
    return status.st_dev, status.st_ino
