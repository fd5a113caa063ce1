"""Finding the faces in a picture, with any front end."""

import math
from collections.abc import Sequence
from typing import Protocol

import cv2
import numpy as np

from jaxpose.errors import FaceError, MediaError
from jaxpose.frontend.cascade.finder import Cascade
from jaxpose.frontend.detection import blazeface, yunet
from jaxpose.frontend.detection.scanning import (
    TILE_FACES,
    Detection,
    ScanCache,
    suppress_duplicates,
)
from jaxpose.frontend.landmarks.faces import Face
from jaxpose.frontend.landmarks.neural import CONFIDENT_PRESENCE, NeuralFrontEnd
from jaxpose.frontend.media.limits import MAX_FACES
from jaxpose.frontend.media.picture import Picture

RIVAL_SIZE_RATIO = 0.6
"""A face above this fraction of the largest face's size makes the subject ambiguous."""

MIN_KEPT_SIZE_RATIO = 0.6
"""Without `min_face`, faces down to this fraction of the default minimum are kept."""
SIZE_TOLERANCE = 0.9
"""A measured face size may be this fraction of the true size."""

_LIKELY_LOGIT = 0.5


class FrontEnd(Protocol):
    @property
    def name(self) -> str: ...

    def propose(
        self, picture: Picture, min_face: float, scan_cache: ScanCache | None
    ) -> list[Detection]:
        """Candidate detections of faces that are at least `min_face` pixels."""

    def confirm(self, picture: Picture, proposals: Sequence[Detection]) -> list[Face]:
        """The proposals that are faces, most confident first. There may be duplicates."""

    def follow(self, picture: Picture, faces: Sequence[Face]) -> list[Face | None]:
        """Refit each of `faces`, which come from a neighbouring frame, at about its position."""


MEDIAPIPE: FrontEnd = NeuralFrontEnd(
    "mediapipe", blazeface.plan_windows, blazeface.CLOSE_UP_DETECTOR
)
YUNET: FrontEnd = NeuralFrontEnd("yunet", yunet.plan_windows, yunet.CLOSE_UP_DETECTOR)
FRONT_ENDS = {front_end.name: front_end for front_end in (MEDIAPIPE, YUNET, Cascade())}
DEFAULT_FRONT_END = MEDIAPIPE


def choose_min_face(shape: Sequence[int]) -> float:
    """A 48th of the longer side, kept within 20 to 64 pixels: 40 in a 1080p frame."""
    return min(max(max(shape[:2]) / 48, 20), 64)


def find_faces(
    picture: Picture,
    min_face: float | None = None,
    known: Sequence[Face] = (),
    scan_cache: ScanCache | None = None,
    *,
    front_end: FrontEnd = DEFAULT_FRONT_END,
    min_size: float | None = None,
) -> list[Face]:
    """All faces of at least `min_face` pixels, except those in `known`, from left to right.

    Without `min_face`, the search is sized by `choose_min_face`, and smaller faces are kept down to
    `min_size`. The frames of one video share a `scan_cache`, so that static windows are skipped.
    """
    target_size = min_face or choose_min_face((picture.height, picture.width))
    min_size = min_size or min_face or MIN_KEPT_SIZE_RATIO * target_size
    is_fresh_search = not scan_cache

    def confirm_new(proposals: list[Detection], known: Sequence[Face]) -> list[Face]:
        proposals = [
            proposal
            for proposal in proposals
            if proposal.size > 0.7 * min_size
            and not any(_covers_proposal(face, proposal) for face in known)
        ]
        likely = suppress_duplicates(
            [proposal for proposal in proposals if proposal.logit > _LIKELY_LOGIT]
        )
        if len(known) + len(likely) > MAX_FACES:
            raise MediaError(
                f"more than {MAX_FACES:,} faces; crop it, or raise the minimum face size"
            )
        faces: list[Face] = []
        for face in front_end.confirm(picture, proposals):
            if face.size > SIZE_TOLERANCE * min_size and not any(
                map(face.overlaps, (*known, *faces))
            ):
                faces.append(face)
        return faces

    faces = confirm_new(front_end.propose(picture, target_size, scan_cache), known)
    found = [*known, *faces]
    # The detectors miss many upside-down faces, so a possibly inverted picture is rotated.
    if is_fresh_search and (not found or any(map(_is_inverted, found))):
        inverted = confirm_new(_propose_inverted(picture, target_size, front_end), found)
        faces += [face for face in inverted if face.presence > CONFIDENT_PRESENCE]
    return sorted(faces, key=lambda face: face.box)


def find_subject(picture: Picture, front_end: FrontEnd = DEFAULT_FRONT_END) -> Face:
    """The main face in a portrait. Raises `FaceError` if there is none, or it is ambiguous."""
    # Tiles are needed only if a face below the coarse scan's limit could be a rival.
    coarse = max(picture.width, picture.height) / TILE_FACES
    faces = find_faces(picture, coarse, front_end=front_end)
    if RIVAL_SIZE_RATIO * max((face.size for face in faces), default=0) < coarse:
        faces += find_faces(picture, known=faces, front_end=front_end)
    if not faces:
        raise FaceError("no face found")
    subject = max(faces, key=lambda face: face.size)
    rivals = sum(face.size > RIVAL_SIZE_RATIO * subject.size for face in faces)
    if rivals > 1:
        raise FaceError(f"{rivals} faces of similar size; crop the photo to one")
    return subject


def _is_inverted(face: Face) -> bool:
    return math.cos(face.head.roll) < -0.5


def _propose_inverted(picture: Picture, min_face: float, front_end: FrontEnd) -> list[Detection]:
    turned = Picture(cv2.flip(picture.pixels, -1), picture.base_level)
    corner = np.array([picture.width, picture.height])
    return [
        proposal._replace(centre=corner - proposal.centre, roll=proposal.roll + math.pi)
        for proposal in front_end.propose(turned, min_face, None)
    ]


def _covers_proposal(face: Face, proposal: Detection) -> bool:
    distance = math.dist(face.window.centre, proposal.centre)
    return distance < 0.35 * face.size and proposal.size < 1.5 * face.size
