"""Client models and transforms from faces, all in one batched call (section 4.1)."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxpose._numerics.arrays import (
    AnyArray,
    Labels,
    check_vectors,
    index_tree,
    is_traced,
    split_mask,
    validate_mask,
)
from jaxpose._numerics.labels import encode_identities
from jaxpose.errors import DataError
from jaxpose.gmm.density import MIN_COUNT, Statistics, accumulate_statistics, map_in_blocks
from jaxpose.gmm.methods import MAP, MLS, Method
from jaxpose.gmm.model import GaussianMixture, change_frame, check_unbatched
from jaxpose.gmm.transforms import Transform, apply_transform, regression_classes, undo_slope


def adapt(
    ubm: GaussianMixture,
    faces: Float[AnyArray, "faces vectors dims"],
    identities: Labels | None = None,
    mask: Bool[AnyArray, "faces vectors"] | None = None,
    *,
    method: Method = MAP(),
    views: Transform | None = None,
    people: int | None = None,
) -> GaussianMixture:
    """A batch of client models: one for each identity in sorted order, or else one per face.

    For faces that are not frontal, `views` holds the transform to each one's angle. The client's
    model is frontal all the same: the one that those transforms take to the faces.
    """
    transforms = learn_transforms(
        ubm, faces, identities, mask, method=method, views=views, people=people
    )
    return _apply_each(transforms, ubm)


def learn_transforms(
    ubm: GaussianMixture,
    faces: Float[AnyArray, "faces vectors dims"],
    identities: Labels | None = None,
    mask: Bool[AnyArray, "faces vectors"] | None = None,
    *,
    method: Method = MAP(),
    views: Transform | None = None,
    people: int | None = None,
) -> Transform:
    """The transform that `adapt` applies to the UBM for each identity."""
    faces, mask = validate_faces(ubm, faces, mask)
    if len(faces) == 0:
        raise DataError("there are no faces to adapt to")
    if views is not None and views.shift.shape != (len(faces), *ubm.scaled_means.shape):
        raise DataError(
            f"expected {len(faces)} views of this UBM, one per face; got {views.shift.shape}"
        )
    labels = list(range(len(faces))) if identities is None else identities
    names, owners = encode_identities(labels, len(faces), people)
    count = ubm.components
    if isinstance(method, MLS) and method.classes is not None:
        count, method = method.classes, replace(method, classes=None)
    classes = regression_classes(ubm, count)
    return _estimate_transforms(ubm, faces, owners, mask, views, classes, method, len(names))


def validate_faces(
    ubm: GaussianMixture,
    faces: Float[AnyArray, "faces vectors dims"],
    mask: Bool[AnyArray, "faces vectors"] | None,
) -> tuple[Float[AnyArray, "faces vectors dims"], Bool[AnyArray, "faces vectors"]]:
    """Check `faces` and `mask` against `ubm`, and return them. The default mask is all true."""
    faces, mask = split_mask(faces, mask)
    check_unbatched(ubm)
    if faces.ndim != 3 or 0 in faces.shape[1:]:
        raise DataError(f"faces must be faces × vectors × dimensions; got shape {faces.shape}")
    mask = validate_mask(mask, faces.shape[:2])
    values = faces if is_traced(faces) else np.asarray(faces)  # NumPy reshapes with no launch.
    check_vectors(values.reshape(-1, faces.shape[2]), ubm.dimensions, mask.reshape(-1))
    return faces, mask


_apply_each = jax.jit(jax.vmap(apply_transform, (0, None)))


@partial(jax.jit, static_argnames=("method", "people"))
def _estimate_transforms(
    ubm: GaussianMixture,
    faces: Float[Array, "faces vectors dims"],
    owners: Int[Array, " faces"],
    mask: Bool[Array, "faces vectors"],
    views: Transform | None,
    classes: Int[Array, " components"],
    method: Method,
    people: int,
) -> Transform:
    def collect_statistics(transforms: Transform) -> Statistics:
        clients = _apply_each(transforms, ubm)

        def accumulate_face(face: Int[Array, ""]) -> Statistics:
            client = index_tree(clients, owners[face])
            if views is None:
                return accumulate_statistics(client, faces[face], mask[face])
            return _accumulate_frontalised(client, index_tree(views, face), faces[face], mask[face])

        each = map_in_blocks(
            accumulate_face, jnp.arange(len(faces)), faces.shape[1] * ubm.components
        )
        return jax.tree.map(lambda leaf: jax.ops.segment_sum(leaf, owners, people), each)

    if isinstance(method, MLS):
        return method.estimate(ubm, people, collect_statistics, classes)
    return method.estimate(ubm, people, collect_statistics)


def _accumulate_frontalised(
    client: GaussianMixture,
    view: Transform,
    vectors: Float[Array, "vectors dims"],
    mask: Bool[Array, " vectors"],
) -> Statistics:
    """The statistics of `vectors`, mapped back through `view` to the frontal model."""
    turned = change_frame(apply_transform(view, client), client.frame)
    stats = accumulate_statistics(turned, vectors, mask).recentre(turned.scaled_means)
    counts = jnp.maximum(stats.counts, MIN_COUNT)[:, None]
    spread = (stats.second - stats.first**2 / counts) * jnp.exp(-view.log_variance_ratio)
    first = undo_slope(view, stats.first)
    return stats._replace(first=first, second=spread + first**2 / counts).recentre(
        -client.scaled_means
    )
