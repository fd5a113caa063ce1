"""Loading a gallery file's people as templates for a recogniser."""

import hashlib
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy
from jaxtyping import UInt8

from jaxpose._io.settings import is_plugin
from jaxpose._io.stored_faces import StoredFace
from jaxpose._numerics.sharding import map_on_cores
from jaxpose.errors import DataError, StorageError
from jaxpose.frontend.alignment.portraits import GIVEN_PRESENCE, Portrait
from jaxpose.frontend.landmarks.faces import Face
from jaxpose.frontend.media.picture import Picture
from jaxpose.gallery.database import GalleryFile, Person
from jaxpose.normalisation import ImpostorDistribution
from jaxpose.progress import Progress, ignore_progress
from jaxpose.recognition import Gallery, Recognizer
from jaxpose.recognition.decision.model import FaceTerms
from jaxpose.recognition.ensemble import Enrolled
from jaxpose.recognition.matcher import References
from jaxpose.recognition.storage.keys import build_record
from jaxpose.recognition.storage.model_file import flatten_groups, hash_model, unflatten_groups
from jaxpose.recognition.streams import Clients

FEATURE_VERSION = 1
"""Increase it with any change to the embedding or the template that a model gives for a crop."""
_TRANSACTION_PEOPLE = 64


def load_gallery(
    recognizer: Recognizer, file: str | Path | GalleryFile, progress: Progress = ignore_progress
) -> Gallery:
    """Load `file`. Missing templates are computed, and cached if it is writable."""
    file = file if isinstance(file, GalleryFile) else GalleryFile(file)
    fingerprint = fingerprint_recognizer(recognizer)
    templates = dict(file.read_templates(fingerprint))
    missing = [person for person, arrays in templates.items() if arrays is None]
    for start in range(0, len(missing), _TRANSACTION_PEOPLE):
        progress("Making templates", start, len(missing))
        people = missing[start : start + _TRANSACTION_PEOPLE]
        pairs = zip(
            people, map_on_cores(partial(_make_template, recognizer, file), people), strict=True
        )
        made = {person: arrays for person, arrays in pairs if arrays}
        templates |= made
        # The templates are only a cache, so a read-only file or a full disk is no error.
        with suppress(StorageError):
            file.save_templates(fingerprint, made)
    present = {person.name: arrays for person, arrays in templates.items() if arrays}
    if not present:
        raise DataError(f"{file.path}: nobody is enrolled")
    gallery = recognizer.join_references(
        list(present), [_load_references(recognizer, a) for a in present.values()]
    )
    firsts = {person.name: person.faces[:1] for person in templates}
    return replace(gallery, portrait=lambda name: _load_portrait(file, firsts[name]))


def fingerprint_recognizer(recognizer: Recognizer) -> str:
    """The key under which a file caches this recogniser's templates and embeddings."""
    config = recognizer.config
    digest = hashlib.sha256(f"{hash_model(recognizer)}{FEATURE_VERSION}".encode())
    parts = [(f, f.kind) for f in config.features.values()]
    for part, name in (*parts, *((s, s.backend) for s in config.streams.values())):
        # A user's class has no version, so its source file stands in. A notebook has no file.
        source = getattr(sys.modules.get(type(part).__module__), "__file__", None)
        if source and is_plugin(name):
            digest.update(Path(source).read_bytes())
    return digest.hexdigest()[:32]


def restore_face(recognizer: Recognizer, stored: StoredFace) -> Face:
    """The stored face, refitted by the recogniser's front end if another one found it."""
    portrait, front_end = Portrait.decode(stored), recognizer.front_end
    face = portrait.restore_face()
    if portrait.front_end == front_end.name or face.presence >= GIVEN_PRESENCE:
        return face
    return front_end.follow(Picture(portrait.pixels), [face])[0] or face


def _load_portrait(
    file: GalleryFile, faces: Sequence[int]
) -> UInt8[np.ndarray, "side side 3"] | None:
    return next(
        (Portrait.decode(face).restore_face().chip for face in file.read_faces(faces).values()),
        None,
    )


def _make_template(recognizer: Recognizer, file: GalleryFile, person: Person) -> bytes | None:
    """`None` for a person who has been removed concurrently."""
    faces = [restore_face(recognizer, face) for face in file.read_faces(person.faces).values()]
    if not faces:
        return None
    owners = np.zeros(len(faces), np.int32)
    enrolled, terms, _ = recognizer.enroll_faces(recognizer.embed_faces(faces), owners)
    groups: dict[str, object] = {"terms": terms}
    for index, clients in enumerate(enrolled.clients):
        groups |= {f"{index}/templates": clients.templates, f"{index}/impostors": clients.impostors}
    return safetensors.numpy.save(flatten_groups(groups))


def _load_references(recognizer: Recognizer, arrays: bytes) -> References:
    groups = unflatten_groups(safetensors.numpy.load(arrays))
    clients: Sequence[Clients] = [
        Clients(
            stream.settings.load_templates(groups[f"{index}/templates"]),
            build_record(ImpostorDistribution, spread)
            if (spread := groups.get(f"{index}/impostors"))
            else None,
        )
        for index, stream in enumerate(recognizer.ensemble.streams)
    ]
    terms = build_record(FaceTerms, groups["terms"])
    face_count = len(terms.poses)
    return References(Enrolled(tuple(clients), face_count), terms, np.zeros(face_count, int))
