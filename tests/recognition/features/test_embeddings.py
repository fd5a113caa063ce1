"""Deep streams, with an ONNX network whose vector is a thumbnail of its input."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from onnx import TensorProto, helper, save

from jaxpose.errors import ConfigError
from jaxpose.evaluation.loading import load_experiment, override_setting
from jaxpose.frontend.alignment.crops import ARCFACE_TEMPLATE, make_aligned_crops
from jaxpose.frontend.finding import find_subject
from jaxpose.frontend.media.photos import write_photo
from jaxpose.frontend.media.picture import Picture
from jaxpose.frontend.runtime import embedders
from jaxpose.frontend.synthetic import person
from jaxpose.recognition import load_config
from jaxpose.recognition.features import EmbeddingFeature
from jaxpose.recognition.features.observation import observe_faces

CONFIG = """
features.deep = { kind = "embedding", network = "net.onnx" }
streams.cosine = { feature = "deep", backend = "cosine", identity_factors = 0 }
streams.tplda = { feature = "deep", identity_factors = 8, shrinkage = 0.5 }
"""


def write_network(path, cell=8, last="Flatten"):
    pool = helper.make_node(
        "AveragePool", ["x"], ["p"], kernel_shape=[cell] * 2, strides=[cell] * 2
    )
    ends = [("x", [1, 3, 112, 112]), ("y", None)]
    first, second = (helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in ends)
    graph = helper.make_graph([pool, helper.make_node(last, ["p"], ["y"])], "g", [first], [second])
    Path(path).parent.mkdir(exist_ok=True)
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)
    return str(path)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [200 - 127.5, 100 - 127.5, 50 - 127.5]),
        ({"channels": "bgr", "mean": 0, "deviation": 1}, [50, 100, 200]),
    ],
)
def test_the_config_sets_the_preprocessing(tmp_path, settings, expected):
    feature = EmbeddingFeature(network=write_network(tmp_path / "n.onnx", 112), **settings)
    crops = np.full((2, 112, 112, 3), (200, 100, 50), np.uint8)
    np.testing.assert_allclose(
        feature.load()(crops)[1], np.divide(expected, feature.deviation), 1e-3
    )
    vectors, _ = feature.extract(crops, None)
    np.testing.assert_allclose(vectors[1, 0], expected / np.linalg.norm(expected), 1e-3)
    assert feature.extract(crops[:0], None)[0].shape == (0, 1, 3)


def test_crops_are_those_that_opencv_gives_sface(recognizer, tmp_path):
    turn = cv2.getRotationMatrix2D((160, 160), 20, 1)
    pixels = cv2.warpAffine(person(1).draw(12, 320), turn, (320, 320))
    face = find_subject(Picture(pixels))
    (ours,) = make_aligned_crops(
        recognizer.aligner.make_views([face]).select_first_views(), ARCFACE_TEMPLATE
    )
    points = face.mesh[ARCFACE_TEMPLATE.landmarks].mean(1)[:, :2] - 0.5
    found = np.r_[face.box, points.ravel(), 1].astype(np.float32)
    theirs = cv2.FaceRecognizerSF.create(write_network(tmp_path / "n.onnx"), "").alignCrop(
        pixels, found
    )
    assert np.abs(ours.astype(int) - theirs)[15:].mean() < 3


@pytest.mark.slow
def test_a_model_runs_with_its_own_network_wherever_that_lies_and_with_no_other(
    run, training_directory, portraits, monkeypatch
):
    write_network("mine/net.onnx")
    Path("mine/deep.toml").write_text(CONFIG)
    assert run("train", training_directory, "--config", "mine/deep.toml", "--out", "model")[0] == 0
    write_photo("probe.png", np.hstack([person(2).draw(10), person(0).draw(-8)]))

    def run_identify():
        embedders.load_onnx_network.cache_clear()
        options = "--gallery", portraits, "--model", "model", "--closed-set", "--json", "-"
        status, out, errors = run("identify", "probe.png", *options)
        if status:
            return errors[-1]
        return [face["identity"] for face in json.loads(out)["results"][0]["faces"]]

    assert run_identify() == ["p2", "p0"]
    Path("mine").rename("moved")
    assert "no such network" in run_identify()
    monkeypatch.setenv("JAXPOSE_MODELS", "moved")
    assert run_identify() == ["p2", "p0"]
    write_network("moved/net.onnx", cell=4)
    assert "not the network that this model" in run_identify()


def test_a_sweep_can_change_the_network(tmp_path):
    (tmp_path / "c.toml").write_text(CONFIG)
    write_network(tmp_path / "net.onnx")
    other = write_network(tmp_path / "other.onnx", cell=56)
    changed = override_setting(load_experiment(tmp_path / "c.toml"), "features.deep.network", other)
    assert changed.features["deep"].load()(np.zeros((1, 112, 112, 3), np.uint8)).shape == (1, 12)


def test_a_file_that_is_no_face_network_is_named(tmp_path):
    (tmp_path / "text.onnx").write_text("version https://git-lfs")
    for file in (str(tmp_path / "text.onnx"), write_network(tmp_path / "map.onnx", last="Relu")):
        with pytest.raises(ConfigError, match="not an ONNX network from a 1 × 3 × 112 × 112"):
            EmbeddingFeature(network=file).extract(np.zeros((1, 112, 112, 3), np.uint8), None)


def test_dlib_knows_a_turned_face(recognizer):
    faces = [find_subject(Picture(person(s).draw(yaw))) for yaw in (0, 35) for s in range(4)]
    rows = observe_faces(recognizer.aligner, load_config("deep").features, faces).features["deep"]
    frontal, turned = np.split(rows.vectors[rows.first, 0], 2)
    assert (turned @ frontal.T).argmax(1).tolist() == [0, 1, 2, 3]
