"""From faces to the named features that streams read."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from jaxpose._io.settings import is_plugin
from jaxpose._numerics.labels import encode_labels
from jaxpose.errors import ConfigError, DataError
from jaxpose.frontend.alignment.aligner import Aligner, Views
from jaxpose.frontend.alignment.augmentation import augment_faces
from jaxpose.frontend.alignment.crops import CropTemplate, make_aligned_crops
from jaxpose.frontend.finding import FrontEnd
from jaxpose.frontend.landmarks.faces import Face
from jaxpose.frontend.landmarks.quality import MEASURE_NAMES, measure_face
from jaxpose.frontend.synthetic.conditions import Condition, simulate_condition
from jaxpose.poses import FRONTAL, POSES
from jaxpose.recognition.config import AugmentationConfig
from jaxpose.recognition.data.rows import (
    AUGMENTED,
    BATCH,
    CONDITIONS,
    FIRST_CONDITION,
    ORIGINAL,
    Observations,
    Rows,
)
from jaxpose.recognition.data.subjects import Subject
from jaxpose.recognition.features import Feature, Parts


class Windows(NamedTuple):
    """The views that a feature sees, as grey warps or a deep network's crops, and their masks."""

    views: Views
    images: np.ndarray[Any, Any]
    masks: Bool[np.ndarray, "rows y x"]


def observe_faces(
    aligner: Aligner,
    features: Mapping[str, Feature],
    faces: Sequence[Face],
    poses: Sequence[int | None] | None = None,
    yaws: Sequence[float | None] | None = None,
) -> Observations:
    """Compute each window and each feature once. `poses` and `yaws` override the estimates."""
    views = aligner.make_views(faces, poses, yaws)
    observed, made = {}, {}
    for name, feature in features.items():
        if (key := (repr(feature.style), feature.mirror)) not in made:
            made[key] = make_windows(aligner, views, feature)
        seen = made[key].views
        observed[name] = Rows(*extract_features(feature, made[key]), seen.face, seen.pose, seen.yaw)
    quality = np.array([face.quality for face in faces])
    measures = np.reshape([measure_face(face) for face in faces], (-1, len(MEASURE_NAMES)))
    photos, variants = np.arange(len(faces)), np.full(len(faces), ORIGINAL)
    readings = np.array([face.head.yaw for face in faces])
    return Observations(
        observed, views.select_first_views().pose, readings, quality, measures, photos, variants
    )


def observe_subjects(
    aligner: Aligner,
    front_end: FrontEnd,
    features: Mapping[str, Feature],
    subjects: Sequence[Subject],
    labelled: bool,
    augmentation: AugmentationConfig | None = None,
    seed: int = 0,
) -> Observations:
    """`observe_faces`, with the samples' pose and yaw labels if `labelled`.

    Augmented copies follow the original faces, and copies in simulated conditions come last.
    """
    faces = [subject.face for subject in subjects]
    photos, variants = list(range(len(faces))), [ORIGINAL] * len(faces)
    if augmentation:
        random, surface = np.random.default_rng(seed), aligner.shapes[FRONTAL].reference
        faces += augment_faces(faces * augmentation.copies, surface, augmentation.changes, random)
        photos *= 1 + augmentation.copies
        variants += [AUGMENTED] * (len(faces) - len(variants))
        for photo, variant in _assign_conditions(aligner, subjects, augmentation.conditions):
            condition = CONDITIONS[(variant - FIRST_CONDITION) % len(CONDITIONS)]
            faces.append(simulate_condition(faces[photo], condition, seed + variant, front_end))
            photos.append(photo)
            variants.append(variant)
    samples = [subjects[photo].sample for photo in photos]
    labels = ([s.pose for s in samples], [s.yaw for s in samples]) if labelled else ()
    observed = observe_faces(aligner, features, faces, *labels)
    return observed._replace(photos=np.array(photos, int), variants=np.array(variants, int))


def _assign_conditions(
    aligner: Aligner, subjects: Sequence[Subject], conditions: Sequence[Condition]
) -> Iterator[tuple[int, int]]:
    """The index and the variant of each photo to copy. No profile is copied.

    A run of people shares each variant, and is long enough to leave several in each held-out fold.
    """
    if not conditions:
        return
    names, owners = encode_labels([subject.sample.identity for subject in subjects])
    run_length = int(np.clip(len(names) // len(conditions), 10, 30))
    for photo, (subject, run) in enumerate(zip(subjects, owners // run_length, strict=True)):
        if aligner.estimate_pose(subject.face) != POSES.index("profile"):
            condition = CONDITIONS.index(conditions[run % len(conditions)])
            yield photo, FIRST_CONDITION + int(run) * len(CONDITIONS) + condition


def make_windows(aligner: Aligner, views: Views, feature: Feature) -> Windows:
    style = feature.style
    if isinstance(style, CropTemplate):
        views = views.select_first_views() if style.mirror_average else views
        crops = make_aligned_crops(views, style)
        return Windows(views, crops, np.broadcast_to(True, crops.shape[:3]))
    if feature.mirror:
        return Windows(views, *aligner.warp_views(views, style))
    seen = views.select_first_views()
    images, masks = aligner.warp_views(seen, style)
    for pixels in (images, masks):
        pixels[seen.mirrored] = pixels[seen.mirrored, :, ::-1]
    return Windows(seen._replace(yaw=np.where(seen.mirrored, -seen.yaw, seen.yaw)), images, masks)


def extract_features(feature: Feature, windows: Windows) -> Parts:
    batches = [
        _extract_batch(
            feature, windows.images[start : start + BATCH], windows.masks[start : start + BATCH]
        )
        for start in range(0, max(len(windows.images), 1), BATCH)
    ]
    vectors, mask = map(np.concatenate, zip(*batches, strict=True))
    return vectors, mask


def _extract_batch(
    feature: Feature, images: np.ndarray[Any, Any], masks: Bool[np.ndarray, "rows y x"]
) -> Parts:
    """The result is validated, since the feature may be a plugin."""
    parts = feature.extract(images, masks)
    shapes = list(map(np.shape, parts if isinstance(parts, tuple) else [parts]))
    vectors = shapes[0] if shapes else ()
    if len(vectors) != 3 or vectors[0] != len(images) or shapes[1:] != [vectors[:2]]:
        raise ConfigError(
            f"{feature.kind} must return vectors of rows × parts × dims, and their mask; "
            f"for {len(images)} rows it returned {' and '.join(map(str, shapes))}"
        )
    if is_plugin(feature.kind) and not np.isfinite(parts[0]).all():
        raise DataError(f"{feature.kind} returned NaN or infinity")
    return parts
