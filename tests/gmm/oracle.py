"""The GMM's equations in float64 NumPy and SciPy, in the data's own units."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm

from jaxpose import gmm


def make_random_mixture(dtype, components=6, dims=3, seed=0):
    """Overlapping Gaussians, in columns of unlike offset and scale."""
    random = np.random.default_rng(seed)
    scale = 2.0 ** np.linspace(-2, 3, dims)
    weights = random.dirichlet(np.full(components, 9.0))
    means = (random.normal(size=(components, dims)) * 1.5 + 2) * scale
    variances = random.uniform(0.5, 1.5, (components, dims)) * scale**2
    return gmm.mixture(*(values.astype(dtype) for values in (weights, means, variances)))


def get_parameters(model):
    return [np.asarray(values, float) for values in (model.weights, model.means, model.variances)]


def draw_vectors(model, shape, seed=1, shift=0.0):
    """Vectors from the model, moved by `shift` deviations in a direction that each face has."""
    random = np.random.default_rng(seed)
    weights, means, variances = get_parameters(model)
    chosen = random.choice(len(weights), shape, p=weights / weights.sum())
    noise = random.normal(size=(*shape, means.shape[1]))
    noise += shift * random.normal(size=(*shape[:-1], 1, means.shape[1]))
    return (means[chosen] + noise * np.sqrt(variances[chosen])).astype(model.weights.dtype)


def compute_joint(vectors, weights, means, variances):
    return np.log(weights) + norm.logpdf(vectors[:, None], means, np.sqrt(variances)).sum(-1)


def compute_log_density(model, vectors):
    return logsumexp(compute_joint(vectors, *get_parameters(model)), axis=1)


def compute_posteriors(model, vectors):
    return np.exp(
        compute_joint(vectors, *get_parameters(model))
        - compute_log_density(model, vectors)[:, None]
    )


def assert_close(actual, expected, dtype, loosen=1):
    tolerance = loosen * (1e-4 if dtype is np.float32 else 1e-9)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
