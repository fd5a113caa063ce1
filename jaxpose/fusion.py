"""Fusion of log scores over classifiers and over frames (Wibowo et al., equations 5 and 6)."""

from functools import partial
from typing import Literal, get_args

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxpose._numerics.arrays import AnyArray
from jaxpose._numerics.linalg import einsum
from jaxpose.errors import DataError

type FrameRule = Literal["product", "voting"]


def fuse_classifiers(
    scores: Float[AnyArray, "classifiers *rest"],
    weights: Float[AnyArray, " classifiers"] | None = None,
) -> Float[Array, " *rest"]:
    """The product rule of equation 5: a sum of log scores, weighted if asked."""
    scores = jnp.asarray(scores)
    if weights is None:
        return scores.sum(0)
    return einsum("c,c...->...", jnp.asarray(weights, scores.dtype), scores)


@partial(jax.jit, static_argnames="rule")
def compute_frame_support(
    scores: Float[AnyArray, "frames people"], rule: FrameRule = "product"
) -> Float[Array, "frames people"]:
    """What each frame adds to each person's total: its log score, or one vote for its best."""
    if rule not in get_args(FrameRule.__value__):
        raise DataError(f"frame rule {rule!r} is not one of {get_args(FrameRule.__value__)}")
    scores = jnp.asarray(scores)
    if rule == "product":
        return scores
    best = (scores == scores.max(-1, keepdims=True)).astype(scores.dtype)
    return best / best.sum(-1, keepdims=True)


def fuse_frames(
    scores: Float[AnyArray, "frames people"],
    rule: FrameRule = "product",
    mask: Bool[AnyArray, " frames"] | None = None,
) -> Float[Array, " people"]:
    """Each person's total over a track, by the product rule of equation 6 or by voting.

    Frames of one track are far from independent: the product ranks, but is no probability.
    """
    support = compute_frame_support(scores, rule)
    if mask is not None:
        support = jnp.where(jnp.asarray(mask)[:, None], support, 0)
    return support.sum(0)
