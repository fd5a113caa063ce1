"""The density of training faces near a face, which predicts its impostor scores.

A network packs some kinds of face more tightly than others: those that its training set lacked,
masked faces, blurred ones. Centroids of the training faces describe that without keeping a cohort.
"""

import warnings

import numpy as np
from jaxtyping import Float, Int

_MAX_CENTROIDS = 64
_MIN_PEOPLE = 8
"""A centroid averages at least this many people, so that it is nobody's template."""
_MAX_SAMPLE = 12_000
CROWDING_SIZE = 3


def fit_centroids(
    directions: Float[np.ndarray, "faces dims"], owners: Int[np.ndarray, " faces"]
) -> Float[np.ndarray, "centroids dims"]:
    """The mean of all faces, followed by those of their k-means clusters."""
    from scipy.cluster.vq import kmeans2  # Slow to import, and needed for training alone.

    random = np.random.default_rng(0)
    sample = random.permutation(len(owners))[:_MAX_SAMPLE]
    count = int(np.clip(len(np.unique(owners)) // _MIN_PEOPLE, 1, _MAX_CENTROIDS))
    with warnings.catch_warnings(action="ignore"):  # An empty cluster is dropped below.
        centroids, labels = kmeans2(directions[sample], count, minit="points", rng=random)
    memberships = np.unique(np.column_stack([labels, owners[sample]]), axis=0)[:, 0]
    kept = np.bincount(memberships, minlength=count) >= _MIN_PEOPLE
    return np.vstack([directions.mean(0), centroids[kept]]).astype(np.float16)


def measure_crowding(
    centroids: Float[np.ndarray, "centroids dims"], directions: Float[np.ndarray, "faces dims"]
) -> Float[np.ndarray, "faces 3"]:
    """Each face's mean score against all training faces, its nearest cluster and the nearest 4."""
    scores = np.einsum("fd,cd->fc", directions, centroids.astype(np.float32))
    nearest = np.sort(scores, axis=1)[:, -4:]
    return np.column_stack([scores[:, 0], nearest[:, -1], nearest.mean(1)])
