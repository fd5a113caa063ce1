"""A stream is a back end on one named feature. It sees only arrays."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from jaxpose._io.settings import make_class_validator
from jaxpose.recognition.streams.base import Stream
from jaxpose.recognition.streams.cosine import CosineStream
from jaxpose.recognition.streams.gmm import GmmStream
from jaxpose.recognition.streams.latent import LatentStream
from jaxpose.recognition.streams.light_fields import LightFieldStream
from jaxpose.recognition.streams.trained import Clients, TrainedStream, train_stream

_OWN = LatentStream, CosineStream, GmmStream, LightFieldStream
if TYPE_CHECKING:
    type AnyStream = Stream[Any, Any]
else:
    # With its parameters filled in, `Stream` would be a subclass that no back end derives from.
    AnyStream = Annotated[
        SerializeAsAny[Stream], BeforeValidator(make_class_validator("backend", Stream, *_OWN))
    ]

__all__ = [
    "AnyStream",
    "Clients",
    "CosineStream",
    "GmmStream",
    "LatentStream",
    "LightFieldStream",
    "Stream",
    "TrainedStream",
    "train_stream",
]
