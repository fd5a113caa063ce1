"""The latent model written the slow way: one dense joint Gaussian a person, in float64."""

import jax.numpy as jnp
import numpy as np
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

from jaxpose.latent import LatentModel

SIZES = {"plda": (1, 2), "tfa": (3, 0), "tplda": (3, 2)}
"""Poses and within-person factors."""


def make_true_model(kind, dtype, dimensions=7, factors=3):
    poses, within = SIZES[kind]
    random = np.random.default_rng(1)
    arrays = (
        random.normal(size=(poses, dimensions)),
        random.normal(size=(poses, dimensions, factors)),
        0.7 * random.normal(size=(poses, dimensions, within)),
        random.uniform(0.3, 1.0, (poses, dimensions)),
    )
    return LatentModel(*(jnp.asarray(array, dtype) for array in arrays))


def get_parameters(model):
    arrays = model.mean, model.identity_basis, model.within_basis, model.noise
    return [np.asarray(array, np.float64) for array in arrays]


def draw_people(model, people, seed=0, max_count=5):
    """Shuffled rows of people who have 1 to `max_count` images, in any poses."""
    mean, identity, within, noise = get_parameters(model)
    random = np.random.default_rng(seed)
    owners = random.permutation(
        np.repeat(np.arange(people), random.integers(1, max_count + 1, people))
    )
    poses = random.integers(0, len(mean), len(owners))
    h = random.normal(size=(people, identity.shape[-1]))[owners]
    w = random.normal(size=(len(owners), within.shape[-1]))
    vectors = mean[poses] + np.sqrt(noise[poses]) * random.normal(size=mean[poses].shape)
    vectors += np.einsum("ndh,nh->nd", identity[poses], h) + np.einsum(
        "ndw,nw->nd", within[poses], w
    )
    return vectors.astype(model.mean.dtype), owners, poses


def build_joint_gaussian(model, poses):
    """Mean, loading of `[h, w_1, w_2, ...]` and noise of one person's stacked images."""
    mean, identity, within, noise = get_parameters(model)
    loading = np.hstack([np.vstack(identity[poses]), block_diag(*within[poses])])
    return mean[poses].ravel(), loading, np.diag(noise[poses].ravel())


def compute_log_density(model, vectors, poses):
    mean, loading, noise = build_joint_gaussian(model, np.asarray(poses))
    return multivariate_normal(mean, loading @ loading.T + noise).logpdf(np.ravel(vectors))


def compute_ratio(model, left, left_poses, right, right_poses):
    both = compute_log_density(model, np.vstack([left, right]), np.r_[left_poses, right_poses])
    return (
        both
        - compute_log_density(model, left, left_poses)
        - compute_log_density(model, right, right_poses)
    )


def compute_posterior(model, vectors, poses):
    mean, loading, noise = build_joint_gaussian(model, poses)
    gain = np.linalg.solve(loading @ loading.T + noise, loading).T
    return gain @ (vectors.ravel() - mean), np.eye(len(gain)) - gain @ loading


def run_em_step(model, vectors, owners, poses):
    """Each pose's new `[F G]` and noise."""
    mean, identity, within, _ = get_parameters(model)
    h, w = identity.shape[-1], within.shape[-1]
    cross = np.zeros((*mean.shape, h + w))
    moments = np.zeros((len(mean), h + w, h + w))
    for person in np.unique(owners):
        rows = np.flatnonzero(owners == person)
        expected, covariance = compute_posterior(model, vectors[rows], poses[rows])
        for image, row in enumerate(rows):
            z = np.r_[:h, h + image * w : h + (image + 1) * w]
            cross[poses[row]] += np.outer(vectors[row] - mean[poses[row]], expected[z])
            moments[poses[row]] += covariance[np.ix_(z, z)] + np.outer(expected[z], expected[z])
    bases = cross @ np.linalg.inv(moments)
    noise = [
        (((vectors[poses == k] - mean[k]) ** 2).sum(0) - (bases[k] * cross[k]).sum(1))
        / (poses == k).sum()
        for k in range(len(mean))
    ]
    return bases, np.array(noise)


def get_tolerance(dtype):
    limit = 1e-9 if dtype is np.float64 else 1e-4
    return {"rtol": limit, "atol": limit}
