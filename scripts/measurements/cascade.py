"""Measure the front end `cascade` beside `mediapipe`, for docs/cascade.md: `make accuracy`."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from jaxpose._io.files import get_cache_directory
from jaxpose.evaluation.data.layouts import is_level, read_photos
from jaxpose.frontend.cascade.examples import make_examples
from jaxpose.frontend.cascade.finder import Cascade
from jaxpose.frontend.cascade.training import train_regressor
from jaxpose.frontend.detection.scanning import TILE_FACES, Detection, ScanCache
from jaxpose.frontend.finding import MEDIAPIPE, FrontEnd
from jaxpose.frontend.media.photos import read_photo
from jaxpose.frontend.media.picture import Picture
from jaxpose.recognition import Sample, Subjects, find_subjects, load_config, train
from measurements.front_end import list_labelled_faces

_BOXES: dict[tuple[int, float], list[Detection]] = {}


@dataclass(frozen=True)
class _CachingCascade(Cascade):
    """The boxes do not depend on the regressor, so all folds share them."""

    def propose(
        self, picture: Picture, min_face: float, scan_cache: ScanCache | None
    ) -> list[Detection]:
        if (key := (hash(picture.pixels.tobytes()), min_face)) not in _BOXES:
            _BOXES[key] = super().propose(picture, min_face, scan_cache)
        return _BOXES[key]


@dataclass
class Table:
    """Means by labelled yaw, with a row for each measure and front end."""

    title: str
    rows: dict[tuple[str, str], list[tuple[float, float]]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def add(self, measure: str, front_end: FrontEnd, sample: Sample, value: float) -> None:
        self.rows[measure, front_end.name].append((abs(sample.yaw or 0), value))

    def show(self) -> None:
        angles = np.unique([yaw for row in self.rows.values() for yaw, _ in row])
        print(f"\n| {self.title} | |", *(f"{angle:.0f}° |" for angle in angles), "All |")
        for (measure, name), row in sorted(self.rows.items()):
            yaws, values = np.transpose(row)
            means = [*(values[yaws == angle].mean() for angle in angles), values.mean()]
            print(f"| {measure} | `{name}` |", *(f"{mean:.1f} |" for mean in means), flush=True)


def measure_accuracy(
    table: Table,
    front_end: FrontEnd,
    training: Sequence[Sample],
    tests: Sequence[Sample],
    enrols: Callable[[Sample], bool],
    probes: Callable[[Sample], bool],
) -> None:
    """A photo with no face found counts against its bin and its rank, and has no other measure."""
    config = load_config("latent-fusion").with_front_end(front_end.name)
    model, found = train(_find_faces(training, front_end), config), _find_faces(tests, front_end)
    meshes = {subject.sample.path: subject.face for subject in _find_faces(tests, MEDIAPIPE).found}
    gallery, add = (
        model.enroll(found.filter_samples(enrols)),
        partial(table.add, front_end=front_end),
    )
    best = model.score([subject.face for subject in found.found], gallery).argmax(1)
    for (sample, face, _), index in zip(found.found, best, strict=True):
        values = {
            "Found, %": 100,
            "Right bin, %": 100 * (model.aligner.estimate_pose(face) == sample.pose),
            "Yaw error, °": abs(model.aligner.estimate_yaw(face) - (sample.yaw or 0)),
        }
        if probes(sample):
            values["Rank-1, %"] = 100 * (gallery.names[index] == sample.identity)
        if front_end is not MEDIAPIPE and (other := meshes.get(sample.path)):
            distances = np.hypot(*(face.mesh - other.mesh)[:, :2].T)
            values["Landmark distance, %"] = 100 * distances.mean() / other.head.height
        for name, value in values.items():
            add(name, sample=sample, value=value)
    for sample, *_ in found.rejected:
        for name in ("Found, %", "Right bin, %", *["Rank-1, %"] * probes(sample)):
            add(name, sample=sample, value=0)


def time_faces(table: Table, front_end: FrontEnd, samples: Sequence[Sample]) -> None:
    for index, sample in enumerate([*samples[:3], *samples]):
        picture = Picture(read_photo(sample.path))
        min_size = max(picture.width, picture.height) / TILE_FACES
        boxes, detecting = _time_call(front_end.propose, picture, min_size, None)
        faces, fitting = _time_call(front_end.confirm, picture, boxes)
        if faces and index >= 3:
            table.add("Detection, ms", front_end, sample, detecting)
            table.add("Landmarks, ms", front_end, sample, fitting)
            table.add(
                "Following, ms",
                front_end,
                sample,
                _time_call(front_end.follow, picture, faces[:1])[1],
            )


def train_folds(london: Sequence[Sample]) -> Iterator[tuple[Cascade, list[Sample], list[Sample]]]:
    """Each fold's training and test photos, with a regressor that has seen the first alone."""
    subjects = _find_faces(london, MEDIAPIPE)
    examples = make_examples(list_labelled_faces(subjects))
    for fold in sorted({sample.columns["fold"] for sample in london}):
        kept = compress(examples, (s.sample.columns["fold"] != fold for s in subjects.found))
        yield (
            _CachingCascade(train_regressor([*chain.from_iterable(kept)])),
            [sample for sample in london if sample.columns["fold"] != fold],
            [sample for sample in london if sample.columns["fold"] == fold],
        )


def measure_cascade(
    data: Annotated[Path, typer.Argument(envvar="JAXPOSE_DATA")], times: bool = False
) -> None:
    """DATA holds London and Pointing'04. With --times, only time each step."""
    london, pointing = (
        [*filter(is_level, read_photos(data, [name]))] for name in ("london", "pointing04")
    )
    table = Table("Pointing'04")
    if times:
        for front_end in (MEDIAPIPE, Cascade()):
            time_faces(table, front_end, pointing)
        table.show()
        return
    for front_end in (MEDIAPIPE, _CachingCascade()):
        measure_accuracy(table, front_end, london, pointing, _is_first_frontal, _is_second_session)
    table.show()
    table = Table("London")
    for cascade, training, tests in train_folds(london):
        for front_end in (MEDIAPIPE, cascade):
            measure_accuracy(
                table,
                front_end,
                training,
                tests,
                _is_neutral_frontal,
                lambda s: not _is_neutral_frontal(s),
            )
    table.show()


def _find_faces(samples: Sequence[Sample], front_end: FrontEnd) -> Subjects:
    cache = get_cache_directory() if front_end is MEDIAPIPE else None
    return find_subjects(samples, cache=cache, front_end=front_end)


def _time_call(work: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*arguments), 1000 * (time.perf_counter() - start)


def _is_first_frontal(sample: Sample) -> bool:
    return sample.yaw == 0 and not _is_second_session(sample)


def _is_second_session(sample: Sample) -> bool:
    return sample.columns["session"] == "2"


def _is_neutral_frontal(sample: Sample) -> bool:
    return sample.yaw == 0 and sample.columns["session"] == "neutral"
