"""`--frontend`, and the name of a front end in a config."""

import json
import os
import subprocess
import sys
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

from jaxpose.errors import ConfigError
from jaxpose.frontend.alignment.portraits import Portrait
from jaxpose.frontend.cascade.finder import Cascade
from jaxpose.frontend.finding import DEFAULT_FRONT_END, FRONT_ENDS
from jaxpose.frontend.landmarks.neural import NeuralFrontEnd
from jaxpose.frontend.media.photos import write_photo
from jaxpose.frontend.synthetic import person
from jaxpose.gallery.database import GalleryFile
from jaxpose.gallery.templates import restore_face
from jaxpose.recognition import find_subjects, load_config, load_model, train

CASCADE = ("--frontend", "cascade")
CONFIG = """
frontend.name = "cascade"
features.pixels.warp = "piecewise"
streams.plda = { feature = "pixels", identity_factors = 8, within_factors = 4, ridge = 0.5 }
"""


def run_json(run, *arguments):
    status, out, err = run(*arguments, "--json", "-")
    assert (status, err) == (0, [])
    return json.loads(out)["results"][0]


@pytest.fixture
def cascade_alone(monkeypatch):
    for method in ("propose", "confirm", "follow"):
        monkeypatch.delattr(NeuralFrontEnd, method)


def test_every_command_takes_it(run, portraits, clip, cascade_alone, tmp_path, monkeypatch):
    # Another test may have cached the default front end's landmarks of these portraits.
    monkeypatch.setenv("JAXPOSE_CACHE", str(tmp_path / "cache"))
    write_photo("probe.png", person(1).draw(-25))
    (face,) = run_json(run, "inspect", "probe.png", *CASCADE, "--picture", "seen.png")["faces"]
    assert abs(face["yaw"] + 25) < 10
    assert run_json(run, "verify", "probe.png", portraits / "p1/front.jpg", *CASCADE)["same"]
    assert run("enroll", portraits, "--gallery", "g.db", *CASCADE)[0] == 0
    for gallery in (portraits, "g.db"):
        (face,) = run_json(run, "identify", "probe.png", "--gallery", gallery, *CASCADE)["faces"]
        assert face["identity"] == "p1"
    tracks = run_json(run, "recognize", clip, "--gallery", "g.db", *CASCADE)["tracks"]
    assert [(t["identity"], t["start"], t["end"]) for t in tracks] == [
        ("p0", 0, 2),
        (None, 0.75, 2),
    ]
    for _ in range(2):  # The second time from the cache.
        assert run("extract", portraits, "--out", f"{_}.npz", *CASCADE)[0] == 0
    np.testing.assert_array_equal(np.load("0.npz")["vectors"], np.load("1.npz")["vectors"])
    with pytest.raises(AttributeError):
        run("extract", portraits, "--out", "2.npz")


@pytest.mark.slow
def test_a_model_keeps_its_front_end_and_needs_no_network(
    run, training_directory, portraits, cascade_alone
):
    Path("own.toml").write_text(CONFIG)
    assert run("train", training_directory, "--config", "own.toml", "--out", "m")[::2] == (0, [])
    assert isinstance(load_model("m").front_end, Cascade)
    assert run("evaluate", "own.toml", "--data", training_directory, "--out", "report")[0] == 0
    assert (
        run("extract", training_directory / "p100/0.jpg", "--model", "m", "--out", "x.npz")[0] == 0
    )
    assert "cascade found" in np.load("x.npz")["notes"][-1]
    (error_line,) = run("evaluate", "default", "--data", "x.npz", "--out", "r", *CASCADE)[2]
    assert "no faces to find" in error_line
    write_photo("probe.png", person(1).draw(25))
    command = [sys.executable, "-m", "jaxpose", "identify", "probe.png", "--gallery", portraits]
    offline = os.environ | {"JAXPOSE_MODELS": "no-networks"}
    done = subprocess.run(
        [*command, "--model", "m", "--json", "-"], capture_output=True, env=offline
    )
    (face,) = json.loads(done.stdout)["results"][0]["faces"]
    assert face["candidates"][0]["identity"] == "p1"


@pytest.mark.parametrize(("enrols", "searches"), list(permutations(FRONT_ENDS, 2)))
def test_a_gallery_serves_the_other_front_end(
    run, recognizer, portraits, request, enrols, searches
):
    if "yunet" in (enrols, searches):
        request.getfixturevalue("yunet_file")
    run("enroll", portraits / "p1/front.jpg", "--gallery", "g.db", "--frontend", enrols)
    file = GalleryFile("g.db")
    (stored,) = file.read_faces(file.people()[0].faces).values()
    own, other = (restore_face(recognizer.with_front_end(n), stored) for n in (enrols, searches))
    np.testing.assert_array_equal(own.mesh, Portrait.decode(stored).landmarks.mesh)
    assert [own.hidden is None, other.hidden is None] == [
        enrols != "cascade",
        searches != "cascade",
    ]
    assert 0 < np.abs(own.mesh - other.mesh)[:, :2].mean() < 4


def test_faces_of_one_front_end_are_rejected_by_a_model_of_another(recognizer, portraits):
    subjects = find_subjects(portraits)
    with pytest.raises(ConfigError, match=f"found by {DEFAULT_FRONT_END.name}"):
        recognizer.with_front_end("cascade").enroll(subjects)
    with pytest.raises(ConfigError, match=f"found by {DEFAULT_FRONT_END.name}"):
        train(subjects, load_config("default").with_front_end("cascade"))
    with pytest.raises(ConfigError, match="'yunet' or 'cascade'"):
        recognizer.with_front_end("other")
