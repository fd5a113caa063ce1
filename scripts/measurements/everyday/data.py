"""The `fit` and `test` parts of LFW and CFP, and the face that each photo is of."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxpose._io.files import hash_file
from jaxpose._numerics.threads import map_parallel
from jaxpose.frontend.finding import find_faces
from jaxpose.frontend.landmarks.faces import Face
from jaxpose.frontend.media.photos import read_photo
from jaxpose.frontend.media.picture import Picture
from jaxpose.recognition import Sample, read_dataset
from jaxpose.recognition.data.subjects import Subject


def read_part(data: Path, name: str, part: str) -> list[Sample]:
    samples = read_dataset(data / name / "manifest.csv")
    chosen = (sample for sample in samples if sample.columns["part"] == part)
    return [replace(sample, columns={**sample.columns, "set": name}) for sample in chosen]


def is_central(face: Face) -> bool:
    """Whether it covers the middle of its picture, as the subject of an LFW or CFP photo does."""
    return math.dist(face.window.centre, np.divide(face.picture_size, 2)) < 0.75 * face.size


def find_central_faces(paths: Sequence[Path]) -> list[Face | None]:
    """Of the faces that `identify` finds in each photo, the largest central one."""

    def find_one(path: Path) -> Face | None:
        faces = filter(is_central, find_faces(Picture(read_photo(path))))
        return max(faces, key=lambda face: face.size, default=None)

    return list(map_parallel(find_one, paths))


def find_central_subjects(samples: Sequence[Sample]) -> list[Subject]:
    faces = find_central_faces([sample.path for sample in samples])
    pairs = zip(samples, faces, strict=True)
    return [Subject(sample, face, hash_file(sample.path)) for sample, face in pairs if face]
