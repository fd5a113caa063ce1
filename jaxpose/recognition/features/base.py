"""The interface of a feature, and the settings of features on a grey warp."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from jaxtyping import Bool, Float
from pydantic import Field, model_validator

from jaxpose._io.settings import Settings
from jaxpose.frontend.alignment.aligner import WarpKind, WarpStyle
from jaxpose.frontend.alignment.crops import CropTemplate

Side = Annotated[int, Field(ge=16, le=128)]
type Images = Float[np.ndarray, "rows height width"]
type Masks = Bool[np.ndarray, "rows height width"]
type Parts = tuple[Float[np.ndarray, "rows parts dims"], Bool[np.ndarray, "rows parts"]]
type Vectors = Float[np.ndarray, "count dims"]
type Pictures = Float[np.ndarray, "count y x"]


class Feature(Settings):
    kind: str

    if TYPE_CHECKING:
        mirror: bool

    @property
    @abstractmethod
    def style(self) -> WarpStyle | CropTemplate:
        """The warp or crop that `extract` receives."""

    @abstractmethod
    def extract(self, images: Any, masks: Masks) -> Parts:
        """The vectors of 0 to `BATCH` images, and the mask of valid vectors."""

    def pictures(self, vectors: Vectors) -> Pictures:
        """Render `vectors` as images for a report. The default lays them out in rows of 16."""
        return np.pad(vectors, ((0, 0), (0, -vectors.shape[1] % 16))).reshape(len(vectors), -1, 16)


class Window(Feature):
    """Its images are intensities in 0..1, and its masks the pixels that lie on the face."""

    warp: WarpKind = "piecewise"
    reference: Literal["own", "shared"] = "own"
    size: tuple[Side, Side] = (51, 51)
    margin: float = Field(default=0.0, ge=0, le=0.4)
    mirror: bool = True
    segment: bool = False

    @property
    def style(self) -> WarpStyle:
        return WarpStyle(self.warp, self.reference, self.size, self.segment, self.margin)

    @model_validator(mode="after")
    def _check_reference(self) -> Self:
        if self.reference == "shared" and (self.warp == "eyes" or not self.mirror):
            raise ValueError("the shared reference is half a mesh: it needs a mesh warp and mirror")
        if self.margin and self.warp == "eyes":
            raise ValueError("a margin lies around the mesh: it needs a mesh warp")
        return self
