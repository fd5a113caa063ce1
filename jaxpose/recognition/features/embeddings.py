"""A deep network's vector as a feature."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from jaxtyping import Bool, Float
from pydantic import Field, PositiveFloat, model_validator

from jaxpose.frontend.alignment.crops import ARCFACE_TEMPLATE, DLIB_TEMPLATE, CropTemplate
from jaxpose.frontend.runtime import embedders
from jaxpose.recognition.features.base import Feature

DLIB = "dlib"
_PREPROCESSING = {"channels", "mean", "deviation"}


class EmbeddingFeature(Feature):
    """The defaults of the preprocessing are ArcFace's."""

    mirror: ClassVar[bool] = True  # type: ignore[misc]

    kind: Literal["embedding"] = "embedding"
    network: str = Field(min_length=1)
    """`dlib`, or an ONNX file."""
    sha256: str = ""
    """The hash of the ONNX file. A model records it, and works with no other network."""
    channels: Literal["rgb", "bgr"] = "rgb"
    mean: float = 127.5
    deviation: PositiveFloat = 127.5
    mirror_average: bool = False
    profile_crop: bool = False

    @property
    def style(self) -> CropTemplate:
        template = DLIB_TEMPLATE if self.network == DLIB else ARCFACE_TEMPLATE
        return template._replace(mirror_average=self.mirror_average, profile_crop=self.profile_crop)

    def load(self) -> embedders.Embedder:
        """The network, read once. Raises if it is missing."""
        if self.network == DLIB:
            return embedders.load_resnet()
        preprocessing = embedders.Preprocessing(self.channels, self.mean, self.deviation)
        return embedders.load_onnx_network(self.network, self.sha256, preprocessing)

    def extract(
        self, images: embedders.Crops, masks: Bool[np.ndarray, "rows side side"]
    ) -> tuple[Float[np.ndarray, "rows 1 dims"], Bool[np.ndarray, "rows 1"]]:
        # With no faces, a blank crop is embedded to determine the vector's length.
        crops = images if len(images) else np.zeros((1, *images.shape[1:]), np.uint8)
        if self.mirror_average:
            both = self.load()(np.concatenate([crops, crops[:, :, ::-1]]))
            embeddings = both[: len(crops)] + both[len(crops) :]
        else:
            embeddings = self.load()(crops)
        vectors = embeddings[: len(images), None]
        # Identity is in the vector's direction. Its length reflects only image quality.
        lengths = np.linalg.norm(vectors, axis=2, keepdims=True)
        return vectors / np.maximum(lengths, 1e-12), np.ones((len(images), 1), bool)

    @model_validator(mode="before")
    @classmethod
    def _record_digest(cls, table: Any) -> Any:
        network = table.get("network") if isinstance(table, dict) else None
        if not isinstance(network, str) or network in (DLIB, "") or table.get("sha256"):
            return table
        return table | {"sha256": embedders.hash_network(embedders.locate_onnx_file(network))}

    @model_validator(mode="after")
    def _check_dlib_settings(self) -> Self:
        if self.network == DLIB and _PREPROCESSING & self.model_dump(exclude_defaults=True).keys():
            raise ValueError("channels, mean and deviation are for ONNX networks")
        return self
