"""Which model answers, with and without the face network."""

import json
import shutil
from pathlib import Path

import pytest

from jaxpose.data import SHIPPED_MODELS
from jaxpose.errors import FallbackWarning
from jaxpose.frontend.runtime.embedders import load_resnet
from jaxpose.recognition import load_model


@pytest.fixture
def identify(run, portraits):
    def run_command(*options):
        photo = portraits / "p1" / "front.jpg"
        status, out, errors = run(
            "identify", photo, "--gallery", portraits, "--json", "-", *options
        )
        answer = json.loads(out) if out else None
        return (
            status,
            answer and (answer["model"], answer["results"][0]["faces"][0]["identity"]),
            errors,
        )

    return run_command


@pytest.fixture
def without_resnet(models_directory, tmp_path, monkeypatch):
    shutil.copytree(models_directory, tmp_path / "models", ignore=shutil.ignore_patterns("dlib*"))
    monkeypatch.setenv("JAXPOSE_MODELS", str(tmp_path / "models"))
    load_resnet.cache_clear()


def test_the_json_names_the_model_that_answered(identify):
    shutil.copy(SHIPPED_MODELS["lite"], "default")
    assert identify() == (0, ("default", "p1"), [])
    assert identify("--model", "lite") == (0, ("lite", "p1"), [])
    assert identify("--model", "./default") == (0, ("./default", "p1"), [])
    assert "deep" in load_model("default").config.streams
    assert "deep" not in load_model(Path("default")).config.streams


def test_missing_network_falls_back_to_lite_with_a_warning(identify, without_resnet):
    status, answer, (line,) = identify()
    assert (status, answer) == (0, ("lite", "p1"))
    assert "model lite" in line and "resnet_model_v1.dat is missing" in line
    with pytest.warns(FallbackWarning):
        assert load_model().name == "lite"


def test_without_the_network_an_explicit_default_is_an_error(
    run, identify, portraits, without_resnet
):
    status, answer, (line,) = identify("--model", "default")
    assert (status, answer) == (1, None) and "jaxpose download" in line
    assert run("train", portraits, "--config", "default", "--out", "model") == (1, "", [line])
    assert identify("--model", "lite") == (0, ("lite", "p1"), [])


def test_a_rate_beyond_the_training_data_is_pointed_out(identify):
    assert identify("--false-name-rate", "0.001")[2] == []
    assert "extrapolation" in identify("--false-name-rate", "1e-8")[2][0]
