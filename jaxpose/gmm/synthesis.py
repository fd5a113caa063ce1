"""Models for views that a client was never seen in, and extended models (sections 7 and 8)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxpose._numerics.arrays import AnyArray, check_labels, index_tree, is_traced
from jaxpose.errors import DataError
from jaxpose.gmm.adaptation import learn_transforms, validate_faces
from jaxpose.gmm.methods import MLS, Method
from jaxpose.gmm.model import GaussianMixture, join
from jaxpose.gmm.transforms import Transform, apply_transform


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Views:
    """How the frontal UBM becomes the UBM of each angle that has training faces."""

    angles: Float[Array, " angles"]
    """In increasing order, and including 0."""
    transforms: Transform


def learn_views(
    ubm: GaussianMixture,
    faces: Float[AnyArray, "faces vectors dims"],
    angles: Float[AnyArray, " faces"],
    mask: Bool[AnyArray, "faces vectors"] | None = None,
    *,
    method: Method = MLS(),
) -> Views:
    """A transform for each distinct angle, from all its faces. That of 0 is the identity.

    UBMdiff is `MAP(variances=True, anchored=True)`. The angles must be concrete; under `jit`,
    `learn_transforms` does the same for their indices.
    """
    faces, mask = validate_faces(ubm, faces, mask)
    check_labels(angles, len(faces), "angles")
    angles = np.asarray(angles, float)
    if not np.isfinite(np.asarray(angles)).all():
        raise DataError("angles contain NaN or infinity")
    known = np.union1d(angles, [0])
    # An angle whose faces are all masked learns the identity.
    turned = mask & (angles != 0)[:, None]
    indices = np.searchsorted(known, angles)
    transforms = learn_transforms(ubm, faces, indices, turned, method=method, people=len(known))
    return Views(jnp.asarray(known, ubm.weights.dtype), transforms)


def interpolate(views: Views, angles: Float[AnyArray, " *wanted"] | float) -> Transform:
    """The transform to each angle: the learned one, or a blend of the two either side.

    Means and log variances move linearly. Beyond the learned angles, the outermost one stands.
    """
    angles = jnp.asarray(angles, views.angles.dtype)
    if not is_traced(angles) and not np.isfinite(np.asarray(angles)).all():
        raise DataError("angles contain NaN or infinity")
    return _interpolate_views(views, angles)


@jax.jit
def synthesise(models: GaussianMixture, transforms: Transform) -> GaussianMixture:
    """Every model under every transform: a batch of the models' shape, then the transforms'."""
    if transforms.shift.shape[-2:] != models.scaled_means.shape[-2:]:
        raise DataError(
            f"transforms of {transforms.shift.shape[-2:]} components and dimensions do not fit "
            f"models of {models.scaled_means.shape[-2:]}"
        )
    outer = apply_transform
    for _ in transforms.batch_shape:
        outer = jax.vmap(outer, (0, None))
    for _ in models.batch_shape:
        outer = jax.vmap(outer, (None, 0))
    return outer(transforms, models)


@jax.jit
def extend(models: GaussianMixture, transforms: Transform) -> GaussianMixture:
    """Each client or UBM as the join of its models under all the transforms.

    Include the transform to 0°, which keeps the frontal model.
    """
    if len(transforms.batch_shape) != 1:
        raise DataError(f"expected a list of transforms; got shape {transforms.batch_shape}")
    return join(
        *(synthesise(models, index_tree(transforms, i)) for i in range(len(transforms.shift)))
    )


@jax.jit
def _interpolate_views(views: Views, angles: Float[Array, " *wanted"]) -> Transform:
    last = len(views.angles) - 1
    position = jnp.interp(angles, views.angles, jnp.arange(last + 1, dtype=angles.dtype))
    below = jnp.floor(position).astype(int)

    def blend_leaf(leaf: Float[Array, "angles *rest"]) -> Float[Array, "*wanted_and_rest"]:
        fraction = jnp.expand_dims(position - below, range(1 - leaf.ndim, 0))
        return leaf[below] + fraction * (leaf[jnp.minimum(below + 1, last)] - leaf[below])

    return jax.tree.map(blend_leaf, views.transforms)
