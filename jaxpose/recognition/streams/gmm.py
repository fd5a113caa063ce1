"""The back end of Sanderson and Bengio."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from pydantic import Field, model_validator

from jaxpose import gmm
from jaxpose._numerics.arrays import concatenate_indices, concatenate_trees, index_tree
from jaxpose.errors import DataError
from jaxpose.poses import POSES
from jaxpose.recognition.data.rows import Rows, find_nearest_poses
from jaxpose.recognition.storage.keys import Stored, build_record, register_keys
from jaxpose.recognition.streams.base import Bases, Stream
from jaxpose.recognition.training.trainer import Trainer

_Angles = Annotated[tuple[Annotated[float, Field(ge=-90, le=90)], ...], Field(min_length=1)]

_MIN_PEOPLE_PER_ANGLE = 5
"""A transform from fewer people describes those people more than their angle."""


@register_keys("ubm", "views")
class Background(NamedTuple):
    """The frontal UBM, and its transforms to other angles."""

    ubm: gmm.GaussianMixture
    views: gmm.Views


@register_keys("models", "nearest")
class Templates(NamedTuple):
    """A frontal model from each pose that a person was enrolled in.

    A model that has seen a probe's pose suits everybody in that pose better. Keeping the poses
    apart lets each score be calibrated for the pose that its model came from.
    """

    models: gmm.GaussianMixture
    nearest: Int[Array, "poses people"]
    """For a probe of each pose, the index of each person's model in the nearest pose."""


class GmmStream(Stream[Background, Templates]):
    """Frontal client models, from which those for a probe's view are synthesised."""

    gives_ratios = False

    backend: Literal["gmm"] = "gmm"
    components: int = Field(default=32, ge=1, le=2048)
    iterations: int = Field(default=20, ge=1)
    method: Literal["mls", "diagonal-mllr", "full-mllr", "ubmdiff", "map"] = "mls"
    classes: int | None = Field(default=None, ge=1)
    ratio_floor: float = Field(default=gmm.MLS.ratio_floor, gt=0, le=1)
    relevance: float = Field(default=gmm.MAP.relevance, ge=0)
    angles: _Angles = (-90, -60, -40, -25, -15, 0, 15, 25, 40, 60, 90)
    models: Literal["synthesised", "extended", "frontal"] = "synthesised"
    extended_angles: _Angles = (-60, -40, -25, 0, 25, 40, 60)
    exact: bool = True

    def train(
        self, key: Array, rows: Rows, owners: Int[np.ndarray, " rows"], trainer: Trainer
    ) -> Background:
        angles = self._bin_yaws(rows.yaw, owners)
        if not (angles == 0).any():
            raise DataError(
                "a GMM stream needs frontal faces of at least 2 people, "
                "nearer to 0° than to its other angles"
            )
        frontal = index_tree(rows, angles == 0)
        ubm = trainer.fit(
            gmm.fit,
            partial(build_record, gmm.GaussianMixture),
            key,
            frontal.vectors[frontal.mask],
            components=self.components,
            iterations=self.iterations,
        )
        mask = rows.mask & np.isfinite(angles)[:, None]
        method = self.choose_method(for_views=True)
        views = gmm.learn_views(ubm, rows.vectors, np.nan_to_num(angles), mask, method=method)
        return Background(ubm, views)

    def enroll(self, model: Background, rows: Rows, owners: Int[np.ndarray, " rows"]) -> Templates:
        views = None if self.models == "frontal" else gmm.interpolate(model.views, rows.yaw)
        method, groups = self.choose_method(for_views=False), owners * len(POSES) + rows.pose
        models = gmm.adapt(model.ubm, rows.vectors, groups, rows.mask, method=method, views=views)
        expected = np.arange(owners.max() + 1) * len(POSES) + find_nearest_poses(owners, rows.pose)
        return Templates(models, jnp.asarray(np.searchsorted(np.unique(groups), expected)))

    def score(
        self, model: Background, templates: Templates, rows: Rows
    ) -> Float[Array, "rows people"]:
        def score_row(row: Rows) -> Float[Array, " people"]:
            ubm, clients = model.ubm, index_tree(templates.models, templates.nearest[row.pose])
            if self.models == "synthesised":
                view = gmm.interpolate(model.views, row.yaw)
                ubm, clients = gmm.synthesise(ubm, view), gmm.synthesise(clients, view)
            elif self.models == "extended":
                views = gmm.interpolate(model.views, np.array(self.extended_angles))
                ubm, clients = gmm.extend(ubm, views), gmm.extend(clients, views)
            return gmm.score(ubm, clients, row.vectors[None], row.mask[None], exact=self.exact)[0]

        padding = jnp.zeros(templates.nearest.shape[1], model.ubm.weights.dtype)
        return jax.lax.map(
            lambda row: jax.lax.cond(row.mask.any(), score_row, lambda _: padding, row), rows
        )

    def join(self, groups: Sequence[Templates]) -> Templates:
        models, nearest = zip(*groups, strict=True)
        sizes = [len(own.weights) for own in models]
        return Templates(
            concatenate_trees(models), jnp.asarray(concatenate_indices(nearest, sizes))
        )

    def get_scoring_settings(self) -> Self:
        kept = self.model_dump(include={"models", "extended_angles", "exact"})
        return type(self)(feature="", **kept)

    def bases(self, model: Background, count: int) -> Bases:
        heaviest = np.argsort(-model.ubm.weights)[: count + 1]
        means = np.asarray(gmm.synthesise(model.ubm, model.views.transforms).means)[:, heaviest]
        angles = model.views.angles.tolist()
        shown = [a for a in angles if a == 0 or self.models != "frontal"]
        return {f"{angle:.0f}°": means[angles.index(angle)] for angle in shown}

    def load_model(self, leaves: Stored) -> Background:
        return build_record(Background, leaves)

    def load_templates(self, leaves: Stored) -> Templates:
        return build_record(Templates, leaves)

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        if 0 not in self.angles:
            raise ValueError("angles must include 0")
        if self.classes and self.classes > self.components:
            raise ValueError(f"classes must be at most the {self.components} components")
        return self

    def choose_method(self, for_views: bool) -> gmm.Method:
        """Clients and views use one method, which keeps their Gaussians in correspondence."""
        if self.method in ("map", "ubmdiff"):
            return gmm.MAP(self.relevance, variances=for_views, anchored=self.method == "ubmdiff")
        if self.method == "mls":
            return gmm.MLS(self.classes, ratio_floor=self.ratio_floor)
        diagonal = self.method == "diagonal-mllr"
        classes = self.classes or (min(8, self.components) if diagonal else 1)
        return gmm.MLLR(classes, ratio_floor=self.ratio_floor, diagonal=diagonal)

    def _bin_yaws(
        self, yaws: Float[np.ndarray, " rows"], owners: Int[np.ndarray, " rows"]
    ) -> Float[np.ndarray, " rows"]:
        """The mean yaw of each row's bin: 0 for the frontal one, and NaN for one of few people."""
        nearest = np.array(self.angles)[np.abs(yaws[:, None] - self.angles).argmin(1)]
        min_count = min(_MIN_PEOPLE_PER_ANGLE, len(np.unique(owners)) / 2)
        angles = np.zeros(len(yaws))
        for angle in set(nearest) - {0}:
            members = nearest == angle
            enough = len(np.unique(owners[members])) >= min_count
            angles[members] = yaws[members].mean() if enough else np.nan
        return angles
