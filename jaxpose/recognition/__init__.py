"""Recognisers: a front end, streams of features and back ends, their fusion, and a decision."""

from jaxpose.recognition.config import RecognizerConfig, load_config
from jaxpose.recognition.data.datasets import Sample, read_dataset
from jaxpose.recognition.data.subjects import Subjects, find_subjects
from jaxpose.recognition.decision.rule import Answer, Candidate
from jaxpose.recognition.matcher import Gallery
from jaxpose.recognition.recognizer import FaceResult, Recognizer, Verdict
from jaxpose.recognition.storage.model_file import load_model, save_model
from jaxpose.recognition.training.pipeline import train

__all__ = [
    "Answer",
    "Candidate",
    "FaceResult",
    "Gallery",
    "Recognizer",
    "RecognizerConfig",
    "Sample",
    "Subjects",
    "Verdict",
    "find_subjects",
    "load_config",
    "load_model",
    "read_dataset",
    "save_model",
    "train",
]
