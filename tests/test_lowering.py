"""The core lowers for accelerators, with exact products and no float64. Nothing runs on one."""

import re

import jax
import numpy as np
import pytest
from benchmarks import fused

from jaxpose import calibration, features, fusion, gmm, latent
from jaxpose.latent import light_fields
from jaxpose.networks.resnet import Convolution, ResNet, embed_faces
from tests.gmm import oracle as mixtures
from tests.latent import oracle as people

KEY = jax.random.key(0)
IMAGES = np.ones((2, 24, 24), np.float32)


def run_mixtures(faces):
    ubm = gmm.init(KEY, faces[0], 4)
    ubm = gmm.update(ubm, gmm.statistics(ubm, faces[0]))
    clients = [gmm.adapt(ubm, faces, method=kind()) for kind in (gmm.MAP, gmm.MLS, gmm.MLLR)]
    scores = [gmm.score(ubm, c, faces, exact=exact) for c in clients for exact in (True, False)]
    return scores, gmm.log_density(ubm, faces[0])


def run_latent(model, vectors, owners, poses):
    stats = latent.statistics(model, vectors, owners, poses, people=4)
    model = latent.update(model, stats, 0.1, shrinkage=0.5, expand=True)
    templates = latent.enroll(model, vectors, owners, poses, people=4)
    scores = latent.score(model, templates, vectors, poses)
    fused = fusion.fuse_classifiers(scores[None], np.ones(1, np.float32))
    return calibration.posterior(fused), latent.predict(model, vectors, poses)


def run_features(images):
    mask = images > 0
    pixels = features.extract_pixel_vectors(images, mask, 2.0)
    return pixels, features.dctmod2(images), features.ridge_cells(images, mask)


def run_light_fields(model, vectors, poses):
    coefficients = light_fields.coefficients(model, vectors, poses)
    return light_fields.score(coefficients, coefficients)


def run_network(crops):
    layer = Convolution(np.ones((3, 3, 3, 3), np.float32), np.ones(3, np.float32))
    return embed_faces(ResNet(layer, ((layer, layer),) * 4, np.ones((3, 128), np.float32)), crops)


def list_programs():
    model = people.make_true_model("tplda", np.float32)
    yield run_mixtures, mixtures.draw_vectors(mixtures.make_random_mixture(np.float32), (2, 50))
    yield run_latent, model, *people.draw_people(model, 4)
    yield run_features, IMAGES
    yield run_network, np.ones((2, 150, 150, 3), np.uint8)
    vectors, owners, poses = people.draw_people(model, 30, max_count=9)
    yield run_light_fields, light_fields.fit(vectors, owners, poses, factors=2), vectors, poses


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_every_product_is_exact_and_no_number_is_float64(platform):
    for work, *arguments in list_programs():
        text = jax.export.export(jax.jit(work), platforms=[platform])(*arguments).mlir_module()
        products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
        assert products and "f64" not in text
        assert [line for line in products if line.count("HIGHEST") < 2] == []


@pytest.mark.parametrize(("component_count", "kernel_count"), [(32, 1), (200, 2)])
def test_the_benchmarks_fused_kernels_lower_for_cuda(component_count, kernel_count):
    model = mixtures.make_random_mixture(np.float32, component_count, 18)
    traced = fused.compute_statistics.trace(model, mixtures.draw_vectors(model, (1001,)))
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert text.count("custom_call @mosaic_gpu") == kernel_count
