"""The front end's detection rate and pose bin accuracy, for docs/results.md."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from jaxtyping import Bool, Int, UInt8

from jaxpose.errors import DataError
from jaxpose.evaluation.data.layouts import is_level, read_photos
from jaxpose.frontend.cascade.examples import LabelledFace
from jaxpose.frontend.finding import DEFAULT_FRONT_END, FRONT_ENDS, FrontEnd, find_faces
from jaxpose.frontend.landmarks.yaw import YawCalibration, fit_yaw
from jaxpose.frontend.media.photos import read_photo
from jaxpose.frontend.media.picture import Picture, Window
from jaxpose.poses import bin_yaw
from jaxpose.recognition import Subjects, find_subjects, load_model

_FOLDS = 5
_CROWD = (4, 5)
_FRAME = (1080, 1920)


def list_labelled_faces(subjects: Subjects) -> list[LabelledFace]:
    """Each found face with its photo and its labelled yaw, which all must have."""
    yaws = np.array([subject.sample.yaw for subject in subjects.found], float)
    if np.isnan(yaws).any():
        raise DataError("every photo needs a yaw")
    return [
        LabelledFace(s.sample.path, s.face, y) for s, y in zip(subjects.found, yaws, strict=True)
    ]


def check_pose_bins(calibration: YawCalibration, subjects: Subjects) -> Bool[np.ndarray, " photos"]:
    """Whether each photo gets its labelled bin. One with no face found does not."""
    right = [bin_yaw(calibration(s.face.head.yaw)) == s.sample.pose for s in subjects.found]
    return np.array(right + [False] * len(subjects.rejected), bool)


def cross_validate_bins(sets: Sequence[Subjects]) -> list[float]:
    """Each set's bin accuracy under one calibration for all, fitted on other people."""
    found = [subject for subjects in sets for subject in subjects.found]
    people = sorted({entry[0].identity for s in sets for entry in (*s.found, *s.rejected)})
    outcomes: list[list[bool]] = [[] for _ in sets]
    for fold in range(_FOLDS):
        held_out = set(people[fold::_FOLDS])
        rest = [subject for subject in found if subject.sample.identity not in held_out]
        calibration = fit_yaw(
            np.array([subject.face.head.yaw for subject in rest]),
            np.array([subject.sample.pose for subject in rest]),
            np.array([subject.sample.yaw for subject in rest]),
        )
        for outcome, subjects in zip(outcomes, sets, strict=True):
            outcome.extend(check_pose_bins(calibration, subjects.select_people(held_out)))
    return [float(np.mean(outcome)) for outcome in outcomes]


def count_crowd_detections(
    portraits: Sequence[UInt8[np.ndarray, "height width 3"]],
    face_size: int,
    seed: int,
    front_end: FrontEnd = DEFAULT_FRONT_END,
) -> Int[np.ndarray, " 21"]:
    """Paste twenty portraits' faces into a 1080p frame at that size, and run the default search.

    Returns how many times each was found, and last the detections that match none.
    """
    random = np.random.default_rng(seed)
    clutter = Picture(random.integers(0, 256, (32, 32, 3), np.uint8))
    frame = clutter.crop(Window(np.full(2, 16.0), 32, 32), _FRAME[1])[: _FRAME[0]]
    cell, side = np.array(_FRAME) // _CROWD, 2 * face_size
    centres = []
    for position, portrait in zip(np.ndindex(_CROWD), portraits, strict=True):
        picture = Picture(portrait)
        face = max(find_faces(picture), key=lambda face: face.size)
        top, left = position * cell + random.integers(0, cell - side)
        window = Window(face.window.centre, 2 * face.size, 2 * face.size)
        frame[top : top + side, left : left + side] = picture.crop(window, side)
        centres.append((left + face_size, top + face_size))
    counts = np.zeros(len(centres) + 1, int)
    for face in find_faces(Picture(frame), front_end=front_end):
        distances = np.linalg.norm(centres - face.window.centre, axis=1)
        counts[distances.argmin() if distances.min() < face_size / 2 else -1] += 1
    return counts


def measure_front_end(
    data: Annotated[Path, typer.Argument(envvar="JAXPOSE_DATA")], frontend: str = "mediapipe"
) -> None:
    """DATA holds London and Pointing'04."""
    finder = FRONT_ENDS[frontend]
    samples = {
        name: list(filter(is_level, read_photos(data, [name]))) for name in ("london", "pointing04")
    }
    for name, photos in samples.items():
        pictures = (Picture(read_photo(photo.path)) for photo in photos)
        counts = Counter(len(find_faces(picture, front_end=finder)) for picture in pictures)
        print(f"{name}: photos by number of faces found: {dict(sorted(counts.items()))}")
        crowds = np.array(
            [
                count_crowd_detections(
                    [read_photo(photos[i].path) for i in choice], 60, seed, finder
                )
                for seed in range(10)
                for choice in [np.random.default_rng(seed).choice(len(photos), 20, replace=False)]
            ]
        )
        once = (crowds[:, :-1] == 1).sum(1)
        print(f"{name}: of twenty 60 px faces, found once: {once}; false: {crowds[:, -1].sum()}")

    london, pointing = (find_subjects(photos, front_end=finder) for photos in samples.values())
    print(
        "bins right, one calibration:", _format_percentages(cross_validate_bins([london, pointing]))
    )
    shipped = check_pose_bins(load_model().aligner.calibration, pointing)
    print(
        "bins right on pointing04, calibrated on london alone:",
        _format_percentages([shipped.mean()]),
    )


def _format_percentages(fractions: list[float]) -> str:
    return " / ".join(f"{100 * fraction:.1f}" for fraction in fractions)
