"""Every public function of the numeric core gives the same result under each JAX transformation."""

import inspect
import threading
from functools import cache, partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from absl.testing import parameterized

from jaxpose import calibration, features, fusion, gmm, latent, normalisation
from jaxpose.latent import light_fields
from jaxpose.networks import resnet
from tests.gmm import oracle as gmm_oracle
from tests.latent import oracle as latent_oracle

KEY = jax.random.key(0)
MODULES = calibration, features, fusion, gmm, latent, light_fields, normalisation, resnet
HOST_FUNCTIONS = {
    *(calibration.fit, gmm.fit, latent.fit, light_fields.fit, resnet.parse_dlib_weights),
    *(gmm.accumulate_in_parallel, gmm.score_in_parallel, latent.score_in_parallel),
}
TOLERANCE = {"rtol": 2e-3, "atol": 2e-3}


@cache
def make_calls():
    """By function: the arguments. The first floating-point one is the variable under test."""
    random = np.random.default_rng(0)
    ubm = gmm_oracle.make_random_mixture(np.float32)
    faces = gmm_oracle.draw_vectors(ubm, (2, 40))
    clients, statistics = gmm.adapt(ubm, faces), gmm.statistics(ubm, faces[0])
    views = gmm.learn_views(ubm, faces, np.array([20, 40]))
    model = latent_oracle.make_true_model("tplda", np.float32)
    vectors, owners, poses = latent_oracle.draw_people(model, 30, max_count=9)
    evidence = latent.evidence(model, vectors, poses)
    latent_statistics = latent.statistics(model, vectors, owners, poses)
    fields = light_fields.fit(vectors, owners, poses, factors=2)
    images, scores = random.random((2, 24, 24), np.float32), random.random((4, 4), np.float32)
    mask, impostors = images > 0.05, normalisation.estimate_impostors(scores)
    kernel, bias = np.full((3, 3, 3, 3), 0.05, np.float32), np.ones(3, np.float32)
    layer = resnet.Convolution(kernel, bias)
    network = resnet.ResNet(layer, ((layer, layer),) * 4, np.ones((3, 128), np.float32))
    lines = calibration.Calibration(jnp.ones(2), jnp.ones(2))
    return {
        calibration.calibrate: (lines, scores, np.ones((4, 4), int)),
        calibration.posterior: (scores,),
        features.mask_blocks: (mask,),
        features.dctmod2: (images,),
        features.normalise_contrast: (images, mask, 2.0),
        features.extract_pixel_vectors: (images, mask, 2.0),
        features.ridge_cells: (images, mask),
        fusion.compute_frame_support: (scores,),
        fusion.fuse_classifiers: (scores,),
        fusion.fuse_frames: (scores,),
        gmm.adapt: (ubm, faces, ["b", "a"]),
        gmm.difference: (ubm, gmm.update(ubm, statistics)),
        gmm.extend: (clients, views.transforms),
        gmm.init: (KEY, faces[0], 2),
        gmm.interpolate: (views, np.float32([10, 30])),
        gmm.join: (clients, clients),
        gmm.learn_transforms: (ubm, faces),
        gmm.learn_views: (ubm, faces, (20, 40)),
        gmm.log_density: (ubm, faces[0]),
        gmm.mixture: (ubm.weights, ubm.means, ubm.variances),
        gmm.objective: (statistics,),
        gmm.regression_classes: (ubm, 2),
        gmm.score: (ubm, clients, faces),
        gmm.statistics: (ubm, faces[0]),
        gmm.synthesise: (clients, views.transforms),
        gmm.update: (ubm, statistics),
        latent.enroll: (model, vectors, owners.tolist(), poses),
        latent.evidence: (model, vectors, poses),
        latent.identity_matrix: (model,),
        latent.identity_mean: (model, evidence),
        latent.init: (KEY, model.mean, model.noise),
        latent.log_density: (model, vectors, owners.tolist(), poses),
        latent.log_likelihood_ratio: (model, evidence, evidence),
        latent.objective: (model, latent_statistics),
        latent.pool: (evidence, owners.tolist()),
        latent.predict: (model, vectors, poses),
        latent.score: (model, latent.enroll(model, vectors, owners, poses), vectors, poses),
        latent.statistics: (model, vectors, owners.tolist(), poses),
        latent.update: (model, latent_statistics),
        light_fields.coefficients: (fields, vectors, poses),
        light_fields.score: (scores, scores + 1),
        normalisation.estimate_impostors: (scores,),
        normalisation.normalise_scores: (scores[0], impostors),
        normalisation.s_norm: (scores, scores, scores),
        normalisation.t_norm: (scores, scores),
        normalisation.z_norm: (scores, scores),
        resnet.embed_faces: (network, random.random((1, 150, 150, 3), np.float32)),
    }


def list_public_functions():
    return {
        f"{module.__name__}.{name}": value
        for module in MODULES
        for name, value in vars(module).items()
        if inspect.isfunction(inspect.unwrap(value))
        and value.__module__.startswith(module.__name__)
        and not name.startswith("_")
        and value not in HOST_FUNCTIONS
    }


def bind_static_arguments(function):
    """The function of its array arguments alone, and those arguments."""
    arguments = make_calls()[function]
    if function is latent.init:
        function = partial(function, identity_factors=2, within_factors=1)
    arrays = {i: a for i, a in enumerate(arguments) if hasattr(jax.tree.leaves(a)[0], "shape")}
    return lambda given: function(*(given.get(i, a) for i, a in enumerate(arguments))), arrays


def sum_floats(tree):
    return sum((x.sum() for x in jax.tree.leaves(tree) if x.dtype == np.float32), jnp.zeros(()))


class TestVariants(chex.TestCase):
    @chex.variants(with_jit=True, with_device=True)
    @parameterized.named_parameters(*list_public_functions().items())
    def test_result_equals_the_eager_result(self, function):
        call, arrays = bind_static_arguments(function)
        expected, actual = call(arrays), self.variant(call)(arrays)
        chex.assert_trees_all_equal_shapes_and_dtypes(actual, expected)
        chex.assert_trees_all_close(actual, expected, **TOLERANCE)


@pytest.mark.parametrize("name", list_public_functions())
def test_vmap_and_grad_work_and_a_second_call_compiles_nothing(name, compilations, monkeypatch):
    call, arrays = bind_static_arguments(list_public_functions()[name])
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a thread was started"))
    expected = call(arrays)
    with compilations() as compiled:
        call(arrays)
    assert compiled == []

    batch = jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), arrays)
    second = jax.tree.map(lambda leaf: leaf[1], jax.jit(jax.vmap(call))(batch))
    chex.assert_trees_all_equal_shapes(second, expected)
    chex.assert_trees_all_close(second, expected, **TOLERANCE)

    gradients = jax.jit(jax.grad(lambda given: sum_floats(call(given)), allow_int=True))(arrays)
    assert np.isfinite(sum_floats(gradients))


def test_renaming_a_person_does_not_recompile_score(compilations):
    model, _, vectors, poses = make_calls()[latent.score]
    score = jax.jit(lambda templates: (latent.score(model, templates, vectors, poses), templates))
    before, after = (
        latent.enroll(model, vectors[:2], names, poses[:2])
        for names in (["Ann", "Bo"], ["Ann", "Zoë de la Tour d'Auvergne"])
    )
    with compilations() as first:
        score(before)
    with compilations() as second:
        _, returned = score(after)
    assert first and not second
    assert returned.names == ("Ann", "Zoë de la Tour d'Auvergne")
