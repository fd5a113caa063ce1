"""No output destroys a file, and every output replaces an earlier one of its kind."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from jaxpose.cli.common.models import ModelChoice


@pytest.fixture(autouse=True)
def originals(run, portraits, gallery_file, clip):
    shutil.copytree(portraits, "people")
    shutil.copytree(portraits / "p0", "elsewhere")
    Path("people/linked").symlink_to(Path("elsewhere").absolute())
    shutil.copy(gallery_file, "g.db")
    for name in "ab":
        shutil.copy(portraits / "p0/front.jpg", f"{name}.jpg")
        shutil.copy(clip, f"{name}.mp4")
    Path("own.json").write_text('{"results": [1, 2]}')
    Path("own.csv").write_text("source,identity\na.jpg,Ada\n")
    Path("own.html").write_text("<!doctype html><title>Holiday</title>")
    np.savez("own.npz", vectors=np.eye(2), identities=[0, 1])
    Path("locked.json").touch(0o444)
    Path("locked").mkdir(0o555)


def read_files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("identify --gallery people --csv a.jpg b.jpg", "not an earlier CSV result"),
        ("identify --gallery people --csv own.csv b.jpg", "not an earlier CSV result"),
        ("identify --gallery people --json g.db b.jpg", "not an earlier JSON result"),
        ("verify --json own.json a.jpg b.jpg", "not an earlier JSON result"),
        ("inspect --picture a.jpg b.jpg", "not an earlier picture"),
        ("recognize --gallery people --annotate a.mp4 b.mp4", "not an earlier annotated video"),
        ("recognize --gallery people --tracks-csv a.mp4 b.mp4", "not an earlier CSV result"),
        ("recognize --gallery people --report own.html b.mp4", "not an earlier report"),
        ("recognize --gallery people --tracks a.mp4 b.mp4", "not a tracks file"),
        ("recognize --gallery people --tracks g.db b.mp4", "not a jaxpose tracks file"),
        ("recognize --gallery people --thumbnails a.mp4 b.mp4", "not a writable directory"),
        ("enroll --gallery a.jpg b.jpg", "not a gallery file"),
        ("gallery list --gallery g.db --json a.jpg", "not an earlier gallery listing"),
        ("train people --config lite --out g.db", "not an earlier model"),
        ("identify a.jpg --gallery people --json --csv", "looks like an option"),
        ("identify a.jpg --gallery people --json locked.json", "read-only"),
        ("identify a.jpg --gallery people --json locked/r.json", "not a writable directory"),
        ("identify a.jpg --gallery people --json r --csv ./R", "two outputs"),
        ("identify a.jpg --gallery people --json - --csv -", "two outputs"),
        ("identify a.jpg --gallery people --json r --csv r/r.csv", "two outputs"),
        ("recognize a.mp4 --gallery people --json r --thumbnails r", "two outputs"),
        ("recognize a.mp4 --gallery people --thumbnails people/thumbs", "inside the gallery"),
        ("recognize a.mp4 --gallery people --thumbnails elsewhere/thumbs", "inside the gallery"),
        ("identify a.jpg --gallery people --csv people/r.csv", "inside the gallery"),
    ],
)
def test_an_unsafe_output_is_rejected_before_any_work(run, monkeypatch, command, cause):
    monkeypatch.setattr(ModelChoice, "load", lambda _: pytest.fail("the model was loaded"))
    before = read_files()
    status, _, (error,) = run(*command.split())
    assert (status, read_files()) == (1, before) and cause in error


def test_extract_does_not_replace_other_vectors(run):
    status, _, (error,) = run("extract", "people", "--config", "lite", "--out", "own.npz")
    assert status == 1 and "not an earlier file from 'extract'" in error


@pytest.mark.parametrize(
    "command",
    [
        "identify a.jpg --gallery g.db --json r.json --csv r.csv",
        "inspect a.jpg --picture r.png",
        "inspect a.jpg --picture r.jpg",
        "gallery list --gallery g.db --json r.json",
        "extract people --config lite --out r.npz",
        "recognize a.mp4 --gallery g.db --json out/r.json --csv r.csv --tracks-csv t.csv "
        "--report r.html --annotate r.mp4 --tracks t --thumbnails out",
    ],
)
def test_a_rerun_replaces_its_own_outputs(run, command):
    assert [run(*command.split())[::2] for _ in range(2)] == [(0, [])] * 2
