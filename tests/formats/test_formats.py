"""Files of each format version, as the release that fixed it wrote them. Never write them anew.

They hold synthetic people. Each model has a small stream of every back end. `expected.json` has the
gallery's people. `expected-ratios.json` has each model's calibrated score for every pair of the
gallery's faces, one face enrolled at a time, as the code that wrote that model computed it.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from jaxpose.errors import DataError
from jaxpose.frontend.alignment.portraits import Portrait
from jaxpose.gallery import database
from jaxpose.gallery.templates import load_gallery
from jaxpose.recognition import load_model
from jaxpose.recognition.storage import model_file
from jaxpose.videos import TrackFile, enroll_tracks, schema, score_tracks

HERE = Path(__file__).parent


def read_json(name):
    return json.loads((HERE / name).read_text("utf-8"))


def test_the_current_versions_have_a_sample():
    assert (HERE / f"model-{model_file.VERSION}.safetensors").exists()
    assert (HERE / f"gallery-{database.FORMAT.version}.db").exists()
    assert (HERE / f"tracks-{schema.FORMAT.version}.db").exists()


@pytest.mark.parametrize("name", ["tracks-1.db", "tracks-2.db", "tracks-3.db"])
def test_a_tracks_file_opens_completely(name, recognizer, gallery, tmp_path):
    file = TrackFile(shutil.copy(HERE / name, tmp_path))
    assert len(file.list_runs()) == 1  # Before any write, which migrates the file.
    (added,) = enroll_tracks(recognizer, file, "Ann", tmp_path / "g.db", groups=[2]).outcomes
    assert len(added.faces) == 2
    (result,) = score_tracks(recognizer, file, gallery, keep_boxes=True)
    assert (result.source, result.excerpt, result.complete) == ("two.mp4", (0.25, None, 4), True)
    assert [(t.identity, t.start, t.end, list(t.boxes)) for t in result.tracks] == [
        ("p0", 0.25, 0.75, [0, 1]),
        (None, 0.25, 0.75, [0, 1]),
    ]


@pytest.mark.parametrize("name", ["model-1", "model-2"])
@pytest.mark.parametrize("gallery_name", ["gallery-1.db", "gallery-2.db"])
def test_a_model_and_a_gallery_open_with_unchanged_scores(name, gallery_name, tmp_path):
    file = database.GalleryFile(shutil.copy(HERE / gallery_name, tmp_path))
    people, model = file.people(), load_model(HERE / f"{name}.safetensors")
    assert {p.name: list(p.sources) for p in people} == read_json("expected.json")["people"]
    stored = file.read_faces([face for person in people for face in person.faces])
    faces = [Portrait.decode(face).restore_face() for face in stored.values()]
    assert model.score(faces, load_gallery(model, file)).argmax(1).tolist() == [0, 0, 1]

    model_file.save_model(model, tmp_path / "saved-again")
    model = load_model(tmp_path / "saved-again")
    each = model.build_gallery(model.embed_faces(faces), [0, 1, 2])
    expected = read_json("expected-ratios.json")[name]
    np.testing.assert_allclose(model.score(faces, each), expected, rtol=0.01, atol=0.02)


def test_version_1_of_a_gallery_keeps_face_ids_and_names_that_differ_only_in_case(tmp_path):
    path = Path(shutil.copy(HERE / "gallery-1.db", tmp_path))
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE people SET name = iif(id = 1, 'Ben', 'ben')")
        connection.execute("UPDATE people SET key = name")
    content, file = path.read_bytes(), database.GalleryFile(path)
    upper, lower = file.people()
    assert path.read_bytes() == content
    with pytest.raises(DataError, match="could be 'Ben' or 'ben'"):
        file.remove(["BEN"])
    assert file.remove(["ben"]) == len(lower.faces) and file.people() == [upper]
    assert file.remove(["BEN"], face_ids=upper.faces[:1]) == 1
