"""Gaussian mixtures, their adaptation, and models for unseen views (Sanderson and Bengio)."""

from jaxpose.gmm.adaptation import adapt, learn_transforms
from jaxpose.gmm.density import Statistics
from jaxpose.gmm.fitting import accumulate_in_parallel, fit
from jaxpose.gmm.methods import MAP, MLLR, MLS, Method
from jaxpose.gmm.model import Frame, GaussianMixture, join, mixture
from jaxpose.gmm.scoring import log_density, score, score_in_parallel
from jaxpose.gmm.synthesis import Views, extend, interpolate, learn_views, synthesise
from jaxpose.gmm.training import init, objective, statistics, update
from jaxpose.gmm.transforms import Transform, difference, regression_classes

__all__ = [
    "MAP",
    "MLLR",
    "MLS",
    "Frame",
    "GaussianMixture",
    "Method",
    "Statistics",
    "Transform",
    "Views",
    "accumulate_in_parallel",
    "adapt",
    "difference",
    "extend",
    "fit",
    "init",
    "interpolate",
    "join",
    "learn_transforms",
    "learn_views",
    "log_density",
    "mixture",
    "objective",
    "regression_classes",
    "score",
    "score_in_parallel",
    "statistics",
    "synthesise",
    "update",
]
