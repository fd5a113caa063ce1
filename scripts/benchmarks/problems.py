"""The data and starting models that every implementation is given, in NumPy alone."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

FACE_VECTORS = 2585
ITERATIONS = 6
"""Of a comparison that times one iteration."""


class Mixtures(NamedTuple):
    rows: int
    dimensions: int
    components: int

    def __str__(self) -> str:
        return f"{self.rows:,}×{self.dimensions}, {self.components} components"

    def draw_vectors(self) -> Float[np.ndarray, "rows dims"]:
        random = np.random.default_rng(0)
        centres = random.standard_normal((40, self.dimensions), np.float32)
        vectors = random.standard_normal((self.rows, self.dimensions), np.float32)
        vectors += random.choice(centres, self.rows)
        return vectors

    def draw_models(self, *batch: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Weights, means and variances."""
        random, shape = np.random.default_rng(1), (*batch, self.components, self.dimensions)
        weights = np.full(shape[:-1], 1 / self.components, np.float32)
        means = random.standard_normal(shape, np.float32) * (18 / self.dimensions) ** 0.5
        return weights, means, 1.5 + random.random(shape, np.float32)


class Claims(NamedTuple):
    faces: int
    clients: int
    components: int

    def __str__(self) -> str:
        return f"{self.faces} × {self.clients} models of {self.components} components"

    @property
    def mixtures(self) -> Mixtures:
        return Mixtures(self.faces * FACE_VECTORS, 18, self.components)

    def draw_probes(self) -> Float[np.ndarray, "faces vectors dims"]:
        return self.mixtures.draw_vectors().reshape(self.faces, FACE_VECTORS, -1)


class People(NamedTuple):
    people: int
    poses: tuple[int, ...]
    """The pose of each of a person's images."""
    dimensions: int
    identity_factors: int
    within_factors: int
    iterations: int = 10
    """Of jaxpose's whole fit: as many as it takes to reach what the peers do in ten."""

    def __str__(self) -> str:
        sizes = f"{self.people:,}×{len(self.poses)}×{self.dimensions}"
        return f"{sizes}, {self.identity_factors} + {self.within_factors} factors"

    def draw_data(
        self,
    ) -> tuple[Float[np.ndarray, "rows dims"], Int[np.ndarray, " rows"], Int[np.ndarray, " rows"]]:
        """Centred vectors, with their identities and poses."""
        random = np.random.default_rng(0)
        identities = np.repeat(np.arange(self.people), len(self.poses))
        poses = np.tile(self.poses, self.people)
        codes = random.standard_normal((self.people, self.identity_factors), np.float32)
        vectors = random.standard_normal((len(poses), self.dimensions), np.float32)
        people = vectors.reshape(self.people, len(self.poses), -1)
        for image, pose in enumerate(self.poses):
            identity, within = self.draw_bases(pose)
            own = random.standard_normal((self.people, self.within_factors), np.float32)
            people[:, image] += codes @ identity + own @ within
        vectors -= vectors.mean(0, np.float64).astype(np.float32)
        return vectors, identities, poses

    def draw_bases(
        self, seed: int
    ) -> tuple[Float[np.ndarray, "identity dims"], Float[np.ndarray, "within dims"]]:
        shape = self.identity_factors + self.within_factors, self.dimensions
        bases = np.random.default_rng(100 + seed).standard_normal(shape, np.float32) / 10
        return bases[: self.identity_factors], bases[self.identity_factors :]
