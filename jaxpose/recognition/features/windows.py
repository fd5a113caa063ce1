"""The features of a grey warp that come with jaxpose."""

from abc import abstractmethod
from functools import partial
from typing import Annotated, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from jaxpose._numerics.padding import pad_rows
from jaxpose.features import (
    dctmod2,
    extract_pixel_vectors,
    mask_blocks,
    normalise_contrast,
    ridge_cells,
)
from jaxpose.features.dct import check_blocks, render_blocks
from jaxpose.features.grids import cut_patches, render_patches
from jaxpose.features.pixels import render_pixels
from jaxpose.features.ridges import DIRECTIONS
from jaxpose.frontend.alignment.aligner import WarpKind
from jaxpose.frontend.runtime.activations import CELLS, compute_mesh_activations
from jaxpose.recognition.data.rows import choose_batch_size
from jaxpose.recognition.features.base import Images, Masks, Parts, Pictures, Side, Vectors, Window

_PatchCount = Annotated[int, Field(ge=1, le=8)]


class PixelFeature(Window):
    kind: Literal["pixels"] = "pixels"
    contrast_radius: float = Field(default=0.0, ge=0)
    patches: tuple[_PatchCount, _PatchCount] = (1, 1)

    def extract(self, images: Images, masks: Masks) -> Parts:
        vectors = extract_pixel_vectors(
            *_pad_batch(images, masks), self.contrast_radius, self.patches
        )
        return _add_full_mask(np.asarray(vectors)[: len(images)])

    def pictures(self, vectors: Vectors) -> Pictures:
        return render_pixels(vectors, self.size, self.patches)


class DctFeature(Window):
    kind: Literal["dctmod2"] = "dctmod2"
    warp: WarpKind = "eyes"
    size: tuple[Side, Side] = (56, 64)
    contrast_radius: float = Field(default=0.0, ge=0)
    block: int = Field(default=8, ge=2)
    overlap: int = 7
    coefficients: int = 15
    positions: bool = False

    def extract(self, images: Images, masks: Masks) -> Parts:
        vectors, inside = _extract_blocks(self, *_pad_batch(images, masks))
        return np.asarray(vectors)[: len(images)], np.asarray(inside)[: len(images)]

    def pictures(self, vectors: Vectors) -> Pictures:
        return render_blocks(vectors, self.block, self.coefficients)

    @model_validator(mode="after")
    def _check_blocks(self) -> Self:
        check_blocks((1, *self.size), self.block, self.overlap, self.coefficients)
        return self


class _CellFeature(Window):
    """A grid of cells over the near half of the face, cut into overlapping patches."""

    reference: Literal["own", "shared"] = "shared"
    size: tuple[Side, Side] = (96, 56)
    patches: tuple[_PatchCount, _PatchCount]
    patch_cells: tuple[PositiveInt, PositiveInt]

    @property
    @abstractmethod
    def grid(self) -> tuple[int, int]: ...

    @abstractmethod
    def compute_cells(
        self, images: Images, masks: Masks
    ) -> Float[np.ndarray, "rows y x channels"]: ...

    def extract(self, images: Images, masks: Masks) -> Parts:
        vectors = cut_patches(self.compute_cells(images, masks), self.patches, self.patch_cells)
        return _add_full_mask(np.asarray(vectors))

    def pictures(self, vectors: Vectors) -> Pictures:
        return np.linalg.norm(render_patches(vectors, self.patches, self.patch_cells), axis=-1)

    @model_validator(mode="after")
    def _check_patches(self) -> Self:
        if any(
            expected > there for expected, there in zip(self.patch_cells, self.grid, strict=True)
        ):
            raise ValueError("patch_cells must fit in the grid of {} × {} cells".format(*self.grid))
        return self


class RidgeFeature(_CellFeature):
    kind: Literal["ridges"] = "ridges"
    scale: PositiveFloat = 1.0
    cell: PositiveInt = 4
    patches: tuple[_PatchCount, _PatchCount] = (5, 4)
    patch_cells: tuple[PositiveInt, PositiveInt] = (8, 6)

    @property
    def grid(self) -> tuple[int, int]:
        return self.size[0] // self.cell, self.size[1] // self.cell

    def compute_cells(self, images: Images, masks: Masks) -> Float[np.ndarray, "rows y x 8"]:
        return np.asarray(ridge_cells(*_pad_batch(images, masks), self.scale, self.cell))[
            : len(images)
        ]

    def pictures(self, vectors: Vectors) -> Pictures:
        cells = render_patches(vectors, self.patches, self.patch_cells)
        return (cells[..., DIRECTIONS:] - cells[..., :DIRECTIONS]).sum(-1)


class ActivationFeature(_CellFeature):
    kind: Literal["activations"] = "activations"
    zoom: int = Field(default=1, ge=1, le=3)
    patches: tuple[_PatchCount, _PatchCount] = (6, 4)
    patch_cells: tuple[PositiveInt, PositiveInt] = (3, 2)

    @property
    def grid(self) -> tuple[int, int]:
        return CELLS

    def compute_cells(self, images: Images, masks: Masks) -> Float[np.ndarray, "rows 16 8 64"]:
        return compute_mesh_activations(images, masks, self.zoom)


def _pad_batch(images: Images, masks: Masks) -> tuple[Images, Masks]:
    size = choose_batch_size(len(images))
    return pad_rows(images, size), pad_rows(masks, size)


def _add_full_mask(vectors: Float[np.ndarray, "rows parts dims"]) -> Parts:
    return vectors, np.ones(vectors.shape[:2], bool)


@partial(jax.jit, static_argnames="feature")
def _extract_blocks(feature: DctFeature, images: Array, masks: Array) -> tuple[Array, Array]:
    if feature.contrast_radius:
        images = normalise_contrast(images, masks, feature.contrast_radius)
    layout = feature.block, feature.overlap
    vectors = dctmod2(images, *layout, feature.coefficients, feature.positions)
    return vectors, jnp.asarray(mask_blocks(masks, *layout))
