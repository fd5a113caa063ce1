import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from jaxpose.errors import MediaError, StorageError
from jaxpose.frontend.media.photos import write_photo
from jaxpose.frontend.media.video import Video
from jaxpose.frontend.synthetic import person
from jaxpose.gallery.database import GalleryFile
from jaxpose.videos import Excerpt, TrackFile, extraction, recognize_video, score_tracks

KILLED_IN_THE_THIRD_SEGMENT = """
import os, signal, sys
from jaxpose.cli import main
from jaxpose.videos import track_file, extraction
extraction.SEGMENT_SECONDS, insert_row = 1, track_file._insert_row
def insert_and_kill(database, table, *row):
    row_id = insert_row(database, table, *row)
    return os.kill(os.getpid(), signal.SIGKILL) if table == "passages" and row[1] >= 2 else row_id
track_file._insert_row = insert_and_kill
main(sys.argv[1:])
"""


def run_recognize(run, *arguments):
    status, out, errors = run("recognize", *arguments, "--json", "-")
    assert (status, errors) == (0, [])
    return json.loads(out)["results"]


def list_spans(result):
    return [(track.identity, track.start, track.end, track.frames) for track in result.tracks]


@pytest.fixture
def frames_read(monkeypatch):
    times, frames = [], Video.__iter__
    monkeypatch.setattr(Video, "__iter__", lambda v: (times.append(f.time) or f for f in frames(v)))
    return times


@pytest.mark.slow
def test_a_killed_run_resumes_and_ends_the_same(run, party, portraits, monkeypatch, frames_read):
    monkeypatch.setattr(extraction, "SEGMENT_SECONDS", 1)
    arguments = party, "--gallery", portraits, "--fps", "4", "--tracks", "t"
    command = [sys.executable, "-c", KILLED_IN_THE_THIRD_SEGMENT, "recognize", *arguments]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert run("recognize", "t", "--gallery", portraits)[2] == [f"jaxpose: {party}: interrupted"]
    resumed = run_recognize(run, *arguments)
    assert frames_read == [index / 4 for index in range(7, 20)]
    assert resumed == run_recognize(run, *arguments[:-2]) and len(resumed[0]["groups"]) == 3
    assert [(path.name, path.stat().st_mode & 0o777) for path in Path().iterdir()] == [("t", 0o600)]


def test_segments_and_a_stop_split_no_track(recognizer, gallery, party, saved, monkeypatch):
    monkeypatch.setattr(extraction, "SEGMENT_SECONDS", 0.7)
    stop = threading.Event()

    def report_progress(task, done, total):
        if done > 1.7:
            stop.set()

    with TrackFile() as file:
        part = recognize_video(
            recognizer, party, gallery, tracks=file, progress=report_progress, stop=stop
        )
        whole = recognize_video(recognizer, party, gallery, tracks=file)
    assert (part.damage, part.frames, whole.damage, whole.frames) == ("interrupted", 14, None, 40)
    assert list_spans(whole) == list_spans(*score_tracks(recognizer, TrackFile(saved), gallery))


def test_a_video_is_known_by_its_content(run, party, clip, saved, portraits, frames_read):
    shutil.copy(saved, "t")
    shutil.copy(party, "v.mp4")
    arguments = "v.mp4", "--gallery", portraits, "--tracks", "t"
    assert run_recognize(run, *arguments)[0]["frames"] == 40 and not frames_read
    shutil.copy(clip, "v.mp4")
    assert run_recognize(run, *arguments)[0]["frames"] == len(frames_read) == 24
    assert run_recognize(run, *arguments, "--end", "0:01")[0]["frames"] == 12
    assert [result["frames"] for result in run_recognize(run, "t", *arguments[1:3])] == [40, 24, 12]


@pytest.mark.parametrize("kind", ["--track", "--group"])
def test_an_enrolled_stranger_is_named_without_the_video(run, saved, portraits, frames_read, kind):
    shutil.copy(saved, "t")
    run("enroll", portraits, "--gallery", "g.db")
    (stranger,) = (
        g for g in run_recognize(run, "t", "--gallery", "g.db")[0]["groups"] if not g["identity"]
    )
    command = "enroll", "t", kind, stranger["group"], "--gallery", "g.db", "--name"
    assert run(*command, "Ann")[1].startswith(f"party.mp4, {kind[2:]} 2: enrolled as Ann\nAdded")
    assert "already" in run(*command, "Ann")[1] and "enrolled as Ann" in run(*command, "Bo")[2][0]
    people = {p["identity"]: p for p in run_recognize(run, "t", "--gallery", "g.db")[0]["people"]}
    assert people["Ann"]["intervals"] == stranger["intervals"] == [[0, 1], [2.5, 4]]
    assert people["p0"]["seen"] and not people["p2"]["seen"] and not frames_read
    assert set(GalleryFile("g.db").people()[0].sources) == {f"party.mp4, {kind[2:]} 2"}


def test_a_group_that_matches_another_person_is_reported(run, saved, gallery_file):
    arguments = shutil.copy(saved, "t"), "--gallery", shutil.copy(gallery_file, "g.db")
    assert "strongly matches p0" in run("enroll", *arguments, "--group", 1, "--name", "Ann")[1]


def test_a_run_goes_on_once_its_disk_is_back(recognizer, gallery, tmp_path):
    for index in range(30):
        write_photo(tmp_path / "frames" / f"{index}.jpg", person(index // 20).draw(side=200))

    def move_directory(*_):
        if not (tmp_path / "away").exists():
            (tmp_path / "frames").rename(tmp_path / "away")

    search = partial(recognize_video, recognizer, tmp_path / "frames", gallery)
    with TrackFile(tmp_path / "t", create=True) as file:
        assert "no such file" in search(tracks=file, progress=move_directory).damage
        (tmp_path / "away").rename(tmp_path / "frames")
        assert (result := search(tracks=file)).complete and result.frames == 30
        assert [track.identity for track in result.tracks] == ["p0", "p1"]
        with pytest.raises(MediaError, match="no frame"):
            search(tracks=file, excerpt=Excerpt(start=9))
        assert len(file.list_runs()) == 1


def test_two_runs_cannot_add_the_same_segment(saved, tmp_path):
    file = TrackFile(shutil.copy(saved, tmp_path))
    (run,) = file.list_runs()
    stale = run._replace(checkpoint=run.checkpoint._replace(frame_count=0))
    with pytest.raises(StorageError, match="another run"):
        file.append_segment(stale, [], {}, {}, run.checkpoint)


@pytest.mark.parametrize(
    ("change", "arguments", "cause"),
    [
        ("PRAGMA user_version = 4", "recognize t", "upgrade jaxpose"),
        ("DELETE FROM signatures; UPDATE crops SET crop = x'00'", "recognize t", "checksum"),
        ("UPDATE videos SET bookmark = '[1,'", "recognize t", "damaged tracks file"),
        ("", "recognize t --fps 5", "give it alone"),
        ("", "recognize t --csv t", "one of the inputs"),
        ("", "recognize v.mp4 --tracks v.mp4", "one of the inputs"),
        ("", "recognize v.mp4 --tracks g.db", "one of the inputs"),
        ("", "recognize v.mp4 --tracks notes.txt", "not a tracks file"),
        ("", "recognize v.mp4 --start 1:00", "no frame from that start"),
        ("", "recognize v.mp4 --start 3 --end 2", "before the end"),
        ("", "recognize v.mp4 --start 99999999999999999999", "before the end"),
        ("", "recognize v.mp4 --start soon", "give seconds"),
        ("", "recognize v.mp4 --report notes.txt", ".html"),
        ("", "recognize v.mp4 --thumbnails notes.txt", "not a writable directory"),
        ("", "enroll t --name Ann", "--track or --group"),
        ("", "enroll t --track 1", "--name"),
        ("", "enroll t --track 1 --track 99 --name Ann", "no track or group 99"),
        ("", "enroll g.db --track 1 --name Ann", "one of the inputs"),
    ],
)
def test_bad_input_gives_one_error_line_and_modifies_no_file(
    run, party, saved, gallery_file, change, arguments, cause
):
    for source, name in ((saved, "t"), (party, "v.mp4"), (gallery_file, "g.db")):
        shutil.copy(source, name)
    Path("notes.txt").write_text("notes")
    with closing(sqlite3.connect("t")) as database:
        database.executescript(change)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, (error_line,) = run(*arguments.split(), "--gallery", "g.db")
    assert status != 0 and cause in error_line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
