"""A gallery as one SQLite file, which docs/formats.md describes. It imports no numerics."""

import json
import sqlite3
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxpose._io.names import fold_name, normalise_name
from jaxpose._io.sqlite import Database, Format
from jaxpose._io.stored_faces import StoredFace
from jaxpose.errors import DataError, StorageError

_KEPT_MODELS = 3
_VERSION_1 = (
    """CREATE TABLE people (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL,
        key TEXT NOT NULL UNIQUE
    )""",
    """CREATE TABLE faces (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
        source TEXT NOT NULL,
        digest BLOB NOT NULL,
        geometry TEXT NOT NULL,
        checksum INTEGER NOT NULL,
        crop BLOB NOT NULL
    )""",
    "CREATE INDEX faces_by_person ON faces (person)",
    "CREATE INDEX faces_by_digest ON faces (digest)",
    """CREATE TABLE templates (
        id INTEGER PRIMARY KEY,
        person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
        fingerprint TEXT NOT NULL,
        checksum INTEGER NOT NULL,
        arrays BLOB NOT NULL,
        UNIQUE (person, fingerprint)
    )""",
)
_VERSION_2 = (
    "ALTER TABLE people ADD COLUMN folded_name TEXT NOT NULL DEFAULT ''",
    "UPDATE people SET folded_name = fold_name(name)",
    "CREATE INDEX people_by_folded_name ON people (folded_name)",
)
FORMAT = Format("gallery", b"jxpg", [_VERSION_1, _VERSION_2])


class Entry(NamedTuple):
    """The faces to enrol from one photo or video."""

    name: str
    source: str
    digest: bytes
    faces: Sequence[StoredFace]


class Person(NamedTuple):
    id: int
    name: str
    faces: tuple[int, ...]
    """The faces' IDs, which are never reused."""
    sources: tuple[str, ...]
    """The file name that each face came from."""


class GalleryFile:
    """Each method is one transaction, so any number of processes may share the file."""

    def __init__(self, path: str | Path, create: bool = False) -> None:
        self.path = Path(path)
        self._file = Database(FORMAT, self.path, create)

    def people(self) -> list[Person]:
        """In the order of their names."""
        with self._file.open_transaction() as database:
            return _select_people(database)

    def find_owner(self, digest: bytes) -> str | None:
        """The name of the person who was enrolled from the file whose SHA-256 is `digest`."""
        with self._file.open_transaction() as database:
            return _find_owner(database, digest)

    def read_faces(self, numbers: Sequence[int]) -> dict[int, StoredFace]:
        """The faces with those IDs, without any that have been deleted."""
        query, found = "SELECT checksum, geometry, crop FROM faces WHERE id = ?", {}
        with self._file.open_transaction() as database:
            for number in numbers:
                for checksum, *columns in database.execute(query, [number]):
                    found[number] = StoredFace(*columns)
                    if found[number].checksum != checksum:
                        raise self._file.make_damage_error("a face's checksum does not match")
        return found

    def read_templates(self, fingerprint: str) -> list[tuple[Person, bytes | None]]:
        """Every person, with their intact cached template for `fingerprint`, or `None`."""
        query = "SELECT person, checksum, arrays FROM templates WHERE fingerprint = ?"
        with self._file.open_transaction() as database:
            rows = database.execute(query, [fingerprint])
            intact = {who: arrays for who, crc, arrays in rows if zlib.crc32(arrays) == crc}
            return [(person, intact.get(person.id)) for person in _select_people(database)]

    def add(self, entries: Sequence[Entry]) -> list[list[int] | str]:
        """For each entry, its new face IDs, or the name that its source is enrolled as."""
        with self._file.open_transaction(write=True) as database:
            return [_find_owner(database, e.digest) or _insert_entry(database, e) for e in entries]

    def save_templates(self, fingerprint: str, templates: Mapping[Person, bytes]) -> None:
        """Cache `templates`, except for people whose faces have changed since."""
        with self._file.open_transaction(write=True) as database:
            for person, arrays in templates.items():
                now = database.execute("SELECT id FROM faces WHERE person = ?", [person.id])
                if sorted(number for (number,) in now) != sorted(person.faces):
                    continue
                database.execute(
                    "INSERT OR REPLACE INTO templates VALUES (NULL, ?, ?, ?, ?)",
                    [person.id, fingerprint, zlib.crc32(arrays), arrays],
                )
                database.execute(
                    """DELETE FROM templates WHERE id IN (
                        SELECT id FROM templates WHERE person = ? ORDER BY id DESC LIMIT -1 OFFSET ?
                    )""",
                    [person.id, _KEPT_MODELS],
                )

    def rename(self, old: str, new: str, merge: bool = False) -> None:
        """With `merge`, `new` may be an enrolled person, who then gets the faces of both."""
        with self._file.open_transaction(write=True) as database:
            person, other = self._get_person_id(database, old), _find_person(database, new)
            if other in (None, person):
                change = "UPDATE people SET name = ?, key = ?, folded_name = ? WHERE id = ?"
                database.execute(change, [*_make_name_columns(new), person])
            elif merge:
                database.execute("UPDATE faces SET person = ? WHERE person = ?", [other, person])
                database.execute("DELETE FROM templates WHERE person = ?", [other])
                database.execute("DELETE FROM people WHERE id = ?", [person])
            else:
                raise DataError(f"{self.path} has {new!r} already; merge the two if they are one")

    def remove(
        self, names: Sequence[str] = (), source: str | None = None, face_ids: Sequence[int] = ()
    ) -> int:
        """Erase those people, or only the faces with `face_ids` or from the file named `source`.

        Returns the number of faces. Nothing is erased if an argument is unknown or ambiguous.
        """
        with self._file.open_transaction(write=True) as database:
            owners = self._select_faces(database, names, source, face_ids)
            for face_id, person in owners.items():
                database.execute("DELETE FROM faces WHERE id = ?", [face_id])
                database.execute("DELETE FROM templates WHERE person = ?", [person])
            database.execute("DELETE FROM people WHERE id NOT IN (SELECT person FROM faces)")
        # Even with secure_delete, rows that SQLite once moved leave copies in their old pages.
        try:
            with self._file.open_connection(write=True) as database:
                database.execute("VACUUM")
        except StorageError as error:
            raise StorageError(
                f"removed, but traces stay until the next removal: {error}"
            ) from error
        return len(owners)

    def _select_faces(
        self,
        database: sqlite3.Connection,
        names: Sequence[str],
        source: str | None,
        face_ids: Sequence[int],
    ) -> dict[int, int]:
        """The person of each selected face, by the face's ID."""
        people = {self._get_person_id(database, name) for name in names}
        rows = database.execute(
            """SELECT id, person, digest FROM faces WHERE source = coalesce(?, source)
            AND (person IN (SELECT value FROM json_each(?)) OR NOT ?)
            AND (id IN (SELECT value FROM json_each(?)) OR NOT ?)""",
            [
                source,
                json.dumps([*people]),
                bool(people or not face_ids),
                json.dumps([*face_ids]),
                bool(face_ids),
            ],
        ).fetchall()
        owners = {face_id: person for face_id, person, _ in rows}
        if missing := set(face_ids) - set(owners):
            whose = f" of {', '.join(names)}" * bool(names) + f" from {source!r}" * bool(source)
            raise DataError(f"{self.path} has no face with ID {min(missing)}{whose}")
        if names and not rows:
            raise DataError(f"none of their faces is from a file named {source!r}")
        file_count = len({(person, digest) for _, person, digest in rows})
        if source and not face_ids and file_count > len(set(owners.values())):
            raise DataError(
                f"different files are named {source!r}; choose with --face among the IDs "
                + ", ".join(map(str, sorted(owners)))
            )
        return owners

    def _get_person_id(self, database: sqlite3.Connection, name: str) -> int:
        if (person := _find_person(database, name)) is None:
            raise DataError(f"{self.path} has nobody named {name!r}")
        return person


def _select_people(database: sqlite3.Connection) -> list[Person]:
    faces: dict[tuple[int, str], dict[int, str]] = {}
    for person, name, face, source in database.execute(
        """SELECT person, name, faces.id, source FROM people JOIN faces ON person = people.id
        ORDER BY name, faces.id"""
    ):
        faces.setdefault((person, name), {})[face] = source
    return [Person(*who, tuple(own), tuple(own.values())) for who, own in faces.items()]


def _make_name_columns(name: str) -> tuple[str, str, str]:
    """The columns `name`, `key` and `folded_name`."""
    return name.strip(), normalise_name(name), fold_name(name)


def _find_person(database: sqlite3.Connection, name: str) -> int | None:
    """Format 1 allowed names that differ only in case, and those need their exact spelling."""
    _, key, folded_name = _make_name_columns(name)
    ids = dict(database.execute("SELECT key, id FROM people WHERE folded_name = ?", [folded_name]))
    if key not in ids and len(ids) > 1:
        raise DataError(f"{name!r} could be {' or '.join(map(repr, ids))}; spell it like one")
    return ids.get(key) or next(iter(ids.values()), None)


def _find_owner(database: sqlite3.Connection, digest: bytes) -> str | None:
    query = "SELECT max(name) FROM people JOIN faces ON person = people.id WHERE digest = ?"
    return database.execute(query, [digest]).fetchone()[0]


def _insert_entry(database: sqlite3.Connection, entry: Entry) -> list[int]:
    if (person := _find_person(database, entry.name)) is None:
        insert = "INSERT INTO people VALUES (NULL, ?, ?, ?)"
        person = database.execute(insert, _make_name_columns(entry.name)).lastrowid
    database.execute("DELETE FROM templates WHERE person = ?", [person])
    insert = "INSERT INTO faces VALUES (NULL, ?, ?, ?, ?, ?, ?)"
    rows = (
        (person, entry.source, entry.digest, f.geometry, f.checksum, f.crop) for f in entry.faces
    )
    return [database.execute(insert, row).lastrowid or 0 for row in rows]
