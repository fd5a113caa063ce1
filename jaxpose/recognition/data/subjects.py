"""The one face in each labelled photo, for training and enrolment."""

import hashlib
import unicodedata
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jaxpose._io.files import hash_file
from jaxpose._numerics.threads import map_parallel
from jaxpose.errors import ConfigError, FaceError, MediaError
from jaxpose.frontend.cache import find_cached_subject
from jaxpose.frontend.finding import DEFAULT_FRONT_END, FrontEnd, find_subject
from jaxpose.frontend.landmarks.faces import Face
from jaxpose.frontend.landmarks.given import make_given_face
from jaxpose.frontend.media.photos import read_picture
from jaxpose.frontend.media.picture import Picture
from jaxpose.progress import Progress, ignore_progress
from jaxpose.recognition.data.datasets import Sample, read_dataset, unify_names


class Subject(NamedTuple):
    sample: Sample
    face: Face
    digest: bytes
    """The SHA-256 of the photo's file."""


class Rejection(NamedTuple):
    sample: Sample
    cause: str
    unreadable: bool
    """Whether the file could not be read, as opposed to showing no single face."""


@dataclass(frozen=True)
class Subjects:
    found: Sequence[Subject]
    rejected: Sequence[Rejection] = ()
    front_end: str = DEFAULT_FRONT_END.name

    def check_found_by(self, front_end: str) -> None:
        if front_end != self.front_end:
            raise ConfigError(
                f"the faces were found by {self.front_end}, and the config names {front_end}; "
                "pass its front_end to find_subjects"
            )

    def filter_samples(self, keep: Callable[[Sample], bool]) -> Subjects:
        return Subjects(
            [subject for subject in self.found if keep(subject.sample)],
            [rejection for rejection in self.rejected if keep(rejection.sample)],
            self.front_end,
        )

    def select_people(self, people: Container[str]) -> Subjects:
        return self.filter_samples(lambda sample: sample.identity in people)


def find_subjects(
    photos: str | Path | Iterable[Sample],
    progress: Progress = ignore_progress,
    cache: Path | None = None,
    front_end: FrontEnd = DEFAULT_FRONT_END,
) -> Subjects:
    """Find the face in each photo of a directory, a manifest or a list, on several threads.

    Landmarks that are found are kept in the directory `cache`, if there is one, and read from it.
    """
    samples = unify_names(read_dataset(photos)) if isinstance(photos, str | Path) else list(photos)
    found, rejected = [], []
    for done, outcome in enumerate(
        map_parallel(partial(_process_sample, cache, front_end), samples), 1
    ):
        if isinstance(outcome, Subject):
            found.append(outcome)
        else:
            rejected.append(outcome)
        progress("Finding faces", done, len(samples))
    return Subjects(found, rejected, front_end.name)


def find_sample_face(picture: Picture, sample: Sample, front_end: FrontEnd) -> Face:
    if sample.landmarks is None:
        return find_subject(picture, front_end)
    return make_given_face(picture, sample.landmarks, sample.yaw)


def hash_name(identity: str) -> bytes:
    """A hash that ignores the changes that file systems and spreadsheets make to names."""
    plain = unicodedata.normalize("NFC", identity).casefold().strip().lstrip("0")
    return hashlib.sha256(plain.encode(errors="backslashreplace")).digest()


def _process_sample(cache: Path | None, front_end: FrontEnd, sample: Sample) -> Subject | Rejection:
    try:
        picture = read_picture(sample.path)
        digest = hash_file(sample.path)
        if cache and sample.landmarks is None:
            face = find_cached_subject(picture, digest, cache, front_end)
        else:
            face = find_sample_face(picture, sample, front_end)
    except (MediaError, FaceError) as error:
        return Rejection(sample, str(error), isinstance(error, MediaError))
    return Subject(sample, face, digest)
