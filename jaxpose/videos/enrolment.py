"""Adding saved tracks to a gallery file, which gives a template from the video's own camera."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import compress
from pathlib import Path

from jaxpose._io.names import fold_name, normalise_name
from jaxpose.errors import DataError, FaceError
from jaxpose.frontend.alignment.portraits import Portrait
from jaxpose.frontend.tracking.tracklets import Keyframe
from jaxpose.gallery.database import Entry, GalleryFile
from jaxpose.gallery.enrolment import Enrolment, Outcome, find_look_alikes
from jaxpose.poses import POSES
from jaxpose.progress import ignore_progress
from jaxpose.recognition import Recognizer, Sample
from jaxpose.videos.embedding import embed_keyframes
from jaxpose.videos.identification import USABLE_QUALITY
from jaxpose.videos.numbering import Assignment
from jaxpose.videos.track_file import TrackFile

_FACES_PER_POSE = 4


def enroll_tracks(
    recognizer: Recognizer,
    file: TrackFile,
    name: str,
    gallery: str | Path,
    *,
    tracks: Iterable[int] = (),
    groups: Iterable[int] = (),
) -> Enrolment:
    """Enrol the best keyframes of `tracks` and `groups` as `name`.

    A group has the tracks of the latest search, and any of their numbers identifies it. If one
    track or group fails, nothing is added.
    """
    key = fold_name(normalise_name(name))
    expected = [("track", number) for number in tracks] + [("group", number) for number in groups]
    entries = [_make_entry(recognizer, file, name, kind, number) for kind, number in expected]
    people = GalleryFile(gallery, create=True)
    for entry in entries:
        if fold_name(owner := people.find_owner(entry.digest) or name) != key:
            raise DataError(f"{entry.source} is enrolled as {owner}")
    outcomes = [
        Outcome(Sample(Path(entry.source), name), () if isinstance(faces, str) else faces)
        for entry, faces in zip(entries, people.add(entries), strict=True)
    ]
    return Enrolment(outcomes, find_look_alikes(recognizer, people, outcomes))


def _make_entry(
    recognizer: Recognizer, file: TrackFile, name: str, kind: str, number: int
) -> Entry:
    run = file.find_run(number)
    assignments = file.read_assignments(run)
    expected = next(getattr(each, kind) for each in assignments.values() if each.track == number)
    if expected is None:
        raise DataError(f"track {number} is in no group: it is too small, or not yet scored")
    tracks: dict[int | None, dict[int, Keyframe]] = defaultdict(dict)
    for tracklet in file.read_tracklets(run):
        assignment = assignments.get(tracklet.id, Assignment())
        if getattr(assignment, kind) == expected and assignment.is_selected:
            tracks[assignment.track] |= tracklet.keyframes
    source = f"{Path(run.source).name}, {kind} {number}"
    if not (crops := file.read_crops(_select_keyframes(recognizer, file, tracks.values()))):
        raise FaceError(f"{source} is too small, blurred or dark to enrol")
    digest = hashlib.sha256(b"".join(face.crop for face in crops)).digest()
    return Entry(name, source, digest, [Portrait.decode(face).encode() for face in crops])


def _select_keyframes(
    recognizer: Recognizer, file: TrackFile, tracks: Iterable[dict[int, Keyframe]]
) -> list[int]:
    """In each pose a few usable faces: the best of each track before the second best of any."""
    keyframes = list(tracks)
    ranked: dict[int, list[tuple[int, tuple[float, int]]]] = defaultdict(list)
    ids = [each for own in keyframes for each in own]
    with embed_keyframes(recognizer, file, ids, ignore_progress) as load_embeddings:
        for own in keyframes:
            faces = load_embeddings(list(own))
            for pose in range(len(POSES)):
                is_usable = (faces.poses == pose) & (faces.quality >= USABLE_QUALITY)
                usable = compress(own.items(), is_usable)
                ranked[pose] += enumerate(sorted((-k.score, each) for each, k in usable))
    return [each for own in ranked.values() for _, (_, each) in sorted(own)[:_FACES_PER_POSE]]
