from pathlib import Path

import jax
import numpy as np
import pytest

from jaxpose.errors import DataError
from jaxpose.networks.resnet import embed_faces, parse_dlib_weights
from tests.networks.crops import make_crops

CROPS = make_crops()
EXPECTED = np.loadtxt(Path(__file__).with_name("dlib-embeddings.txt"))


@pytest.fixture(scope="module")
def content(models_directory):
    return (models_directory / "dlib_face_recognition_resnet_model_v1.dat").read_bytes()


@pytest.fixture(scope="module")
def network(content):
    return parse_dlib_weights(content)


def test_embeddings_match_dlib(network):
    with jax.numpy_rank_promotion("raise"):
        np.testing.assert_allclose(embed_faces(network, CROPS), EXPECTED, rtol=0, atol=1e-5)


def test_the_network_runs_under_vmap(network):
    mapped = jax.vmap(embed_faces, (None, 0))(network, CROPS)
    np.testing.assert_allclose(mapped, EXPECTED, rtol=0, atol=1e-5)


def test_gradients_match_finite_differences(network):
    def compute_output(network, crop):
        return embed_faces(network, crop) @ EXPECTED[0].astype(np.float32)

    crop = CROPS[3] + CROPS[0] / np.float32(16)
    gradients = jax.jit(jax.grad(compute_output, (0, 1)))(network, crop)
    step = 0.03 * gradients[1] / np.abs(gradients[1]).max()
    difference = compute_output(network, crop + step) - compute_output(network, crop - step)
    np.testing.assert_allclose(difference, 2 * (gradients[1] * step).sum(), rtol=0.05)
    assert np.abs(gradients[0].stem.kernel).max() > 0


def test_wrong_shapes_and_files_are_rejected(network, content):
    with pytest.raises(DataError, match=r"150, 150, 3\); got \(4, 149, 150, 3\)"):
        embed_faces(network, CROPS[:, 1:])
    for damaged in (b"<html>", content[: len(content) // 2], content[:-60_000]):
        with pytest.raises(DataError, match="not dlib's face ResNet"):
            parse_dlib_weights(damaged)
