"""A trained recogniser, and what it does with still photos."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from jaxtyping import Float, UInt8

from jaxpose.errors import DataError
from jaxpose.frontend.alignment.aligner import Aligner
from jaxpose.frontend.finding import FrontEnd, find_faces
from jaxpose.frontend.landmarks.faces import Face
from jaxpose.frontend.media.photos import read_picture
from jaxpose.frontend.media.picture import Picture
from jaxpose.poses import POSES
from jaxpose.progress import Progress, ignore_progress
from jaxpose.recognition.data.datasets import Sample, read_enrolment_set
from jaxpose.recognition.data.rows import Embeddings
from jaxpose.recognition.data.subjects import Subjects, find_subjects
from jaxpose.recognition.decision.rule import Answer
from jaxpose.recognition.features.observation import observe_faces
from jaxpose.recognition.matcher import Gallery, Matcher


@dataclass(frozen=True)
class FaceResult(Answer):
    box: tuple[int, int, int, int]
    yaw: float
    pose: str


@dataclass(frozen=True)
class Verdict:
    same: bool
    """Whether the evidence that the two faces are one person is strong."""
    different: bool
    """Whether the evidence that they are two people is as strong."""
    score: float
    probability: float


@dataclass(frozen=True)
class Recognizer(Matcher):
    aligner: Aligner
    training_digests: frozenset[bytes]
    """The SHA-256 of every photo that it was trained on."""
    training_names: frozenset[bytes]
    """The `hash_name` of every person that it was trained on."""
    name: str = field(default="", compare=False)
    """`default`, `lite`, or the file that it was loaded from."""

    @property
    def front_end(self) -> FrontEnd:
        return self.config.front_end

    def with_front_end(self, name: str | None) -> Recognizer:
        """The same model, with its faces found by another front end, if one is named."""
        return replace(self, config=self.config.with_front_end(name))

    def enroll(self, photos: str | Path | Subjects) -> Gallery:
        """Enrol a directory, a manifest, or the result of `find_subjects`."""
        subjects = photos if isinstance(photos, Subjects) else self.find_subjects(photos)
        subjects.check_found_by(self.front_end.name)
        if not subjects.found:
            causes = [f"{sample.path}: {cause}" for sample, cause, _ in subjects.rejected[:1]]
            raise DataError("; ".join(["nobody could be enrolled", *causes]))
        faces = [subject.face for subject in subjects.found]
        identities = [subject.sample.identity for subject in subjects.found]
        gallery = self.build_gallery(self.embed_faces(faces), identities)
        rising = sorted(subjects.found, key=lambda subject: subject.face.max_keyframe_score)
        chips = {subject.sample.identity: subject.face.chip for subject in rising}
        return replace(gallery, rejected=subjects.rejected, portrait=chips.get)

    def find_subjects(
        self, photos: str | Path | Iterable[Sample], progress: Progress = ignore_progress
    ) -> Subjects:
        if isinstance(photos, str | Path):
            photos = read_enrolment_set(photos)
        return find_subjects(photos, progress, front_end=self.front_end)

    def identify(
        self,
        photo: str | Path | UInt8[np.ndarray, "height width 3"],
        gallery: Gallery,
        *,
        closed_set: bool = False,
        top: int = 3,
        min_face: float | None = None,
        false_name_rate: float | None = None,
    ) -> list[FaceResult]:
        """Name each face in a photo file or an RGB array, from left to right.

        Unless the set is closed, a name goes to one face only: the one that scores highest.
        """
        decider = self.make_decider(gallery.names, closed_set, top, false_name_rate)
        if isinstance(photo, str | Path):
            picture = read_picture(photo, min_face)
        else:
            picture = Picture(np.asarray(photo))
        faces = find_faces(picture, min_face, front_end=self.front_end)
        answers = [decider(ratios) for ratios in self.score(faces, gallery)]
        names = decider.remove_duplicate_names(
            [answer.identity for answer in answers],
            [answer.candidates[0].score for answer in answers],
            lambda _: range(len(faces)),
        )
        return [
            FaceResult(
                name,
                answer.candidates,
                face.box,
                self.aligner.estimate_yaw(face),
                POSES[self.aligner.estimate_pose(face)],
            )
            for name, answer, face in zip(names, answers, faces, strict=True)
        ]

    def verify(self, first: Face, second: Face, false_name_rate: float | None = None) -> Verdict:
        """Whether two faces are one person."""
        decider = self.make_decider(["same"], false_name_rate=false_name_rate)
        ratio = self.compare_faces(first, second)
        answer = decider(np.array([ratio]))
        probability = answer.candidates[0].probability
        return Verdict(answer.identity is not None, decider.rules_out(ratio), ratio, probability)

    def compare_faces(self, first: Face, second: Face) -> float:
        """The log-likelihood ratio of two faces. The more frontal one serves as the reference."""
        reference, probe = sorted((first, second), key=lambda face: abs(face.head.yaw))
        return self.score([probe], self.build_gallery(self.embed_faces([reference]), [0])).item()

    def score(self, faces: Sequence[Face], gallery: Gallery) -> Float[np.ndarray, "faces people"]:
        """The log-likelihood ratio of each face against each person."""
        return self.compute_ratios(self.embed_faces(faces), gallery)

    def embed_faces(self, faces: Sequence[Face]) -> Embeddings:
        return self.ensemble.embed(observe_faces(self.aligner, self.config.features, faces))
