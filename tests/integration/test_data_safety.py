"""Real processes that are killed, interrupted, short of disk, or at work at the same time."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from jaxpose.frontend.media.photos import write_photo
from jaxpose.frontend.synthetic import person
from jaxpose.gallery.database import GalleryFile

ROOT = Path(__file__).parents[2]
INTERRUPTED_AT_FRAME_15 = """
import os, signal, sys
from jaxpose.cli import main
from jaxpose.frontend.tracking import tracker as tracking
follow_frame = tracking._Tracker.follow_frame
def interrupt_and_follow(tracker, frame):
    if frame.index == 15:
        os.kill(os.getpid(), signal.SIGINT)
    return follow_frame(tracker, frame)
tracking._Tracker.follow_frame = interrupt_and_follow
sys.exit(main(sys.argv[1:]))
"""
BLOCKED_IN_SQLITE = """
import signal, sqlite3
from jaxpose.cli import clear_cache, main
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
def block(*_):
    print("blocking", flush=True)
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
    sqlite3.connect("").execute(endless)
clear_cache.print_message = block
main(["clear-cache"])
"""
WITHOUT_SOCKETS = """
import json, os, sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and os._exit(9))
from jaxpose.cli import main
sys.exit(any(main(command) for command in json.loads(sys.argv[1])))
"""


def start_process(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


@contextmanager
def limit_file_size(size):
    """Writes beyond it fail, as on a full disk."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.slow
def test_kills_lose_no_enrolment_and_no_model():
    process = start_process(ROOT / "scripts" / "measure.py", "kills", "--kills", 4)
    out, errors = process.communicate()
    assert (process.returncode, out.count("'kills': 4")) == (0, 3), out + errors


@pytest.mark.slow
def test_two_enrol_while_a_third_recognises(run, portraits, training_directory):
    run("enroll", portraits, "--gallery", "g.db")
    directories = sorted(training_directory.iterdir())
    for name, some in (("a", directories[:4]), ("b", directories[2:6])):
        rows = [f"{photo},{directory.name}" for directory in some for photo in directory.iterdir()]
        Path(f"{name}.csv").write_text("\n".join(["path,identity", *rows]))
    writers = [
        start_process("-m", "jaxpose", "enroll", f"{name}.csv", "--gallery", "g.db")
        for name in "ab"
    ]
    while any(writer.poll() is None for writer in writers):
        status, out, _ = run(
            "identify", portraits / "p1/front.jpg", "--gallery", "g.db", "--json", "-"
        )
        assert (status, json.loads(out)["results"][0]["faces"][0]["identity"]) == (0, "p1")
    assert [(writer.communicate()[1], writer.returncode) for writer in writers] == [("", 0)] * 2
    assert [len(each.faces) for each in GalleryFile("g.db").people()] == [1, 1, *[5] * 6, 1]


def test_ctrl_c_keeps_the_results_so_far(portraits, clip, tmp_path):
    options = "--gallery", portraits, "--json", tmp_path / "r.json", "--csv", tmp_path / "r.csv"
    process = start_process("-c", INTERRUPTED_AT_FRAME_15, "recognize", clip, clip, *options)
    assert process.communicate()[1] == f"jaxpose: {clip}: interrupted\n" * 2
    first, second = json.loads((tmp_path / "r.json").read_text())["results"]
    assert process.returncode == 128 + signal.SIGINT and 15 < first["frames"] < 20
    assert [track["identity"] for track in first["tracks"]] == ["p0", None]
    assert (first["complete"], second["complete"], second["frames"]) == (False, False, 0)
    assert "p0" in (tmp_path / "r.csv").read_text("utf-8-sig")


def test_ctrl_c_leaves_an_earlier_result_and_saves_its_own_beside_it(run, portraits, clip):
    options = "--json", "r.json", "--csv", "r.csv", "--tracks-csv", "t.csv", "--report", "r.html"
    command = "recognize", clip, "--gallery", portraits, *options
    assert run(*command)[0] == 0
    Path("r.partial.json").write_text("from another run")
    before = read_files()
    errors = start_process("-c", INTERRUPTED_AT_FRAME_15, *command).communicate()[1]
    added = {str(path) for path in read_files().keys() - before.keys()}
    assert added == {"r.partial-2.json", "r.partial.csv", "t.partial.csv", "r.partial.html"}
    assert read_files().items() > before.items() and all(name in errors for name in added)
    (partial,) = json.loads(Path("r.partial-2.json").read_text())["results"]
    assert (partial["complete"], partial["tracks"][0]["identity"]) == (False, "p0")


def test_a_second_ctrl_c_ends_a_command_that_is_blocked_in_a_library():
    with start_process("-c", BLOCKED_IN_SQLITE) as process:
        try:
            assert process.stdout.readline() == "blocking\n"
            for _ in range(2):
                time.sleep(0.2)
                assert process.poll() is None
                process.send_signal(signal.SIGINT)
            assert process.wait(20) == 128 + signal.SIGINT
        finally:
            process.kill()


def test_a_full_disk_loses_no_person_and_gives_no_false_confirmation(run, portraits):
    run("enroll", portraits, "--gallery", "g.db")
    write_photo("Ann.png", person(8).draw())
    before = read_files()
    with limit_file_size(len(before[Path("g.db")]) + 9000):
        status, out, (error_line,) = run("enroll", "Ann.png", "--gallery", "g.db")
    assert (status, out, "cannot write g.db" in error_line, read_files()) == (1, "", True, before)


def test_a_full_disk_leaves_the_earlier_report_and_video(run, portraits, clip):
    random, people = np.random.default_rng(0), np.arange(60) // 3
    rows = [
        f"p{i},{a},t{b},{b},{random.normal(a == b)}"
        for i, a in enumerate(people)
        for b in range(20)
    ]
    heading = "probe_template_id,probe_subject_id,bio_ref_template_id,bio_ref_subject_id,score"
    Path("s.csv").write_text("\n".join([heading, *rows]))
    for command in (
        ("metrics", "s.csv", "--out", "report"),
        ("recognize", clip, "--gallery", portraits, "--annotate", "out.mp4"),
    ):
        assert run(*command)[0] == 0
        before = read_files()
        with limit_file_size(20_000):
            status, _, (error_line,) = run(*command)
        assert (status, "cannot write" in error_line, read_files()) == (1, True, before)


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_a_private_file_stays_private_when_it_is_replaced(run, portraits):
    Path("r.json").touch(0o600)
    run("inspect", portraits / "p0/front.jpg", "--json", "r.json")
    assert Path("r.json").stat().st_mode & 0o777 == 0o600 and Path("r.json").stat().st_size


@pytest.mark.slow
def test_no_command_opens_a_socket(portraits, training_directory, clip, tmp_path):
    photo, file = portraits / "p0/front.jpg", ["--gallery", "g.db"]
    (tmp_path / "c.toml").write_text("[features.x]\nsize = [16, 16]\n[streams.s]\nfeature = 'x'")
    rows = [f"{p},{p.parent.name}" for p in sorted(training_directory.glob("p10[0-3]/*"))]
    (tmp_path / "m.csv").write_text("\n".join(["path,identity", *rows]))
    commands = [
        ["enroll", portraits, *file],
        ["identify", photo, *file],
        ["recognize", clip, *file, "--annotate", "a.mp4"],
        ["verify", photo, photo],
        ["inspect", photo, "--picture", "a.png"],
        ["gallery", "export", *file, "--out", "out"],
        ["extract", "m.csv", "--out", "x.npz"],
        ["train", "m.csv", "--config", "c.toml", "--out", "model"],
        ["evaluate", "default", "--model", "shipped", "--data", "m.csv", "--out", "report"],
        ["metrics", "report/scores/shipped.csv"],
    ]
    process = start_process("-c", WITHOUT_SOCKETS, json.dumps(commands, default=str), cwd=tmp_path)
    assert (process.communicate()[1], process.returncode) == ("", 0)
