"""Writing photos' landmarks, warps and features as the `.npz` that `vectors` reads."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxpose._io.files import write_atomically
from jaxpose.errors import DataError
from jaxpose.evaluation.data.layouts import is_london
from jaxpose.evaluation.data.photos import shorten_paths
from jaxpose.evaluation.data.selection import collect_columns
from jaxpose.evaluation.data.vectors import MISSED, PLURALS
from jaxpose.poses import POSES
from jaxpose.recognition import Recognizer, RecognizerConfig, Sample, Subjects
from jaxpose.recognition.features.observation import extract_features, make_windows

_SEEN = "The shape models that warped these faces were fitted to some of the same people."
_CASCADE = "The front end cascade found these faces."


def extract_arrays(
    subjects: Subjects, config: RecognizerConfig, model: Recognizer
) -> dict[str, np.ndarray]:
    """One row per photo, aligned by `model`. Pose and yaw labels override its estimates."""
    if not subjects.found:
        raise DataError("no photo gave a face")
    samples, faces = [s.sample for s in subjects.found], [s.face for s in subjects.found]
    missed = [rejection.sample for rejection in subjects.rejected]
    aligner, yaws = model.aligner, [sample.yaw for sample in samples]
    views = aligner.make_views(
        faces, [sample.pose for sample in samples], yaws
    ).select_first_views()
    labels = _collect_labels([*samples, *missed])
    arrays = {name: column[: len(samples)] for name, column in labels.items()}
    arrays |= {MISSED + name: column[len(samples) :] for name, column in labels.items() if missed}
    arrays["poses"] = np.array(POSES)[views.pose]
    arrays["yaws"] = np.array(
        [
            aligner.estimate_yaw(face) if yaw is None else yaw
            for face, yaw in zip(faces, yaws, strict=True)
        ]
    )
    arrays["landmarks"] = np.stack([face.mesh for face in faces])
    for index, (name, feature) in enumerate(config.features.items()):
        seen = make_windows(aligner, views, feature)
        vectors, mask = extract_features(feature, seen)
        suffix = f"_{name}" if index else ""
        arrays[f"vectors{suffix}"] = vectors[:, 0] if vectors.shape[1] == 1 else vectors
        arrays |= {f"warps{suffix}": seen.images, f"window_yaws{suffix}": seen.views.yaw}
        if not mask.all():
            arrays[f"mask{suffix}"] = mask
    seen_before = any(subject.digest in model.training_digests for subject in subjects.found)
    notes, london = [], any(map(is_london, samples))
    if seen_before or (london and not model.training_names):
        notes.append(_SEEN)
    if subjects.front_end == "cascade":
        notes.append(_CASCADE + " It was trained on some of these people." * london)
    if notes:
        arrays["notes"] = np.array(notes)
    return arrays


def save_arrays(arrays: dict[str, np.ndarray], path: Path) -> None:
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def _collect_labels(samples: Sequence[Sample]) -> dict[str, np.ndarray]:
    columns = collect_columns(samples) | {"path": np.array(shorten_paths(samples))}
    # `np.savez` reserves these two names for its own arguments.
    kept = (name for name in columns if name not in ("file", "allow_pickle"))
    return {PLURALS.get(name, name): columns[name] for name in kept}
