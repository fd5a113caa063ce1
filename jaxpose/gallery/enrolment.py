"""Adding people to a gallery file, from photos and videos."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxpose._io.files import describe_error, hash_file
from jaxpose._io.names import fold_name, normalise_name
from jaxpose._numerics.threads import map_parallel
from jaxpose.errors import DataError, FaceError, MediaError
from jaxpose.frontend.alignment.portraits import Portrait
from jaxpose.frontend.media.directories import is_video
from jaxpose.frontend.media.photos import read_picture
from jaxpose.gallery.clips import extract_portraits
from jaxpose.gallery.database import Entry, GalleryFile
from jaxpose.gallery.templates import load_gallery, restore_face
from jaxpose.progress import Progress, ignore_progress
from jaxpose.recognition import Gallery, Recognizer, Sample
from jaxpose.recognition.data.datasets import read_enrolment_set
from jaxpose.recognition.data.rows import FACE_BATCH
from jaxpose.recognition.data.subjects import find_sample_face

_TRANSACTION_SAMPLES = 8


class Outcome(NamedTuple):
    sample: Sample
    faces: Sequence[int] = ()
    """The IDs of the added faces. It is empty for a duplicate or a rejected sample."""
    cause: str | None = None
    """The reason for a rejection."""


class LookAlike(NamedTuple):
    sample: Sample
    other: str
    """Another enrolled person whom the sample matches."""


@dataclass
class Enrolment:
    outcomes: list[Outcome] = field(default_factory=list)
    look_alikes: list[LookAlike] = field(default_factory=list)


def read_samples(source: str | Path, name: str | None = None) -> list[Sample]:
    """`read_enrolment_set`, or one video. With a `name`, all are of that person."""
    source = Path(source)
    if is_video(source):
        samples = [Sample(source, source.stem)]
    else:
        samples = read_enrolment_set(source, videos=True)
    return samples if name is None else [replace(sample, identity=name) for sample in samples]


def enroll(
    recognizer: Recognizer,
    photos: str | Path | Iterable[Sample],
    path: str | Path,
    *,
    confirm: Callable[[Outcome], object] = lambda outcome: None,
    progress: Progress = ignore_progress,
) -> Enrolment:
    """Enrol `photos` into the gallery file `path`, which is created if it does not exist.

    A file that is enrolled already is skipped. `confirm` is called for each sample once its faces
    are committed.
    """
    samples = read_samples(photos) if isinstance(photos, str | Path) else list(photos)
    file, result = GalleryFile(path, create=True), Enrolment()
    for start in range(0, len(samples), _TRANSACTION_SAMPLES):
        progress("Enrolling", start, len(samples))
        for outcome in _add_samples(
            recognizer, file, samples[start : start + _TRANSACTION_SAMPLES]
        ):
            result.outcomes.append(outcome)
            confirm(outcome)
    result.look_alikes = find_look_alikes(recognizer, file, result.outcomes, progress)
    return result


def find_look_alikes(
    recognizer: Recognizer,
    file: GalleryFile,
    outcomes: Sequence[Outcome],
    progress: Progress = ignore_progress,
) -> list[LookAlike]:
    """The other people whom the new faces match. This also caches the new templates."""
    new = {face: outcome.sample for outcome in outcomes for face in outcome.faces}
    found = (
        _find_matches(recognizer, file, load_gallery(recognizer, file, progress), new)
        if new
        else ()
    )
    return list({(each.sample.path, each.other): each for each in found}.values())


def _add_samples(
    recognizer: Recognizer, file: GalleryFile, samples: list[Sample]
) -> Iterator[Outcome]:
    examined = list(map_parallel(partial(_make_entry, recognizer, file), samples))
    entries = [entry for entry in examined if isinstance(entry, Entry)]
    answers = iter(file.add(entries) if entries else ())
    for sample, entry in zip(samples, examined, strict=True):
        if not isinstance(entry, Entry):
            yield entry
        elif isinstance(answer := next(answers), str):
            yield _report_duplicate(sample, answer)
        else:
            # The gallery may spell the name differently.
            identity = file.find_owner(entry.digest) or sample.identity
            yield Outcome(replace(sample, identity=identity), answer)


def _make_entry(recognizer: Recognizer, file: GalleryFile, sample: Sample) -> Entry | Outcome:
    try:
        normalise_name(sample.identity)
        digest = hash_file(sample.path)
        if owner := file.find_owner(digest):
            return _report_duplicate(sample, owner)
        if is_video(sample.path):
            portraits = extract_portraits(recognizer, sample.path)
        else:
            picture = read_picture(sample.path)
            face = find_sample_face(picture, sample, recognizer.front_end)
            portraits = [Portrait.from_face(picture, face, recognizer.front_end.name)]
    except (OSError, DataError, MediaError, FaceError) as error:
        return Outcome(sample, cause=describe_error(error))
    source = sample.path.name.encode(errors="replace").decode()
    return Entry(sample.identity, source, digest, [portrait.encode() for portrait in portraits])


def _report_duplicate(sample: Sample, owner: str) -> Outcome:
    same = fold_name(owner) == fold_name(sample.identity)
    return Outcome(sample, cause=None if same else f"this file is enrolled as {owner}")


def _find_matches(
    recognizer: Recognizer, file: GalleryFile, gallery: Gallery, new: Mapping[int, Sample]
) -> Iterator[LookAlike]:
    threshold = recognizer.make_decider(gallery.names).threshold
    numbers, keys = list(new), np.array(list(map(fold_name, gallery.names)))
    for start in range(0, len(numbers), FACE_BATCH):
        faces = file.read_faces(numbers[start : start + FACE_BATCH])
        ratios = recognizer.score([restore_face(recognizer, f) for f in faces.values()], gallery)
        for number, own in zip(faces, ratios, strict=True):
            others = np.where(keys == fold_name(new[number].identity), -np.inf, own)
            if others.max() > threshold:
                yield LookAlike(new[number], gallery.names[others.argmax()])
