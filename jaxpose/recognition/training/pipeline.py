"""Training a whole recogniser on labelled faces."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Int

from jaxpose._numerics.labels import encode_labels
from jaxpose._numerics.sharding import Devices
from jaxpose.errors import DataError
from jaxpose.frontend.alignment.aligner import Aligner, train_aligner
from jaxpose.progress import Progress, ignore_progress
from jaxpose.recognition.config import FrontendConfig, RecognizerConfig
from jaxpose.recognition.data.datasets import Sample
from jaxpose.recognition.data.rows import Observations
from jaxpose.recognition.data.subjects import Subject, Subjects, hash_name
from jaxpose.recognition.decision.fitting import fit_decision_model
from jaxpose.recognition.decision.trials import score_held_out_people
from jaxpose.recognition.ensemble import train_ensemble
from jaxpose.recognition.features.observation import observe_subjects
from jaxpose.recognition.matcher import Matcher
from jaxpose.recognition.recognizer import Recognizer
from jaxpose.recognition.training.trainer import Trainer

_FOLDS = 5
_MIN_PEOPLE = 4


def train(
    subjects: Subjects,
    config: RecognizerConfig,
    seed: int = 0,
    progress: Progress = ignore_progress,
    *,
    devices: Devices = None,
    checkpoints: str | Path | None = None,
) -> Recognizer:
    """Fit the yaw calibration, the shape models, every stream and the decision model.

    A face takes its labelled pose and yaw where it has them, and otherwise the estimates.
    `devices` share EM. The same call resumes from what an earlier one left in `checkpoints`.
    """
    subjects.check_found_by(config.frontend.name)
    found = subjects.found
    samples = [subject.sample for subject in found]
    encode_training_identities(samples)
    aligner = fit_aligner(found, config.frontend)
    faces = observe_subjects(
        aligner, config.front_end, config.features, found, True, config.augmentation, seed
    )
    trainer = Trainer(devices=devices, checkpoints=Path(checkpoints) if checkpoints else None)
    return Recognizer(
        **vars(train_matcher(faces, samples, config, seed, progress, trainer)),
        aligner=aligner,
        training_digests=frozenset(subject.digest for subject in found),
        training_names=frozenset(hash_name(subject.sample.identity) for subject in found),
    )


def encode_training_identities(samples: Sequence[Sample]) -> Int[np.ndarray, " faces"]:
    """Each sample's person index. Raises `DataError` if there are too few people or photos."""
    names, owners = encode_labels([sample.identity for sample in samples])
    if len(names) < _MIN_PEOPLE:
        raise DataError(f"training needs at least {_MIN_PEOPLE} people; found {len(names)}")
    if len(names) == len(samples):
        raise DataError("training needs several photos of a person; everyone here has one")
    return owners


def fit_aligner(subjects: Sequence[Subject], config: FrontendConfig) -> Aligner:
    samples = [subject.sample for subject in subjects]
    return train_aligner(
        [subject.face for subject in subjects],
        np.array([-1 if sample.pose is None else sample.pose for sample in samples]),
        np.array([sample.yaw for sample in samples], float),
        config.shape_modes,
    )


def train_matcher(
    faces: Observations,
    samples: Sequence[Sample],
    config: RecognizerConfig,
    seed: int,
    progress: Progress = ignore_progress,
    trainer: Trainer = Trainer(),
) -> Matcher:
    """`faces.photos` index `samples`, whose column `set`, if any, names their data sets."""
    owners = encode_training_identities(samples)[faces.photos]
    sources = encode_labels([sample.columns.get("set", "") for sample in samples])[1][faces.photos]
    streams = tuple(config.streams.values())
    folds = min(_FOLDS, (int(owners.max()) + 1) // 2)
    done = 0.0

    def advance_progress(fraction: float) -> None:
        nonlocal done
        done += fraction
        progress("Training", done, (folds + 1) * len(streams))

    key, trainer = jax.random.key(seed), replace(trainer, advance=advance_progress)
    blocks = list(score_held_out_people(key, streams, faces, owners, sources, folds, trainer))
    ensemble = train_ensemble(key, streams, faces, owners, trainer)
    return Matcher(config, ensemble, fit_decision_model(blocks, seed))
