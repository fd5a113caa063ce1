"""A feature is a window on the face, and the vectors taken from it."""

from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny

from jaxpose._io.settings import make_class_validator
from jaxpose.recognition.features.base import Feature, Parts, Window
from jaxpose.recognition.features.embeddings import EmbeddingFeature
from jaxpose.recognition.features.windows import (
    ActivationFeature,
    DctFeature,
    PixelFeature,
    RidgeFeature,
)

_OWN = PixelFeature, DctFeature, RidgeFeature, ActivationFeature, EmbeddingFeature
type AnyFeature = Annotated[
    SerializeAsAny[Feature], BeforeValidator(make_class_validator("kind", Feature, *_OWN))
]

__all__ = [
    "ActivationFeature",
    "AnyFeature",
    "DctFeature",
    "EmbeddingFeature",
    "Feature",
    "Parts",
    "PixelFeature",
    "RidgeFeature",
    "Window",
]
