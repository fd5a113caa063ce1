"""Each protocol, on the `test` parts. docs/results.md describes them."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np

from jaxpose.evaluation.data.layouts import is_level, read_photos
from jaxpose.poses import FRONTAL
from jaxpose.recognition import Recognizer, Sample, Subjects, read_dataset
from jaxpose.videos import VideoResult, recognize_video
from measurements.everyday.data import find_central_subjects, read_part
from measurements.everyday.metrics import Search
from measurements.everyday.systems import System, search_photos

COVERINGS = "mask", "sunglasses", "infrared", "upside-down"


def split_lfw(data: Path) -> tuple[list[Sample], list[Sample]]:
    """The probes, and the first photo of each person who has several."""
    samples = read_part(data, "lfw", "test")
    counts = Counter(sample.identity for sample in samples)
    enrolled = [s for s in samples if counts[s.identity] > 1 and s.path.stem == "1"]
    return [sample for sample in samples if sample not in enrolled], enrolled


def search_lfw(system: System, data: Path) -> Search:
    return search_photos(system, *split_lfw(data))


def search_cfp(system: System, data: Path) -> Iterator[tuple[str, Search]]:
    """The frontal probes and the profiles, with each of three frontal photos enrolled."""
    samples = read_part(data, "cfp", "test")
    frontal = np.array([sample.pose == FRONTAL for sample in samples])
    numbers = np.array([int(sample.path.stem) for sample in samples])
    candidates = frontal & (numbers <= 3)
    whole = search_photos(
        system, samples, [samples[i] for i in np.flatnonzero(candidates).tolist()]
    )
    for number in (1, 2, 3):
        columns = numbers[candidates] == number
        for name, rows in (("frontal", frontal & (numbers != number)), ("profile", ~frontal)):
            yield name, Search(whole.scores[rows][:, columns], whole.genuine[rows][:, columns])


def search_covered(system: System, data: Path, covering: str) -> Iterator[Search]:
    """One covered portrait beside 20 plain people, for each choice of the one."""
    enrolled, others = (read_dataset(data / "hard" / covering / f"sitting-{n}") for n in (1, 2))
    plain, probes = split_lfw(data)[1][:20], enrolled + others
    whole = search_photos(system, probes, enrolled + plain)
    for index in range(len(enrolled)):
        rows, columns = np.arange(len(probes)) != index, np.r_[index, -len(plain) : 0]
        yield Search(whole.scores[rows][:, columns], whole.genuine[rows][:, columns])


def count_same_camera_names(system: System, data: Path) -> dict[int, tuple[int, int]]:
    """By gallery size: Pointing'04's frontal strangers named, and tried, over all its galleries."""
    level = [s for s in read_photos(data, ["pointing04"]) if is_level(s) and s.pose == FRONTAL]
    enrolled = [s for s in level if s.columns["session"] == "1" and s.yaw == 0]
    search = search_photos(system, level, enrolled)
    return {
        size: search.count_strangers_named(
            system.make_rule(), list(np.array([*combinations(range(len(enrolled)), size)]))
        )
        for size in (2, 3, 4, 5)
    }


def search_television(recognizer: Recognizer, data: Path) -> Iterator[VideoResult]:
    """The stills, each named as its clip, beside the first 40 of LFW's gallery."""
    directory = data / "videos" / "television"
    subjects = recognizer.find_subjects(read_dataset(directory / "gallery"))
    gallery = recognizer.enroll(
        Subjects([*subjects.found, *find_central_subjects(split_lfw(data)[1][:40])])
    )
    for clip in sorted(directory.glob("*.avi")):
        yield recognize_video(recognizer, clip, gallery)
