"""jaxpose as a implementation, through its public functions."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.comparison import IterationCallback, Work
from benchmarks.problems import ITERATIONS, Claims, Mixtures, People
from jaxpose import gmm, latent
from jaxpose.features import dctmod2
from jaxpose.networks.resnet import embed_faces, parse_dlib_weights


def _make_work(
    work: Callable[[], Any], answer: Callable[[Any], Any] = lambda result: result
) -> Work:
    return lambda on_iteration: partial(answer, jax.block_until_ready(work()))


def is_hopper() -> bool:
    return getattr(jax.devices()[0], "compute_capability", None) == "9.0"


def prepare_gmm_iteration(problem: Mixtures) -> Work:
    vectors, start = problem.draw_vectors(), gmm.mixture(*problem.draw_models())

    def run_work(on_iteration: IterationCallback) -> Callable[[], Any]:
        key = jax.random.key(0)
        model, _ = gmm.fit(key, vectors, start=start, iterations=ITERATIONS, callback=on_iteration)
        return lambda: model.means

    return run_work


def prepare_gmm_statistics(problem: Mixtures, compute: Callable[..., Any] = gmm.statistics) -> Work:
    vectors, model = jax.device_put(problem.draw_vectors()), gmm.mixture(*problem.draw_models())

    def convert_moments(stats: gmm.Statistics) -> np.ndarray:
        """In the data's own units."""
        counts, (centre, scale) = stats.counts[:, None], (model.frame.centre, model.frame.scale)
        first = stats.first * scale + counts * centre
        second = stats.second * scale**2 + centre * (2 * first - counts * centre)
        return np.hstack([first, second, counts])

    return _make_work(lambda: compute(model, vectors), convert_moments)


def prepare_gmm_fit(problem: Mixtures) -> Work:
    vectors = problem.draw_vectors()
    fit = partial(gmm.fit, jax.random.key(0), vectors, components=problem.components)
    return _make_work(lambda: fit()[0], lambda model: gmm.log_density(model, vectors).mean())


def prepare_gmm_density(problem: Mixtures) -> Work:
    return _make_work(
        partial(gmm.log_density, gmm.mixture(*problem.draw_models()), problem.draw_vectors())
    )


def prepare_gmm_scores(
    problem: Claims, compute: Callable[..., Any] = gmm.score_in_parallel
) -> Work:
    ubm, clients = (gmm.mixture(*problem.mixtures.draw_models(*n)) for n in ([], [problem.clients]))
    return _make_work(partial(compute, ubm, clients, jax.device_put(problem.draw_probes())))


def prepare_gmm_clients(problem: Claims, method: str) -> Work:
    ubm, faces = gmm.mixture(*problem.mixtures.draw_models()), problem.draw_probes()
    adapt = partial(gmm.adapt, ubm, faces, method=getattr(gmm, method)())
    return _make_work(adapt, lambda clients: clients.means)


def prepare_dct_features(faces: int) -> Work:
    images = np.random.default_rng(0).random((faces, 56, 64), np.float32)
    return _make_work(partial(dctmod2, images), lambda vectors: vectors[0])


def prepare_embed_crops(models_directory: str, count: int) -> Work:
    weights = Path(models_directory, "dlib_face_recognition_resnet_model_v1.dat").read_bytes()
    crops = np.random.default_rng(0).integers(0, 256, (count, 150, 150, 3), np.uint8)
    return _make_work(partial(embed_faces, jax.device_put(parse_dlib_weights(weights)), crops))


def _make_true_model(problem: People, seed: int) -> latent.LatentModel:
    poses = len(set(problem.poses))
    bases = zip(*(problem.draw_bases(seed + pose) for pose in range(poses)), strict=True)
    identity, within = (np.stack(basis).mT for basis in bases)
    ones = np.ones(identity.shape[:2], np.float32)
    return latent.LatentModel(*jax.device_put((0 * ones, identity, within, ones)))


def _compute_between_covariance(model: latent.LatentModel) -> np.ndarray:
    basis = np.asarray(model.identity_basis[0, :256])
    return basis @ basis.T


def prepare_latent_iteration(problem: People) -> Work:
    fit = partial(
        latent.fit, jax.random.key(0), *problem.draw_data(), start=_make_true_model(problem, 10)
    )
    return lambda on_iteration: partial(
        _compute_between_covariance,
        fit(iterations=ITERATIONS, expand=False, callback=on_iteration)[0],
    )


def prepare_latent_fit(problem: People) -> Work:
    sizes = problem.identity_factors, problem.within_factors
    fit = partial(
        latent.fit, jax.random.key(0), *problem.draw_data(), iterations=problem.iterations
    )
    return _make_work(
        lambda: fit(identity_factors=sizes[0], within_factors=sizes[1])[0],
        _compute_between_covariance,
    )


def prepare_latent_scores(problem: People, probes: int, enrolling: bool) -> Work:
    """Of each person's last image against everybody's first."""
    (vectors, identities, poses), model = problem.draw_data(), _make_true_model(problem, 0)
    step = len(problem.poses)
    firsts = (column[::step].copy() for column in (vectors, identities, poses))
    lasts = [column[step - 1 :: step][:probes].copy() for column in (vectors, poses)]
    enroll = partial(latent.enroll, model, *firsts)
    templates = enroll()
    return _make_work(
        lambda: latent.score_in_parallel(model, enroll() if enrolling else templates, *lasts),
        lambda scores: np.asarray(scores)[:50],
    )
