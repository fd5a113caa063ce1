import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from jaxpose.cli.common.compilation_cache import MAX_CACHE_BYTES
from jaxpose.frontend.drawing import NAMED, UNKNOWN
from jaxpose.frontend.media.encoding import write_video
from jaxpose.frontend.media.photos import read_photo, write_photo
from jaxpose.frontend.media.video import Frame, Video
from jaxpose.frontend.synthetic import person
from jaxpose.recognition import load_model

SCRIPTS = Path(__file__).parents[2] / "scripts"


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def test_the_script_recognises_a_video_and_writes_every_output_quietly(clip, portraits, tmp_path):
    outputs = ["--json", "r.json", "--tracks-csv", "r.csv", "--annotate", "r.mp4"]
    command = [
        sys.executable,
        SCRIPTS / "recognize_video.py",
        clip,
        "--gallery",
        portraits,
        *outputs,
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines()[2].split()[:2] == ["p0", "0:02.0"]
    (result,) = json.loads((tmp_path / "r.json").read_text())["results"]
    tracks, head = result["tracks"], [result[k] for k in ("source", "error", "frames", "complete")]
    assert head == [str(clip), None, 24, True]
    assert [(t["start"], t["end"], t["identity"]) for t in tracks] == [
        (0, 2, "p0"),
        (0.75, 2, None),
    ]
    assert set(tracks[0]["candidates"][0]) == {"identity", "score", "probability"}
    assert [row["identity"] for row in read_csv(tmp_path / "r.csv")] == ["p0", ""]
    frames = list(Video(tmp_path / "r.mp4"))
    for colour, first in [(NAMED, 0), (UNKNOWN, 9)]:
        drawn = [(np.abs(f.pixels - np.array(colour)).max(-1) < 25).sum() > 100 for f in frames]
        assert drawn == [index >= first for index in range(24)]


def test_a_bad_photo_is_named_and_the_batch_goes_on(run, portraits):
    write_photo("good.png", person(1).draw(-35))
    Path("empty.jpg").touch()
    options = "--gallery", portraits, "--json", "-", "--top", 2, "--closed-set"
    status, out, errors = run("identify", "empty.jpg", "./good.png", *options)
    bad, good = json.loads(out)["results"]
    assert (status, errors) == (1, [f"jaxpose: empty.jpg: {bad['error']}"])
    (face,) = good["faces"]
    assert (good["source"], face["identity"], face["pose"]) == ("./good.png", "p1", "half-profile")
    assert (len(face["candidates"]), len(face["box"]), face["yaw"] < -20) == (2, 4, True)


def test_the_false_name_rate_moves_the_threshold(run, portraits):
    write_photo("probe.png", person(1).draw(-35))
    write_video("turned.mp4", (Frame(person(1).draw(-35), index / 4, 1 / 4) for index in range(3)))

    def get_answers(*rate):
        commands = [
            ("identify", "probe.png", "--gallery", portraits),
            ("recognize", "turned.mp4", "--gallery", portraits),
            ("verify", "probe.png", portraits / "p1/front.jpg"),
        ]
        photo, video, pair = (
            json.loads(run(*command, *rate, "--json", "-")[1])["results"][0] for command in commands
        )
        return photo["faces"][0]["identity"], video["tracks"][0]["identity"], pair["same"]

    assert get_answers() == ("p1", "p1", True)
    assert get_answers("--false-name-rate", 1e-9) == (None, None, False)
    assert run("verify", "probe.png", "probe.png", "--false-name-rate", 5)[0] == 2


def test_a_photo_that_cannot_be_enrolled_is_named_and_names_stay_text(run, portraits):
    shutil.copytree(portraits / "p0", "people/=1+[b]1")
    write_photo("people/pair.png", np.hstack([person(1).draw(), person(2).draw()]))
    probe = portraits / "p0" / "front.jpg"
    status, out, (error_line,) = run("identify", probe, "--gallery", "people", "--csv", "r.csv")
    assert (status, "pair.png: not enrolled: 2 faces" in error_line) == (1, True)
    assert "=1+[b]1" in out
    assert read_csv("r.csv")[0]["identity"] == "'=1+[b]1"


def test_verify_answers_both_ways(run, portraits):
    write_photo("turned.png", person(1).draw(35))
    assert run("verify", portraits / "p1/front.jpg", "turned.png")[1].startswith("same person")
    assert run("verify", portraits / "p1/front.jpg", portraits / "p0/front.jpg")[1].startswith(
        "different"
    )


def test_inspect_reports_and_draws_each_face(run):
    write_photo("four.png", np.hstack([person(0).draw(yaw) for yaw in (-70, -35, 0, 35)]))
    assert run("inspect", "four.png", "--json", "r.json", "--picture", "p.png")[0] == 0
    faces = json.loads(Path("r.json").read_text())["results"][0]["faces"]
    assert [face["pose"] for face in faces] == [
        "profile",
        "half-profile",
        "frontal",
        "half-profile",
    ]
    assert set(faces[0]) == {"box", "yaw", "pose"}
    assert (read_photo("p.png") == NAMED).all(-1).sum() > 4 * 400


@pytest.mark.slow
def test_a_model_trained_with_the_papers_config_serves_other_commands(
    run, training_directory, portraits
):
    status, out, _ = run("train", training_directory, "--config", "latent-fusion", "--out", "m")
    assert (status, "12 people" in out) == (0, True)
    assert "ranks frontal faces but cannot name them" in out
    write_photo("turned.png", person(2).draw(35))
    _, out, _ = run("identify", "turned.png", "--gallery", portraits, "--model", "m", "--json", "-")
    assert json.loads(out)["results"][0]["faces"][0]["candidates"][0]["identity"] == "p2"


@pytest.mark.slow
def test_the_gmm_config_serves_every_command(run, training_directory, portraits, clip):
    assert run("train", training_directory, "--config", "gmm-synthesis", "--out", "m")[0] == 0
    write_photo("turned.png", person(2).draw(15))
    results = {}
    for command, *inputs in [
        ("identify", "turned.png", "--gallery", portraits),
        ("recognize", clip, "--gallery", portraits),
        ("verify", "turned.png", portraits / "p2" / "front.jpg"),
        ("inspect", "turned.png", "--picture", "sheet.png"),
    ]:
        status, out, errors = run(command, *inputs, "--model", "m", "--json", "-")
        assert (status, errors) == (0, [])
        (results[command],) = json.loads(out)["results"]
    assert results["identify"]["faces"][0]["candidates"][0]["identity"] == "p2"
    tracks = results["recognize"]["tracks"]
    assert {track["candidates"][0]["identity"] for track in tracks if track["start"] == 0} == {"p0"}
    assert {track["identity"] for track in tracks} <= {"p0", None}
    # Training had no two frontal photos of a person to calibrate on, so it claims no evidence.
    assert (results["verify"]["same"], results["verify"]["score"]) == (False, 0)
    shutil.copytree(portraits, "more")
    write_photo("more/p0/turned.png", person(0).draw(40))
    model = load_model("m")
    plain, more = (model.identify(person(1).draw(40), model.enroll(g)) for g in (portraits, "more"))
    assert more == plain
    assert len(results["inspect"]["faces"]) == 1 and read_photo("sheet.png").any()


def test_demo_names_its_tracks_and_prints_the_synthetic_notice(run):
    status, out, errors = run("demo")
    assert (status, errors) == (0, [])
    assert "4 of 4 tracks match the truth" in out
    assert "synthetic" in out.splitlines()[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("recognize missing.mp4 --gallery people", "missing.mp4: no such file"),
        ("recognize notes.txt --gallery nowhere", "nowhere: no such file"),
        ("recognize v.mp4 --gallery people --annotate ./v.mp4", "is one of the inputs"),
        ("recognize v.mp4 v.mp4 --gallery people --annotate a.mp4", "one video"),
        ("recognize v.mp4", "--gallery"),
        ("identify a.png --gallery people --json people/p0/front.jpg", "is one of the inputs"),
        ("identify a.png --gallery people --json r --csv r", "two outputs"),
        ("identify a.png --gallery people --csv notes.txt/r.csv", "not a writable directory"),
        ("identify a.png --gallery people --model notes.txt", "not a jaxpose model"),
        ("identify a.png --gallery people --top 0", "--top"),
        ("identify a.png --gallery notes.txt --gallery people", "'--gallery': it is given 2 times"),
        ("gallery list --gallery=a --gallery=b", "'--gallery': it is given 2 times"),
        ("evaluate default --out r --set seed=1 --set seed=2", "sets seed twice"),
        ("verify people/p0/front.jpg notes.txt", "notes.txt: not a photo"),
        ("train people --out m", "at least 4 people"),
        ("train people --out m --checkpoint notes.txt", "not a directory"),
        ("train people --out m --hosts 2", "--coordinator goes with"),
        ("train people --out m --hosts 2 --coordinator here", "ADDRESS:PORT"),
        ("recognize v.mp4 --gallery people --device tpu", "JAX finds no TPU"),
        ("demo --out people", "already holds other files"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(run, portraits, clip, arguments, cause):
    shutil.copytree(portraits, "people")
    shutil.copy(clip, "v.mp4")
    Path("notes.txt").write_text("notes")

    def read_contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = read_contents()
    status, _, (error_line,) = run(*arguments.split())
    assert status != 0
    assert cause in error_line
    assert read_contents() == before


def test_help_imports_no_numerics():
    program = "import sys; from jaxpose.cli import main; main([]); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0


@pytest.mark.parametrize(("mode", "used"), [(0o700, True), (0o777, False)])
@pytest.mark.slow
def test_the_compilation_cache_is_private_bounded_and_repaired(portraits, tmp_path, mode, used):
    (directory := tmp_path / "compiled").mkdir()
    directory.chmod(mode)
    photos = sorted(portraits.glob("*/*"))[:2]

    def run_verify():
        command = [sys.executable, "-m", "jaxpose", "verify", *photos, "--json", "-"]
        environment = os.environ | {"JAXPOSE_CACHE": str(tmp_path)}
        done = subprocess.run(command, env=environment, capture_output=True, check=True)
        return done.stdout, done.stderr

    first, kept = run_verify(), list(directory.iterdir())
    assert (json.loads(first[0])["device"], first[1], bool(kept)) == ("cpu", b"", used)
    if used:
        entry = max(kept, key=lambda path: path.stat().st_size)
        entry.write_bytes(entry.read_bytes()[:100])
        assert run_verify() == first and entry.stat().st_size > 1000
        with (directory / "old-0-cache").open("wb") as old:
            old.truncate(MAX_CACHE_BYTES)
        entry.unlink()
        assert run_verify() == first and not (directory / "old-0-cache").exists()
