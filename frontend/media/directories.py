"""Listing the photos, videos and frames in a directory."""

import re
from collections.abc import Iterator
from pathlib import Path

from jaxpose.frontend.media.photos import RAW_SUFFIXES, get_photo_suffixes, is_animated

_VIDEO_SUFFIXES = re.compile(
    r"\.(3g[2p]|asf|avi|dv|flv|m2ts|m[24]v|mkv|mov|mp4|mpe?g|mts|mxf|ogv|ts|vob|webm|wmv)",
    re.IGNORECASE,
)


def is_video(path: Path) -> bool:
    """By its suffix, among files that may also be photos or manifests."""
    return bool(_VIDEO_SUFFIXES.fullmatch(path.suffix)) and not path.is_dir()


def is_photo(path: Path) -> bool:
    """By its suffix. A camera's RAW file counts, so that reading it reports it as unsupported."""
    return path.suffix.lower() in get_photo_suffixes() | RAW_SUFFIXES and not path.is_dir()


def is_still_photo(path: Path) -> bool:
    return is_photo(path) and not is_animated(path)


def list_media(directory: Path, *, videos: bool = False) -> list[Path]:
    """Its photos, and with `videos` its videos too, at any depth and without hidden files.

    Links are followed, and no directory is entered from within itself. An unreadable directory
    or a broken link is listed too, so that reading it reports the cause.
    """
    real_path = directory.resolve()
    return list(_walk_directory(directory, videos, {real_path, *real_path.parents}))


def list_frames(directory: Path) -> list[Path]:
    """Its photos, or else its files named by a bare number, in the order of their numbers."""
    files = [file for file in directory.glob("[!.]*") if not file.is_dir()]
    photos = [file for file in files if file.suffix.lower() in get_photo_suffixes()]
    return sorted(photos or [file for file in files if file.name.isdecimal()], key=make_sort_key)


def make_sort_key(path: Path) -> list[int | str]:
    """Orders `2.jpg` before `10.jpg`."""
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _walk_directory(directory: Path, videos: bool, ancestors: set[Path]) -> Iterator[Path]:
    try:
        entries = sorted(path for path in directory.iterdir() if not path.name.startswith("."))
    except OSError:
        yield directory
        return
    developed = {path.stem for path in entries if path.suffix.lower() in get_photo_suffixes()}
    for path in entries:
        if path.is_dir():
            if (real_path := path.resolve()) not in ancestors:
                yield from _walk_directory(
                    path, videos, {*ancestors, real_path, *real_path.parents}
                )
        elif path.suffix.lower() in RAW_SUFFIXES and path.stem in developed:
            continue  # The camera saved the same photo in a readable format too.
        elif is_photo(path) or (videos and is_video(path)) or not path.exists():
            yield path
