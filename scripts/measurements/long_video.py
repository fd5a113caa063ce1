"""Search a composed video of twenty minutes for twenty people, for docs/videos.md: `make accuracy`.

The video shows ten of Pointing'04's people in their second sitting. The first five are enrolled
from their first sitting, beside fifteen synthetic people.
"""

import bisect
import json
import math
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from benchmarks.crowd import Shot, crop_heads, plan_shots, write_crowd

from jaxpose.evaluation.data.layouts import is_level, read_photos
from jaxpose.frontend.landmarks.faces import Box
from jaxpose.frontend.media.photos import write_photo
from jaxpose.frontend.synthetic import person
from jaxpose.recognition import Sample, load_model
from jaxpose.videos import TrackFile, VideoResult, score_tracks

_SECONDS, _RATE, _ENROLLED, _OTHERS = 1200, 5, 5, 15
# Linux's own counter, since the peak that a parent is told of starts from the parent's.
_MEASURED = """
import sys
from jaxpose.cli import main
status = main()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
sys.exit(status)
"""


def measure_long_video(
    data: Annotated[Path, typer.Argument(envvar="JAXPOSE_DATA")],
    out: Annotated[Path, typer.Option(help="The video is kept there.")] = Path(
        "reports/long-video"
    ),
    frontend: str = "mediapipe",
) -> None:
    """DATA holds Pointing'04."""
    photos = read_photos(data, ["pointing04"])
    portraits = [s for s in photos if s.columns["session"] == "1" and s.yaw == 0 and is_level(s)]
    portraits = sorted(portraits, key=lambda sample: sample.identity)[:10]
    people = [sample.identity for sample in portraits]
    shots, video = plan_shots(people, _SECONDS, seed=0), out / "crowd.mp4"
    if not video.exists():
        second = [s for s in photos if s.columns["session"] == "2" and s.identity in people]
        write_crowd(video, shots, crop_heads(second))
    others = [Sample(out / "others" / f"s{seed}.png", f"s{seed}") for seed in range(_OTHERS)]
    for seed, sample in enumerate(others):
        write_photo(sample.path, person(seed).draw(side=400))

    gallery, tracks = out / "gallery.db", out / f"{frontend}.tracks"
    for file in (gallery, tracks):
        file.unlink(missing_ok=True)
    common = "--gallery", gallery, "--frontend", frontend
    _run_command("enroll", out / "others", *common)
    for sample in portraits[:_ENROLLED]:
        _run_command("enroll", sample.path, "--name", sample.identity, *common)
    watch = "recognize", video, "--fps", _RATE, *common
    search = *watch, "--tracks", tracks, "--json", out / "found.json"
    print("first two minutes: {:.0f} s, {:.0f} MB".format(*_run_command(*watch, "--end", 120)))
    seconds, megabytes = _run_command(*search)
    print(f"whole: {seconds:.0f} s, {_SECONDS / seconds:.1f} times real time, {megabytes:.0f} MB")
    print(f"tracks file: {tracks.stat().st_size / 1e6:.0f} MB")

    recognizer = load_model().with_front_end(frontend)
    subjects = recognizer.find_subjects(portraits + others)

    def search_for(chosen: Sequence[str]) -> VideoResult:
        enrolled = recognizer.enroll(
            subjects.select_people({*chosen, *(s.identity for s in others)})
        )
        return score_tracks(recognizer, TrackFile(tracks), enrolled, keep_boxes=True)[0]

    first = search_for(people[:_ENROLLED])
    truth = {
        track.number: Counter(
            _find_true_identity(shots, frame / _RATE, box) for frame, box in track.boxes.items()
        )
        for track in first.tracks
    }
    shown: Counter[str] = Counter()
    for placement in (placement for shot in shots for placement in shot.placements):
        shown[placement.person] += round(_RATE * (placement.end - placement.start))
    print(f"{len(first.tracks)} tracks in {len(first.groups)} groups. {first.caveat}")

    def measure_names(
        named: Sequence[tuple[int, str | None]], chosen: Sequence[str]
    ) -> list[float]:
        seen = {name for _, name in named if name}
        given = sum(truth[number].total() for number, name in named if name)
        right = sum(truth[number][name] for number, name in named if name)
        found = right / sum(shown[name] for name in chosen)
        return [
            len(seen & {*chosen}),
            len(seen - {*chosen}),
            100 * right / max(given, 1),
            100 * found,
        ]

    def measure_command_output(title: str, chosen: Sequence[str]) -> list[dict[str, Any]]:
        (result,) = json.loads((out / "found.json").read_text())["results"]
        figures = measure_names([(t["track"], t["identity"]) for t in result["tracks"]], chosen)
        line = (
            "{}: {} seen, {} absent seen; {:.2f}% of named time right, {:.1f}% of their time named"
        )
        print(line.format(title, *figures))
        return result["groups"]

    groups = measure_command_output(f"{_ENROLLED} enrolled", people[:_ENROLLED])
    unknown = max((g for g in groups if g["identity"] is None), key=lambda g: g["seconds"])
    ((name, _),) = truth[unknown["group"]].most_common(1)
    seconds, _ = _run_command(
        "enroll", tracks, "--group", unknown["group"], "--name", name, *common
    )
    print(f"enrolling a group: {seconds:.1f} s; scoring again: {_run_command(*search)[0]:.1f} s")
    measure_command_output(f"with {name} from the video", [*{*people[:_ENROLLED], str(name)}])

    choices = list(combinations(people, _ENROLLED))[::9]
    table = np.array(
        [
            measure_names([(t.number, t.identity) for t in search_for(five).tracks], five)
            for five in choices
        ]
    )
    print(f"{len(choices)} choices of the five: all seen in {(table[:, 0] == _ENROLLED).sum()}")
    print("  seen, absent seen, % right, % named: mean", table.mean(0), "least", table.min(0))


def _find_true_identity(shots: Sequence[Shot], time: float, box: Box) -> str | None:
    """Whose face has about that place and size."""
    shot = shots[bisect.bisect(shots, time + 1e-6, key=lambda shot: shot.start) - 1]
    left, top, width, height = box
    gaps: dict[str | None, float] = {None: 0.6}
    for placement in shot.placements:
        if placement.start <= time < placement.end:
            *centre, size = placement.get_position(time)
            distance = math.dist(centre, (left + width / 2, top + height / 2)) / size
            gaps[placement.person] = distance + abs(math.log(max(height, 1) / size)) / 2
    return min(gaps, key=gaps.__getitem__)


def _run_command(*arguments: object) -> tuple[float, float]:
    """Its seconds and peak megabytes."""
    start, command = time.perf_counter(), [sys.executable, "-c", _MEASURED, *map(str, arguments)]
    out = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return time.perf_counter() - start, int(out.split()[-1]) / 1e3
