"""Enrolling people from one or more images, and scoring probes against them."""

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8, UInt32

from jaxpose._numerics import sharding
from jaxpose._numerics.arrays import AnyArray, Labels, drop_masked_rows, is_traced
from jaxpose._numerics.labels import encode_identities, find_unique_rows
from jaxpose.errors import DataError
from jaxpose.latent.inference import (
    Evidence,
    compute_evidence,
    count_possible_kinds,
    evidence,
    log_likelihood_ratio,
    sum_evidence,
    validate_vectors,
)
from jaxpose.latent.model import LatentModel, compute_checksum, encode_poses

type Enrolment = Literal["nearest", "mean", "joint"]

_BLOCK_SCORES = 6_000_000
"""The scores in one block. A larger result would be allocated as new pages on every call."""
_NAME_BYTES = 64
"""Reserved for each person's label, so that renaming somebody changes no array shape."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Templates:
    """Enrolled people. A person's score is the best among the sets that they own."""

    sets: Evidence
    owners: Int[Array, " sets"] | None
    """`None` when each person owns one set, in order."""
    person_count: int = field(metadata={"static": True})
    encoded_names: UInt8[AnyArray, " bytes"] | None = None
    """The labels as a Python literal. A static field would make each new name recompile `score`."""
    model_checksum: UInt32[Array, ""] | None = None
    """Of the model that enrolled them. No other model can score them."""

    @cached_property
    def names(self) -> tuple[Hashable, ...]:
        """The sorted identity labels, which are the columns of `score`."""
        if self.encoded_names is None:
            return tuple(range(self.person_count))
        # `vmap` repeats the names along its batch axes.
        content = np.reshape(self.encoded_names, (-1, self.encoded_names.shape[-1]))[0]
        return ast.literal_eval(np.asarray(content).tobytes().decode())


def enroll(
    model: LatentModel,
    vectors: Float[AnyArray, "rows dims"],
    identities: Labels,
    poses: Labels | None = None,
    *,
    method: Enrolment = "joint",
    people: int | None = None,
) -> Templates:
    """Make templates of each person's images.

    `nearest` matches the best single image (section 2.3), `mean` matches the average image of
    each pose (section 3.3), and `joint` conditions on all the images, which is exact.
    """
    if method not in get_args(Enrolment.__value__):
        raise DataError(
            f"enrolment method {method!r} is not one of {get_args(Enrolment.__value__)}"
        )
    vectors, identities, poses = drop_masked_rows(vectors, identities, poses)
    vectors, _ = validate_vectors(model, vectors, None)
    if len(vectors) == 0:
        raise DataError("there are no vectors to enrol")
    names, owners = encode_identities(identities, len(vectors), people)
    indices = encode_poses(model, poses, len(vectors))
    if people is None and len(names) == len(vectors):
        method = "joint"  # The methods agree on one image per person, and this one scores fastest.
    kind_count = people or count_possible_kinds(owners, len(model.mean))
    sets = _build_sets(model, vectors, owners, indices, len(names), kind_count, method)
    set_owners = jnp.asarray(owners) if method == "nearest" else None
    return Templates(sets, set_owners, len(names), _encode_names(names), compute_checksum(model))


def score(
    model: LatentModel,
    templates: Templates,
    vectors: Float[AnyArray, "probes dims"],
    poses: Labels | None = None,
    mask: Bool[AnyArray, " probes"] | None = None,
) -> Float[Array, "probes people"]:
    """The log-likelihood ratio of every probe against every person; 0 for a masked probe.

    Templates from another model are an error, and give NaN under `jit` or `vmap`.
    """
    vectors, mask = validate_vectors(model, vectors, mask)
    indices = encode_poses(model, poses, len(vectors), mask)
    ratios = _compute_ratios(model, _check_templates(model, templates), vectors, indices, mask)
    return _select_best(ratios, templates)


def score_in_parallel(
    model: LatentModel,
    templates: Templates,
    vectors: Float[AnyArray, "probes dims"],
    poses: Labels | None = None,
    mask: Bool[AnyArray, " probes"] | None = None,
) -> Float[Array, "probes people"]:
    """`score`, with a large gallery sharded over CPU cores. This driver cannot be traced."""
    sets = _check_templates(model, templates)
    set_count = len(sets.kind)
    if len(sets.counts) > len(model.mean):
        counts, kind = find_unique_rows(np.asarray(sets.counts)[np.asarray(sets.kind)])
        sets = Evidence(sets.information, *jax.device_put((kind, counts)))
    if len(vectors) * set_count <= _BLOCK_SCORES or jax.default_backend() != "cpu":
        return score(
            model, replace(templates, sets=sets, model_checksum=None), vectors, poses, mask
        )
    workers = sharding.choose_worker_count(len(vectors) * sets.information.size)
    block_count = workers * -(-len(vectors) * set_count // (workers * _BLOCK_SCORES))
    width = -(-set_count // block_count)
    score_block = partial(_score_block, sets, model, evidence(model, vectors, poses, mask), width)
    result_type = jax.ShapeDtypeStruct((len(vectors), set_count), model.mean.dtype)
    return _select_best(sharding.fill_column_blocks(score_block, width, result_type), templates)


def _encode_names(names: tuple[Hashable, ...]) -> UInt8[np.ndarray, " bytes"]:
    if type(names[0]) not in (str, bytes, int, float, bool):
        names = tuple(name.item() if isinstance(name, np.generic) else str(name) for name in names)
    content = repr(names).encode()
    size = 1 << max(len(content), _NAME_BYTES * len(names)).bit_length()
    return np.frombuffer(content.ljust(size), np.uint8)


def _check_templates(model: LatentModel, templates: Templates) -> Evidence:
    sets, expected = templates.sets, templates.model_checksum
    if expected is None:
        return sets
    actual = compute_checksum(model)
    has_same_shape = sets.information.shape[-1] == model.identity_basis.shape[-1]
    if has_same_shape and is_traced(actual, expected):
        return replace(sets, information=jnp.where(actual == expected, sets.information, jnp.nan))
    if not has_same_shape or int(actual) != int(expected):
        raise DataError("the templates were enrolled with another model; enrol them with this one")
    return sets


@partial(jax.jit, static_argnames=("people", "kind_count", "method"))
def _build_sets(
    model: LatentModel,
    vectors: Float[Array, "rows dims"],
    owners: Int[Array, " rows"],
    indices: Int[Array, " rows"],
    people: int,
    kind_count: int,
    method: Enrolment,
) -> Evidence:
    images = compute_evidence(model, vectors, indices, None)
    if method == "nearest":
        return images
    if method == "joint":
        return sum_evidence(images, owners, people, kind_count)
    # Evidence is linear in the image, so that of an average is the average of the evidence.
    counts = jax.ops.segment_sum(images.counts[images.kind], owners, people)
    scaled = replace(images, information=images.information / counts[owners, indices][:, None])
    return sum_evidence(scaled, owners, people, min(kind_count, 2 ** len(model.mean)), max_images=1)


@jax.jit
def _compute_ratios(
    model: LatentModel,
    sets: Evidence,
    vectors: Float[Array, "probes dims"],
    indices: Int[Array, " probes"],
    mask: Bool[Array, " probes"] | None,
) -> Float[Array, "probes sets"]:
    return log_likelihood_ratio(model, compute_evidence(model, vectors, indices, mask), sets)


@partial(jax.jit, static_argnames="width")
def _score_block(
    sets: Evidence, model: LatentModel, probes: Evidence, width: int, start: int
) -> Float[Array, "probes width"]:
    information, kind = (
        jax.lax.dynamic_slice_in_dim(leaf, start, width) for leaf in (sets.information, sets.kind)
    )
    return log_likelihood_ratio(model, probes, Evidence(information, kind, sets.counts))


def _select_best(
    ratios: Float[Array, "probes sets"], templates: Templates
) -> Float[Array, "probes people"]:
    if templates.owners is None:
        return ratios
    return jax.ops.segment_max(ratios.T, templates.owners, templates.person_count).T
