"""The tables of a tracks file, which docs/formats.md describes."""

from jaxpose._io.sqlite import Format

_VERSION_1 = (
    """CREATE TABLE videos (
        id INTEGER PRIMARY KEY,
        source TEXT NOT NULL,
        digest BLOB NOT NULL,
        stamp TEXT NOT NULL,
        watch TEXT NOT NULL,
        bookmark TEXT NOT NULL,
        UNIQUE (digest, watch)
    )""",
    """CREATE TABLE tracks (
        id INTEGER PRIMARY KEY,
        video INTEGER NOT NULL REFERENCES videos,
        leader INTEGER REFERENCES tracks
    )""",
    """CREATE TABLE passages (
        track INTEGER NOT NULL REFERENCES tracks,
        start REAL NOT NULL,
        end REAL NOT NULL,
        runs TEXT NOT NULL,
        boxes BLOB NOT NULL
    )""",
    """CREATE TABLE faces (
        id INTEGER PRIMARY KEY,
        track INTEGER NOT NULL REFERENCES tracks,
        time REAL NOT NULL,
        box TEXT NOT NULL,
        size REAL NOT NULL,
        merit REAL NOT NULL
    )""",
    """CREATE TABLE crops (
        face INTEGER PRIMARY KEY REFERENCES faces,
        checksum INTEGER NOT NULL,
        geometry TEXT NOT NULL,
        crop BLOB NOT NULL
    )""",
    """CREATE TABLE signatures (
        face INTEGER PRIMARY KEY REFERENCES faces,
        fingerprint TEXT NOT NULL,
        checksum INTEGER NOT NULL,
        vector BLOB NOT NULL
    )""",
)
_VERSION_2 = (
    """CREATE TABLE locations (
        path BLOB NOT NULL,
        digest BLOB NOT NULL,
        source TEXT NOT NULL,
        is_current INTEGER NOT NULL,
        PRIMARY KEY (digest, path)
    )""",
    "CREATE INDEX locations_by_path ON locations (path)",
)
_VERSION_3 = (
    """CREATE TABLE trajectories (
        tracklet INTEGER PRIMARY KEY REFERENCES tracks,
        trajectory INTEGER NOT NULL REFERENCES tracks
    )""",
    """CREATE TABLE links (
        tracklet INTEGER PRIMARY KEY REFERENCES tracks,
        track INTEGER,
        group_number INTEGER,
        is_selected INTEGER NOT NULL
    )""",
    "CREATE TABLE issued_numbers (number INTEGER PRIMARY KEY)",
)
FORMAT = Format("tracks", b"jxpt", [_VERSION_1, _VERSION_2, _VERSION_3])
