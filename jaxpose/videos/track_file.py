"""Reading and writing the tracklets, crops and cached embeddings in a tracks file."""

import json
import sqlite3
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from jaxpose._io.sqlite import Database
from jaxpose._io.stored_faces import StoredFace
from jaxpose.errors import DataError, StorageError
from jaxpose.frontend.media.video import Excerpt
from jaxpose.frontend.tracking.tracklets import Keyframe, Tracklet
from jaxpose.recognition.linking import LinkedTrack
from jaxpose.videos.numbering import ASSIGNMENTS, Assignment, plan_assignments, read_assignments
from jaxpose.videos.records import Checkpoint, ExtractionOptions, ExtractionRun
from jaxpose.videos.schema import FORMAT


class TrackFile:
    """Each method is atomic. With no `path`, the file is temporary and has no name on disk."""

    def __init__(self, path: str | Path | None = None, create: bool = False) -> None:
        self.path = None if path is None else Path(path)
        self._file = Database(FORMAT, self.path, create or path is None)
        # The numbers of a read-only file are not stored, but must differ between its videos.
        self._min_number = 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def list_runs(self) -> list[ExtractionRun]:
        """All runs, except those of a video that was replaced at every path where it was read."""
        latest = "SELECT max(is_current) FROM locations WHERE locations.digest = videos.digest"
        with self._file.open_transaction() as database:
            return _select_runs(database, f"coalesce(({latest}), true)")

    def find_run(self, track: int) -> ExtractionRun:
        with self._file.open_transaction() as database:
            found = _select_runs(
                database, f"id IN (SELECT video FROM {ASSIGNMENTS} WHERE track = ?)", track
            )
        if not found:
            raise DataError(f"{self.path} has no track or group {track}")
        return found[0]

    def find_digest(self, stamp: str) -> bytes | None:
        """The digest of the video that last had `stamp`."""
        query = "SELECT max(digest) FROM videos WHERE stamp = ?"
        with self._file.open_transaction() as database:
            return database.execute(query, [stamp]).fetchone()[0]

    def open_run(
        self, source: str, digest: bytes, stamp: str, options: ExtractionOptions
    ) -> ExtractionRun:
        """The run of that video with `options`, which is created if the file lacks it."""
        # With every number as a float, so that 5 and 5.0 give the same key.
        key = digest, json.dumps(json.loads(json.dumps(options), parse_int=float))
        path, source = bytes(Path(source).resolve()), source.encode(errors="replace").decode()
        with self._file.open_transaction() as database:
            is_here = "digest IN (SELECT digest FROM locations WHERE path = ? AND is_current)"
            is_known = f"(digest, watch, stamp) = (?, ?, ?) AND {is_here}"
            if found := _select_runs(database, is_known, *key, stamp, path):
                return found[0]
        with self._file.open_transaction(write=True) as database:
            _record_location(database, path, digest, source)
            database.execute(
                """INSERT INTO videos (digest, watch, source, stamp, bookmark)
                VALUES (?, ?, ?, ?, ?)
                ON CONFLICT (digest, watch) DO UPDATE SET stamp = excluded.stamp""",
                [*key, source, stamp, json.dumps(Checkpoint())],
            )
            return _select_runs(database, "(digest, watch) = (?, ?)", *key)[0]

    def delete_run(self, run: ExtractionRun) -> None:
        """Delete a run that has no frames."""
        with self._file.open_transaction(write=True) as database:
            database.execute("DELETE FROM videos WHERE id = ?", [run.id])

    def append_segment(
        self,
        run: ExtractionRun,
        tracklets: Sequence[Tracklet],
        crops: Mapping[int, StoredFace],
        continued: Mapping[int, int],
        checkpoint: Checkpoint,
    ) -> tuple[ExtractionRun, list[int]]:
        """Store a segment under new IDs, and return the updated run and the keyframes' IDs.

        `continued` maps the segment's trajectories to the stored ones that they extend.
        """
        trajectories, keyframe_ids, last_boxes = dict(continued), [], []
        with self._file.open_transaction(write=True) as database:
            (stored,) = _select_runs(database, "id = ?", run.id)
            if stored.checkpoint.frame_count != run.checkpoint.frame_count:
                raise StorageError(f"another run is adding {run.source} to {self.path}")
            insert = partial(_insert_row, database)
            for tracklet in tracklets:
                tracklet_id = insert("tracks", None, run.id, None)
                trajectory = trajectories.setdefault(tracklet.trajectory, tracklet_id)
                insert("trajectories", tracklet_id, trajectory)
                ranges, boxes = json.dumps(tracklet.frame_ranges), tracklet.boxes.astype("<i4")
                insert(
                    "passages", tracklet_id, tracklet.start, tracklet.end, ranges, boxes.tobytes()
                )
                for key, (time, box, size, score) in tracklet.keyframes.items():
                    keyframe_id = insert(
                        "faces", None, tracklet_id, time, json.dumps(box), size, score
                    )
                    keyframe_ids.append(
                        insert("crops", keyframe_id, crops[key].checksum, *crops[key])
                    )
                if boxes[-1, 0] == checkpoint.frame_count - 1:
                    last_boxes.append((trajectory, tuple(boxes[-1, 1:].tolist())))
            checkpoint = checkpoint._replace(last_boxes=last_boxes)
            statement = "UPDATE videos SET bookmark = ? WHERE id = ?"
            database.execute(statement, [json.dumps(checkpoint), run.id])
        return run._replace(checkpoint=checkpoint), keyframe_ids

    def read_tracklets(self, run: ExtractionRun) -> list[Tracklet]:
        """In order of appearance."""
        passages = """SELECT id, trajectory, start, end, boxes
            FROM passages JOIN tracks ON track = id LEFT JOIN trajectories ON tracklet = id
            WHERE video = ? ORDER BY start, id"""
        keyframes = """SELECT track, faces.id, time, box, size, merit
            FROM faces JOIN tracks ON track = tracks.id WHERE video = ? ORDER BY faces.id"""
        tracklets: dict[int, Tracklet] = {}
        with self._file.open_transaction() as database:
            for key, trajectory, start, end, content in database.execute(passages, [run.id]):
                boxes = np.frombuffer(content, "<i4").reshape(-1, 5)
                if earlier := tracklets.get(key):  # Before format 3, a row could span segments.
                    start, boxes = earlier.start, np.vstack([earlier.boxes, boxes])
                is_whole = trajectory is None
                tracklets[key] = Tracklet(key, trajectory or key, start, end, boxes, {}, is_whole)
            for key, keyframe_id, time, box, *rest in database.execute(keyframes, [run.id]):
                tracklets[key].keyframes[keyframe_id] = Keyframe(
                    time, tuple(json.loads(box)), *rest
                )
        return list(tracklets.values())

    def read_assignments(self, run: ExtractionRun) -> dict[int, Assignment]:
        with self._file.open_transaction() as database:
            return read_assignments(database, run.id)

    def assign_numbers(
        self,
        run: ExtractionRun,
        tracklets: Sequence[Tracklet],
        tracks: Sequence[LinkedTrack],
        groups: Sequence[Sequence[LinkedTrack]],
    ) -> dict[LinkedTrack, int]:
        """Number the tracks, and store their assignments unless the file is read-only."""
        search = run.id, tracklets, tracks, groups, self._min_number
        with self._file.open_transaction() as database:
            numbers, changes = plan_assignments(database, *search)
        if changes:
            with suppress(StorageError), self._file.open_transaction(write=True) as database:
                # Another process may have taken those numbers in the meantime.
                numbers, changes = plan_assignments(database, *search)
                for tracklet_id, assignment in changes.items():
                    _insert_row(database, "links", tracklet_id, *assignment)
                for number in numbers.values():
                    _insert_row(database, "issued_numbers", number)
        self._min_number = max(self._min_number, max(numbers.values(), default=0) + 1)
        return numbers

    def read_crops(self, faces: Sequence[int]) -> list[StoredFace]:
        query, crops = "SELECT checksum, geometry, crop FROM crops WHERE face = ?", []
        with self._file.open_transaction() as database:
            for face in faces:
                checksum, *columns = database.execute(query, [face]).fetchone() or (None, "", b"")
                crops.append(StoredFace(*columns))
                if crops[-1].checksum != checksum:
                    raise self._file.make_damage_error("a face's checksum does not match")
        return crops

    def read_embeddings(self, faces: Sequence[int], fingerprint: str) -> dict[int, bytes]:
        """The intact cached embeddings of those keyframes, from the model with `fingerprint`."""
        query = "SELECT checksum, vector FROM signatures WHERE (face, fingerprint) = (?, ?)"
        with self._file.open_transaction() as database:
            return {
                face: content
                for face in faces
                for checksum, content in database.execute(query, [face, fingerprint])
                if zlib.crc32(content) == checksum
            }

    def save_embeddings(self, contents: Mapping[int, bytes], fingerprint: str) -> None:
        with self._file.open_transaction(write=True) as database:
            for face, content in contents.items():
                _insert_row(database, "signatures", face, fingerprint, zlib.crc32(content), content)


def _record_location(database: sqlite3.Connection, path: bytes, digest: bytes, source: str) -> None:
    """`path` now holds the video with `digest`, and no longer any other."""
    database.execute("UPDATE locations SET is_current = false WHERE path = ?", [path])
    database.execute("REPLACE INTO locations VALUES (?, ?, ?, true)", [path, digest, source])
    # If a video's path now holds another video, its source becomes a path that still holds it.
    database.execute(
        """UPDATE videos SET source = now.source FROM locations AS now, locations AS old
        WHERE videos.digest IN (SELECT digest FROM locations WHERE path = ?)
        AND now.digest = videos.digest AND now.is_current
        AND old.digest = videos.digest AND NOT old.is_current AND old.source = videos.source""",
        [path],
    )


def _select_runs(
    database: sqlite3.Connection, condition: str, *values: object
) -> list[ExtractionRun]:
    query, runs = (
        f"SELECT id, source, watch, bookmark FROM videos WHERE {condition} ORDER BY id",
        [],
    )
    for run_id, source, options_json, checkpoint_json in database.execute(query, values):
        excerpt, *rest = json.loads(options_json)
        options = ExtractionOptions(Excerpt(*excerpt), *rest)
        runs.append(
            ExtractionRun(run_id, source, options, Checkpoint(*json.loads(checkpoint_json)))
        )
    return runs


def _insert_row(database: sqlite3.Connection, table: str, *row: object) -> int:
    statement = f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})"
    return database.execute(statement, row).lastrowid or 0
