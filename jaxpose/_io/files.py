"""Atomic file writes, file hashes, and the cache directory."""

import hashlib
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from jaxpose.errors import StorageError

LANDMARK_CACHE_PREFIX, COMPILATION_CACHE = "landmarks-", "compiled"
"""In the cache directory: landmarks for each front-end fingerprint, and JAX's programs."""


def get_cache_directory() -> Path:
    return Path(os.environ.get("JAXPOSE_CACHE") or platformdirs.user_cache_dir("jaxpose"))


def hash_file(path: Path) -> bytes:
    """The SHA-256 of its content."""
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").digest()


def describe_error(error: Exception) -> str:
    """The error's message in one line, without the file name that an `OSError` repeats."""
    text = " ".join(str(getattr(error, "strerror", None) or error).split())
    return text[:1].lower() + text[1:]


def make_safe_stem(name: str) -> str:
    """`name` reduced to a file name stem that is valid on every system."""
    return "-".join(re.findall(r"[^\W_]+", name.lower()))[:50] or "unnamed"


def write_privately(path: Path, content: bytes) -> None:
    """Write atomically, with the file and any new directory accessible only to their owner."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with write_atomically(path, 0o600) as temporary:
        temporary.write_bytes(content)


@contextmanager
def write_atomically(path: str | Path, mode: int = 0o666) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` on success."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        if target.exists() and not target.is_file():
            raise StorageError(f"cannot write {path}: not a regular file")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            # An existing file's restricted permissions are preserved.
            temporary.touch(mode & (target.stat().st_mode | 0o600) if target.exists() else mode)
            yield temporary
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {describe_error(error)}") from error
