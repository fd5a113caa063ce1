"""The files that a command's arguments name."""

import re
from collections.abc import Sequence
from pathlib import Path

from jaxpose._io.files import describe_error
from jaxpose.errors import MediaError
from jaxpose.frontend.media.directories import list_media, make_sort_key


def expand_directories(sources: Sequence[str], *, videos: bool = False) -> list[str]:
    """Replace each directory by its media. One that has none stays, for `check_not_directory`."""
    files: list[str] = []
    for source in sources:
        media = list_media(Path(source), videos=videos) if Path(source).is_dir() else []
        files += map(str, sorted(media, key=make_sort_key)) if media else [source]
    return files


def list_videos(sources: Sequence[str], thumbnails: Path | None) -> list[str]:
    """The videos and photos in `sources`, without the thumbnails that an earlier run wrote."""

    def is_thumbnail(path: Path) -> bool:
        if not (thumbnails and re.fullmatch(r".+-[0-9a-f]{10}\.jpg", path.name)):
            return False
        return path.parent.resolve() == thumbnails.resolve()

    media = expand_directories(sources, videos=True)
    return [each for each in media if each in sources or not is_thumbnail(Path(each))]


def check_not_directory(source: str, expected: str) -> None:
    """Raise `MediaError` with the reason why a directory was not expanded to `expected` files."""
    if Path(source).is_dir():
        try:
            next(Path(source).iterdir(), None)
        except OSError as error:
            raise MediaError(describe_error(error)) from error
        raise MediaError(f"a directory with no {expected}")
