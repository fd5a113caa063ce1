"""The baseline of Wibowo et al."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from pydantic import Field

from jaxpose._numerics.arrays import concatenate_indices, concatenate_trees
from jaxpose.latent import light_fields
from jaxpose.latent.light_fields import LightFields
from jaxpose.poses import POSES
from jaxpose.recognition.data.rows import Rows
from jaxpose.recognition.storage.keys import Stored, build_record, register_keys
from jaxpose.recognition.streams.base import Bases, Stream
from jaxpose.recognition.training.trainer import Trainer


@register_keys("coefficients", "owners", "faces")
class Templates(NamedTuple):
    coefficients: Float[Array, "faces factors"]
    owners: Int[Array, " faces"]
    faces: Int[Array, " people"]
    """The number of faces of each person."""


class LightFieldStream(Stream[LightFields, Templates]):
    """Eigen light-fields of the whole face, matched to each person's nearest enrolled face."""

    backend: Literal["light-fields"] = "light-fields"
    identity_factors: int = Field(default=42, ge=1, le=2048)

    def train(
        self, key: Array, rows: Rows, owners: Int[np.ndarray, " rows"], trainer: Trainer
    ) -> LightFields:
        model = light_fields.fit(
            _join_parts(rows), owners, rows.pose, factors=self.identity_factors
        )
        trainer.advance(1)
        return model

    def enroll(self, model: LightFields, rows: Rows, owners: Int[np.ndarray, " rows"]) -> Templates:
        coefficients = light_fields.coefficients(model, _join_parts(rows), rows.pose)
        return Templates(coefficients, jnp.asarray(owners), jnp.asarray(np.bincount(owners)))

    def score(
        self, model: LightFields, templates: Templates, rows: Rows
    ) -> Float[Array, "rows people"]:
        probes = light_fields.coefficients(model, _join_parts(rows), rows.pose)
        scores = light_fields.score(templates.coefficients, probes)
        return jax.ops.segment_max(scores.T, templates.owners, len(templates.faces)).T

    def join(self, groups: Sequence[Templates]) -> Templates:
        coefficients, owners, faces = zip(*groups, strict=True)
        numbers = jnp.asarray(concatenate_indices(owners, list(map(len, faces))))
        return Templates(concatenate_trees(coefficients), numbers, concatenate_trees(faces))

    def bases(self, model: LightFields, count: int) -> Bases:
        columns = np.concatenate([model.mean[..., None], model.basis[..., :count]], axis=-1).mT
        return dict(zip(POSES, columns, strict=False))

    def load_model(self, leaves: Stored) -> LightFields:
        return build_record(LightFields, leaves)

    def load_templates(self, leaves: Stored) -> Templates:
        return build_record(Templates, leaves)


def _join_parts(rows: Rows) -> Float[np.ndarray, "rows dims"]:
    return rows.vectors.reshape(len(rows.vectors), -1)
