import json
import shutil
import sqlite3
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

from jaxpose.frontend.finding import find_subject
from jaxpose.frontend.media.encoding import write_video
from jaxpose.frontend.media.photos import write_photo
from jaxpose.frontend.media.picture import Picture
from jaxpose.frontend.synthetic import person
from jaxpose.frontend.synthetic.scenes import Appearance, render_scene
from jaxpose.gallery import templates
from jaxpose.gallery.database import GalleryFile
from jaxpose.gallery.enrolment import enroll
from jaxpose.gallery.templates import load_gallery
from jaxpose.recognition import load_model, matcher

OTHER_MODEL = Path(__file__).parents[1] / "formats" / "model-1.safetensors"
PROBES = [find_subject(Picture(person(seed).draw(yaw))) for seed, yaw in [(0, 5), (1, -40), (7, 0)]]


def list_people(run):
    people = json.loads(run("gallery", "list", "--gallery", "g.db", "--json", "-")[1])["people"]
    return {each["identity"]: each["faces"] for each in people}


def identify_people(run, photo, gallery="g.db"):
    write_photo("probe.png", photo)
    (result,) = json.loads(run("identify", "probe.png", "--gallery", gallery, "--json", "-")[1])[
        "results"
    ]
    return [face["identity"] for face in result["faces"]]


@pytest.mark.parametrize(
    "model",
    [None, pytest.param(OTHER_MODEL, marks=pytest.mark.slow)],
    ids=["default", "every back end"],
)
def test_a_file_scores_as_its_photos_did_once_they_are_gone(
    recognizer, portraits, tmp_path, model, monkeypatch
):
    photos, searcher = shutil.copytree(portraits, tmp_path / "photos"), load_model(model)
    write_photo(photos / "p1/large.jpg", person(1).draw(40, 1400)[:, 380:])
    write_photo(photos / "p1/again.jpg", person(1).draw(-5))
    expected = searcher.score(PROBES, searcher.enroll(photos))
    monkeypatch.setattr(matcher, "_GROUP", 2)
    np.testing.assert_allclose(searcher.score(PROBES, searcher.enroll(photos)), expected, atol=2e-3)
    enroll(recognizer, photos, tmp_path / "g")
    shutil.rmtree(photos)
    for _ in ("made", "cached"):
        evidence = searcher.score(PROBES, load_gallery(searcher, tmp_path / "g"))
        np.testing.assert_allclose(evidence, expected, atol=0.05)
        monkeypatch.setattr(templates, "_make_template", None)


def test_a_read_only_file_serves_any_model(recognizer, portraits, tmp_path, monkeypatch):
    enroll(recognizer, portraits, tmp_path / "g")
    before, connect = (tmp_path / "g").read_bytes(), sqlite3.connect
    # File modes would not bind a superuser.
    monkeypatch.setattr(
        sqlite3, "connect", lambda at, *a, **k: connect(at.replace("=rw", "=ro"), *a, **k)
    )
    assert load_gallery(load_model(OTHER_MODEL), tmp_path / "g").names == ("p0", "p1", "p2")
    assert (tmp_path / "g").read_bytes() == before


def test_enrolment_is_idempotent_and_reports_look_alikes(run, portraits):
    add = partial(run, "enroll", "--gallery", "g.db")
    status, out, errors = add(portraits)
    assert (status, errors, out.count(": enrolled as p"), "Check" in out) == (0, [], 3, False)
    before = Path("g.db").read_bytes()
    status, out, _ = add(portraits)
    assert (status, out.count("already enrolled")) == (0, 3)
    status, _, (error_line,) = add(portraits / "p1/front.jpg", "--name", "Ann")
    assert status == 1 and error_line.endswith("this file is enrolled as p1")
    assert Path("g.db").read_bytes() == before

    write_photo("Ann.png", person(1).draw(10))
    write_photo("Bo.png", person(8).draw(10))
    write_photo("blank.png", np.zeros((99, 99, 3), np.uint8))
    status, out, errors = add("blank.png", "Ann.png", "missing.csv", "Bo.png")
    assert status == 1 and len(errors) == 2
    assert [line for line in out.splitlines() if "Check" in line] == [
        "Check Ann.png: enrolled as Ann, but strongly matches p1"
    ]
    assert list_people(run) == dict.fromkeys(["Ann", "Bo", "p0", "p1", "p2"], 1)


def test_a_video_of_one_person_is_enrolled_and_one_of_two_is_not(run, clip):
    write_video("Ann.mp4", render_scene([Appearance(person(5), 0, 0, 3, 45)]))
    write_video("cut.mp4", render_scene([Appearance(person(i), 0, i, i + 1, 9) for i in range(2)]))
    status, _, errors = run("enroll", "Ann.mp4", clip, "cut.mp4", "--gallery", "g.db")
    assert status == 1 and ["several people" in line for line in errors] == [True, True]
    assert list_people(run)["Ann"] >= 2 and len(list_people(run)) == 1
    assert identify_people(run, np.hstack([person(5).draw(8), person(6).draw(8)])) == ["Ann", None]


def test_names_stay_text_through_rename_export_and_remove(run, portraits):
    names = ["=1+1", "../x", "'=O'Neil <b>, 민수"]
    run("enroll", portraits, "--gallery", "g.db")
    for index, name in enumerate(names):
        assert run("gallery", "rename", f"p{index}", name, "--gallery", "g.db")[0] == 0
    assert run("gallery", "export", "--gallery", "g.db", "--out", "deep/out")[0] == 0
    assert [path.name for path in Path("deep").iterdir()] == ["out"]
    assert Path("deep/out").stat().st_mode & 0o077 == 0
    assert ",'=1+1," in Path("deep/out/manifest.csv").read_text("utf-8-sig")
    assert "already holds" in run("gallery", "export", "--gallery", "g.db", "--out", "deep")[2][0]
    photo = np.hstack([person(seed).draw(8) for seed in range(3)])
    assert (
        identify_people(run, photo) == identify_people(run, photo, "deep/out/manifest.csv") == names
    )

    file = GalleryFile("g.db")
    (face,) = file.read_faces(file.people()[-1].faces).values()
    assert min(cv2.imdecode(np.frombuffer(face.crop, np.uint8), 1).shape[:2]) > 300
    assert run("gallery", "remove", "=1+1", "--gallery", "g.db")[0] == 0
    content = Path("g.db").read_bytes()
    assert not any(face.crop[at : at + 32] in content for at in range(99, len(face.crop) - 99, 999))
    assert b"=1+1" not in content and identify_people(run, photo) == [None, *names[1:]]


def test_one_command_clears_the_cache_of_faces_and_nothing_else(run, portraits, monkeypatch):
    monkeypatch.setenv("JAXPOSE_CACHE", "kept")
    write_photo("kept/landmarks-of-paris/mine.png", person(0).draw())
    assert run("extract", portraits, "--out", "x.npz")[0] == 0
    assert len(list(Path("kept").glob("landmarks-*/*"))) == 4
    assert run("clear-cache")[0] == 0
    assert [path.name for path in Path("kept").rglob("*")] == ["landmarks-of-paris", "mine.png"]
