"""What `recognize` prints and saves of each video."""

import hashlib
import threading
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from jaxpose._io.files import make_safe_stem, write_privately
from jaxpose._io.formatting import format_count, format_time
from jaxpose.cli.common.runtime import describe_devices
from jaxpose.cli.output import kinds
from jaxpose.cli.output.faces import (
    ANSWER_COLUMNS,
    ANSWER_HEADINGS,
    format_answer_cells,
    make_answer_fields,
    make_answer_row,
)
from jaxpose.cli.output.plan import STANDARD_OUTPUT, Output, choose_partial_path
from jaxpose.cli.output.terminal import print_error
from jaxpose.cli.output.writer import ResultWriter, save_csv
from jaxpose.recognition import Gallery
from jaxpose.videos import Group, Presence, Track, TrackFile, TrackKeyframe, VideoResult
from jaxpose.videos.report import make_thumbnail, write_report

_PERSON_COLUMNS = (
    "identity",
    "seen",
    "seconds",
    "first",
    "last",
    "intervals",
    "best_time",
    "thumbnail",
    "near_misses",
    "unjudged_tracks",
    "watched_from",
    "watched_to",
)
_TRACK_COLUMNS = ("source", "track", "group", "start", "end", "frames", *ANSWER_COLUMNS)
_SHOWN_INTERVALS, _SHOWN_GROUPS, _SHOWN_NAMES = 3, 10, 30


class Outputs(NamedTuple):
    json: str | None
    csv: str | None
    tracks_csv: str | None
    report: Path | None
    thumbnails: Path | None
    annotate: Path | None

    def list_planned(self) -> list[Output]:
        """Each output with its kind, for `check_outputs`."""
        return [
            Output(self.json, kinds.JSON_RESULT),
            Output(self.csv, kinds.CSV_RESULT),
            Output(self.tracks_csv, kinds.CSV_RESULT),
            Output(self.report, kinds.HTML_REPORT),
            Output(self.thumbnails, kinds.DIRECTORY),
            Output(self.annotate, kinds.ANNOTATED_VIDEO),
        ]


def write_results(
    searches: Iterable[VideoResult],
    outputs: Outputs,
    model: str,
    file: TrackFile,
    gallery: Gallery,
    stop: threading.Event,
) -> tuple[list[VideoResult], int]:
    """Print each result as it arrives, and then save the files. Returns the exit status too."""
    is_quiet, results = outputs.tracks_csv == STANDARD_OUTPUT, []
    report = ResultWriter(model, outputs.json, outputs.csv, _PERSON_COLUMNS, is_quiet)
    for result in searches:
        _add_result(report, result, file, outputs.thumbnails)
        results.append(result)

    def choose_path[Name: (str, Path)](path: Name) -> Name:
        """A partial result replaces no earlier one."""
        if (chosen := choose_partial_path(path) if stop.is_set() else path) != path:
            print_error(f"{path} is kept as it was; the partial result is in {chosen}")
        return chosen

    json_file, csv_file = (path and choose_path(path) for path in (outputs.json, outputs.csv))
    status = replace(report, json_file=json_file, csv_file=csv_file).save_files()
    if outputs.tracks_csv:
        tracks = ((result.source, track) for result in results for track in result.tracks)
        rows = (
            [source, *_make_track_fields(t).values(), *make_answer_row(t)] for source, t in tracks
        )
        save_csv(choose_path(outputs.tracks_csv), [_TRACK_COLUMNS, *rows])
    if outputs.report:
        write_report(choose_path(outputs.report), results, file, gallery)
    return results, status


def _add_result(
    report: ResultWriter, result: VideoResult, file: TrackFile, thumbnails: Path | None
) -> None:
    # A video that could not be read says nothing about who is absent.
    people = [(p, _save_thumbnail(p, file, thumbnails)) for p in result.people if result.frames]
    report.add(
        result.source,
        result.damage,
        frames=result.frames,
        complete=result.complete,
        start=result.excerpt.start,
        end=round(result.end, 3),
        min_face=round(result.min_face),
        unjudged=result.unjudged,
        people=[_make_person_fields(*pair) for pair in people],
        groups=list(map(_make_group_fields, result.groups)),
        tracks=[_make_track_fields(track) | make_answer_fields(track) for track in result.tracks],
    )
    totals = sum(result.unjudged.values()), result.excerpt.start, round(result.end, 3)
    report.add_rows([[*_make_person_row(*pair), *totals] for pair in people])
    if result.frames:
        _print_result(report, result)


def _save_thumbnail(person: Presence, file: TrackFile, directory: Path | None) -> str | None:
    """Its name includes a hash of its content, so that it replaces no other file."""
    if not (directory and person.best):
        return None
    content = make_thumbnail(file, person.best)
    name = f"{make_safe_stem(person.identity)}-{hashlib.sha256(content).hexdigest()[:10]}.jpg"
    write_privately(directory / name, content)
    return str(directory / name)


def _print_result(report: ResultWriter, result: VideoResult) -> None:
    seen = [(person, person.best) for person in result.people if person.best]
    report.show(
        f"{result.title}: {len(seen)} of {len(result.people)} seen, from "
        f"{format_count(len(result.tracks), 'track')} in {format_count(result.frames, 'frame')}"
        f"{'' if result.complete else ', incomplete'}, on {describe_devices()}",
        ("who", "time", "best at", "when"),
        [
            [p.identity, format_time(p.seconds), format_time(best.time), _abbreviate_intervals(p)]
            for p, best in seen
        ],
    )
    if absent := [person for person in result.people if not person.seen]:
        names = [p.identity + " (near miss)" * bool(p.near_misses) for p in absent]
        report.show(f"Not seen: {_abbreviate_list(names, _SHOWN_NAMES)}")
    if unknown := result.unknown:
        longest = f", the longest {_SHOWN_GROUPS}" * (len(unknown) > _SHOWN_GROUPS)
        rows = [
            [
                str(group.number),
                format_time(group.seconds),
                *format_answer_cells(group)[1:],
                _abbreviate_intervals(group),
            ]
            for group in unknown[:_SHOWN_GROUPS]
        ]
        headings = "group", "time", *ANSWER_HEADINGS[1:], "when"
        report.show(f"{format_count(len(unknown), 'unknown face')}{longest}:", headings, rows)
    report.show(result.caveat)


def _abbreviate_list(items: list[str], max_count: int) -> str:
    return ", ".join(items[:max_count]) + f" and {len(items) - max_count} more" * (
        len(items) > max_count
    )


def _format_intervals(tracked: Presence | Group) -> list[str]:
    return [f"{format_time(start)} to {format_time(end)}" for start, end in tracked.intervals]


def _abbreviate_intervals(tracked: Presence | Group) -> str:
    return _abbreviate_list(_format_intervals(tracked), _SHOWN_INTERVALS)


def _make_time_fields(tracked: Presence | Group) -> dict[str, object]:
    intervals = [[round(start, 3), round(end, 3)] for start, end in tracked.intervals]
    return {"seconds": round(tracked.seconds, 3), "intervals": intervals}


def _make_keyframe_fields(keyframe: TrackKeyframe) -> dict[str, object]:
    return {"track": keyframe.track, "time": round(keyframe.time, 3), "box": list(keyframe.box)}


def _make_person_fields(person: Presence, picture: str | None) -> dict[str, object]:
    return {
        "identity": person.identity,
        "seen": person.seen,
        **_make_time_fields(person),
        "best": person.best and _make_keyframe_fields(person.best),
        "thumbnail": picture,
        "near_misses": [group.number for group in person.near_misses],
    }


def _make_person_row(person: Presence, picture: str | None) -> list[object]:
    times: list[float | None] = [None] * 3
    if person.best:
        times = [
            round(t, 3) for t in (person.intervals[0][0], person.intervals[-1][1], person.best.time)
        ]
    answer = person.identity, "yes" if person.seen else "no", round(person.seconds, 3)
    return [
        *answer,
        *times[:2],
        "; ".join(_format_intervals(person)),
        times[2],
        picture,
        len(person.near_misses),
    ]


def _make_group_fields(group: Group) -> dict[str, object]:
    fields = {"group": group.number, **make_answer_fields(group), **_make_time_fields(group)}
    return fields | {
        "best": _make_keyframe_fields(group.best),
        "near_miss": group.near_miss,
        "flaw": group.flaw,
    }


def _make_track_fields(track: Track) -> dict[str, object]:
    times = {"start": round(track.start, 3), "end": round(track.end, 3)}
    return {"track": track.number, "group": track.group, **times, "frames": track.frames}
