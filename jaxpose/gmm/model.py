"""A diagonal Gaussian mixture (section 4), and the join operator (section 8)."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpose._numerics.arrays import AnyArray, is_traced
from jaxpose.errors import DataError


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Frame:
    """The standardisation under which the data has about zero mean and unit variance.

    Models, statistics and transforms are expressed in it, because the squares of float32 vectors
    with a large offset lose all precision.
    """

    centre: Float[Array, "*models dims"]
    scale: Float[Array, "*models dims"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GaussianMixture:
    """The parameter set λ of equation 2. Leading axes on every leaf make it a batch of models."""

    weights: Float[Array, "*models components"]
    scaled_means: Float[Array, "*models components dims"]
    scaled_variances: Float[Array, "*models components dims"]
    frame: Frame

    @property
    def means(self) -> Float[Array, "*models components dims"]:
        """In the data's own units."""
        frame = self.frame
        return self.scaled_means * frame.scale[..., None, :] + frame.centre[..., None, :]

    @property
    def variances(self) -> Float[Array, "*models components dims"]:
        """In the data's own units."""
        return self.scaled_variances * self.frame.scale[..., None, :] ** 2

    @property
    def components(self) -> int:
        return self.weights.shape[-1]

    @property
    def dimensions(self) -> int:
        return self.scaled_means.shape[-1]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.weights.shape[:-1]


def mixture(
    weights: Float[AnyArray, "*models components"],
    means: Float[AnyArray, "*models components dims"],
    variances: Float[AnyArray, "*models components dims"],
) -> GaussianMixture:
    """A model from parameters in the data's own units, such as another library's."""
    weights, means, variances = (jnp.asarray(x) * 1.0 for x in (weights, means, variances))
    if means.ndim < 2 or means.shape != variances.shape or weights.shape != means.shape[:-1]:
        raise DataError(
            "means and variances must be components × dimensions, with one weight per component; "
            f"got {means.shape}, {variances.shape} and {weights.shape}"
        )
    if not is_traced(weights, means, variances):
        if not all(jnp.isfinite(values).all() for values in (weights, means, variances)):
            raise DataError("the parameters contain NaN or infinity")
        if (variances <= 0).any() or (weights < 0).any() or (abs(weights.sum(-1) - 1) > 1e-3).any():
            raise DataError(
                "variances must be positive, and weights must be non-negative and sum to 1"
            )
    centre = (weights[..., None] * means).sum(-2)
    offsets = means - centre[..., None, :]
    scale = jnp.sqrt((weights[..., None] * (variances + offsets**2)).sum(-2))
    rounding = (offsets**2 / variances).max() * float(np.finfo(offsets.dtype).eps)
    if not is_traced(rounding) and rounding > 0.05:
        raise DataError(
            f"a Gaussian is too narrow for {offsets.dtype}, at its distance from the others; "
            "widen it, or use float64"
        )
    unit = scale[..., None, :]
    return GaussianMixture(weights, offsets / unit, variances / unit**2, Frame(centre, scale))


def change_frame(model: GaussianMixture, frame: Frame) -> GaussianMixture:
    """The same density, expressed in `frame`."""
    frame = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, model.frame.scale.shape), frame)
    stretch = (model.frame.scale / frame.scale)[..., None, :]
    offset = ((model.frame.centre - frame.centre) / frame.scale)[..., None, :]
    means, variances = model.scaled_means * stretch + offset, model.scaled_variances * stretch**2
    return GaussianMixture(model.weights, means, variances, frame)


def join(first: GaussianMixture, *others: GaussianMixture) -> GaussianMixture:
    """The operator ⊔: all the Gaussians, with each model weighted by its number of them."""
    if any((m.batch_shape, m.dimensions) != (first.batch_shape, first.dimensions) for m in others):
        raise DataError("models can be joined only if their batch shapes and dimensions agree")
    models = [first, *(change_frame(model, first.frame) for model in others)]
    total = sum(model.components for model in models)
    return replace(
        first,
        weights=jnp.concatenate([m.weights * (m.components / total) for m in models], -1),
        scaled_means=jnp.concatenate([m.scaled_means for m in models], -2),
        scaled_variances=jnp.concatenate([m.scaled_variances for m in models], -2),
    )


def check_unbatched(model: GaussianMixture) -> None:
    if model.batch_shape:
        raise DataError(f"expected one model; got a batch of shape {model.batch_shape}")
