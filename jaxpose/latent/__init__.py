"""PLDA, tied factor analysis and tied PLDA as one model (Wibowo et al., equations 1 to 4)."""

from jaxpose.latent import light_fields
from jaxpose.latent.enrolment import Enrolment, Templates, enroll, score, score_in_parallel
from jaxpose.latent.fitting import fit
from jaxpose.latent.inference import (
    Evidence,
    evidence,
    identity_matrix,
    identity_mean,
    log_density,
    log_likelihood_ratio,
    pool,
    predict,
)
from jaxpose.latent.model import LatentModel
from jaxpose.latent.training import Statistics, init, objective, statistics, update

__all__ = [
    "Enrolment",
    "Evidence",
    "LatentModel",
    "Statistics",
    "Templates",
    "enroll",
    "evidence",
    "fit",
    "identity_matrix",
    "identity_mean",
    "init",
    "light_fields",
    "log_density",
    "log_likelihood_ratio",
    "objective",
    "pool",
    "predict",
    "score",
    "score_in_parallel",
    "statistics",
    "update",
]
