"""A private SQLite file of face data, of one versioned format. It imports no numerics.

Only SQLite may open an existing file: closing any other descriptor of it would drop the POSIX locks
of every connection in the process.
"""

import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from jaxpose._io.files import describe_error
from jaxpose._io.names import fold_name
from jaxpose.errors import StorageError

_BUSY_TIMEOUT_SECONDS = 120
_CREATION_LOCK = threading.Lock()
"""Keeps other threads from connecting to a new file while `touch` has it open."""


class Format(NamedTuple):
    noun: str
    application: bytes
    """Four letters, as SQLite's `application_id`."""
    migrations: Sequence[Sequence[str]]
    """The statements that lead to each version from the one before, starting at an empty file."""

    @property
    def version(self) -> int:
        return len(self.migrations)

    def matches_file(self, path: Path) -> bool:
        return _read_application_id(path) == int.from_bytes(self.application)


def is_database(path: Path) -> bool:
    """Whether it is an SQLite file, intact or not, or an empty file."""
    return _read_application_id(path) is not None


class Database:
    """Any number of threads and processes may share the file. The first write migrates it.

    With no path it has no name on disk either, so that not even a kill leaves it behind.
    """

    def __init__(self, kind: Format, path: Path | None, create: bool = False) -> None:
        self.kind, self.path, self._checked = kind, path, False
        self._name = path or f"a temporary {kind.noun} file"
        self._nameless = None if path else _open_connection(None)
        with _CREATION_LOCK:
            if path and create and not path.exists():
                try:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.touch(0o600)
                except OSError as error:
                    raise StorageError(f"cannot write {path}: {describe_error(error)}") from error
        if path and not path.exists():
            raise StorageError(f"{path}: no such {kind.noun} file")
        if path and not is_database(path):
            raise StorageError(f"{path}: not a {kind.noun} file, or a damaged one")
        with self.open_transaction(write=create):
            pass

    def close(self) -> None:
        if self._nameless:
            self._nameless.close()

    @contextmanager
    def open_transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        with self.open_connection(write) as database, database:
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            self._prepare(database, write)
            yield database

    @contextmanager
    def open_connection(self, write: bool) -> Iterator[sqlite3.Connection]:
        try:
            held = (
                nullcontext(self._nameless)
                if self._nameless
                else closing(_open_connection(self.path))
            )
            with held as database:
                for setting in ("secure_delete = ON", "foreign_keys = ON", "synchronous = EXTRA"):
                    database.execute(f"PRAGMA {setting}")
                yield database
        except json.JSONDecodeError as error:
            raise self.make_damage_error("a record cannot be read") from error
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
                raise self.make_damage_error(describe_error(error)) from error
            verb = "write" if write else "read"
            raise StorageError(f"cannot {verb} {self._name}: {describe_error(error)}") from error

    def make_damage_error(self, sign: str) -> StorageError:
        problem = f"a damaged {self.kind.noun} file ({sign})"
        return StorageError(f"{self._name}: {problem}; it is left as it is")

    def _prepare(self, database: sqlite3.Connection, write: bool) -> None:
        noun, expected = self.kind.noun, int.from_bytes(self.kind.application)
        application, version, table_count = database.execute(
            "SELECT * FROM pragma_application_id, pragma_user_version, "
            "(SELECT count(*) FROM sqlite_master)"
        ).fetchone()
        # A kill during the first write leaves an empty file.
        is_empty = (application, version, table_count) == (0, 0, 0)
        if application != expected and not is_empty:
            raise StorageError(f"{self._name}: a database, but not a jaxpose {noun} file")
        if version > self.kind.version:
            raise StorageError(
                f"{self._name}: {noun} format {version} is later than {self.kind.version}, "
                "which this jaxpose reads; upgrade jaxpose"
            )
        if write and not self._checked:
            if (result := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise self.make_damage_error(
                    f"PRAGMA quick_check failed: {' '.join(result.split())}"
                )
            self._checked = True
        if write and is_empty and self.path:
            self.path.chmod(0o600)
        if version < self.kind.version:
            self._migrate(database, version, write)

    def _migrate(self, database: sqlite3.Connection, version: int, write: bool) -> None:
        """A reader leaves the file as it is, and sees the tables that it lacks as empty."""
        statements = list(chain.from_iterable(self.kind.migrations[version:]))
        if write:
            database.create_function("fold_name", 1, fold_name)
            statements.append(f"PRAGMA application_id = {int.from_bytes(self.kind.application)}")
            statements.append(f"PRAGMA user_version = {self.kind.version}")
        else:
            tables = (each for each in statements if each.startswith("CREATE TABLE"))
            statements = [each.replace("TABLE", "TEMP TABLE") for each in tables]
        for statement in statements:
            database.execute(statement)


def _open_connection(path: Path | None) -> sqlite3.Connection:
    # Without the right to write, "rw" opens the file for reading; it never creates one.
    uri = f"{path.absolute().as_uri()}?mode=rw" if path else ""
    return sqlite3.connect(
        uri, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )


def _read_application_id(path: Path) -> int | None:
    """`None` unless it is an SQLite file or empty; 0 if it has no ID, or is too damaged to tell."""
    with _CREATION_LOCK:
        # SQLite takes a file of one byte for an empty one.
        if not path.is_file() or path.stat().st_size == 1:
            return None
    try:
        with closing(_open_connection(path)) as database:
            return database.execute("PRAGMA application_id").fetchone()[0]
    except sqlite3.Error as error:
        is_foreign = error.sqlite_errorcode in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN)
        return None if is_foreign else 0
