"""The numbers of tracks and groups, which a tracks file keeps so that they can be enrolled."""

import sqlite3
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from jaxpose.frontend.tracking.tracklets import Tracklet
from jaxpose.recognition.linking import LinkedTrack

# Before format 3, each row of `tracks` was a whole track, and its ID was the track's number.
ASSIGNMENTS = """(
    SELECT id, video, track, group_number, is_selected FROM tracks JOIN links ON tracklet = id
    UNION ALL SELECT id, video, id, leader, true FROM tracks
    WHERE id NOT IN (SELECT tracklet FROM links UNION ALL SELECT tracklet FROM trajectories)
)"""


class Assignment(NamedTuple):
    """Where the latest search put a tracklet, so that tracks are enrolled as they were reported."""

    track: int | None = None
    group: int | None = None
    is_selected: bool = False
    """Whether its keyframe represents the track."""


def read_assignments(database: sqlite3.Connection, run_id: int) -> dict[int, Assignment]:
    """By tracklet ID."""
    query = f"SELECT id, track, group_number, is_selected FROM {ASSIGNMENTS} WHERE video = ?"
    return {key: Assignment(*row) for key, *row in database.execute(query, [run_id])}


def plan_assignments(
    database: sqlite3.Connection,
    run_id: int,
    tracklets: Sequence[Tracklet],
    tracks: Sequence[LinkedTrack],
    groups: Sequence[Sequence[LinkedTrack]],
    min_number: int,
) -> tuple[dict[LinkedTrack, int], dict[int, Assignment]]:
    """Each track's number, and the assignments that change.

    A track keeps any earlier number. A new number is at least `min_number`, and was never issued.
    """
    stored = read_assignments(database, run_id)
    issued = f"SELECT number FROM issued_numbers UNION ALL SELECT track FROM {ASSIGNMENTS}"
    (highest,) = database.execute(f"SELECT coalesce(max(number), 0) FROM ({issued})").fetchone()
    unused, by_number = count(max(highest + 1, min_number)), dict[int, LinkedTrack]()
    for track in tracks:
        earlier = stored.get(track.id, Assignment()).track
        by_number[earlier if earlier and earlier not in by_number else next(unused)] = track
    numbers = {track: number for number, track in by_number.items()}
    group_numbers = {track: numbers[group[0]] for group in groups for track in group}
    # Another process may have added and numbered further tracklets, which stay as they are.
    planned = {each.id: Assignment() for each in tracklets if each.id in stored}
    for track in tracks:
        for tracklet in track.tracklets:
            is_selected = any(each in track.keyframes for each in tracklet.keyframes)
            planned[tracklet.id] = Assignment(numbers[track], group_numbers.get(track), is_selected)
    return numbers, {key: new for key, new in planned.items() if new != stored.get(key)}
