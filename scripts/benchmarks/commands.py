"""Whole commands by the wall clock, with their imports and compilation."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.comparison import call_in_subprocess, get_peak_megabytes

_PEER = Path(__file__).parent / "peers" / "every_frame.py"
_SECONDS, _FRAMES = 10, 300


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s  peak {self.megabytes:5.0f} MB"


def run_python(directory: Path, *arguments: object) -> Run:
    """Run in that directory, which holds the cache too."""
    start, environment = (
        time.perf_counter(),
        os.environ | {"JAXPOSE_CACHE": str(directory / "cache")},
    )
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(
        command, cwd=directory, env=environment, stdout=subprocess.PIPE
    ) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return Run(time.perf_counter() - start, get_peak_megabytes(usage), output)


@contextmanager
def make_workspace() -> Iterator[Path]:
    """A directory with the portraits of five people in `people`."""
    with TemporaryDirectory() as directory:
        call_in_subprocess("footage:write_portraits", Path(directory, "people"), 5)
        yield Path(directory)


def time_commands() -> Iterator[bool]:
    print()
    photo = "people/p0/0.jpg"
    with make_workspace() as directory:
        call_in_subprocess("footage:write_portraits", directory / "many", 20, (-65, -35, 0, 35, 65))
        many = sorted(directory.glob("many/*/*"))
        one_photo: list[object] = ["identify", photo, "--gallery", "people"]
        for source, file in (("people", "g.db"), ("many", "many.db")):
            run = run_python(directory, "-m", "jaxpose", "enroll", source, "--gallery", file)
            photos = len(list(directory.glob(f"{source}/*/*")))
            print(f"  {f'enroll, {photos} photos':<36}{run}")
        shutil.rmtree(directory / "cache")
        timed: list[tuple[str, list[object], int]] = [
            ("--help", ["--help"], 5),
            ("identify, 1 photo against 5 people", one_photo, 5),
            ("identify, 100 photos against 100", ["identify", *many, "--gallery", "many"], 1),
            ("identify, 1 photo against a file of 5", ["identify", photo, "--gallery", "g.db"], 5),
            ("identify, with --frontend cascade", [*one_photo, "--frontend", "cascade"], 3),
            ("verify", ["verify", photo, "people/p1/0.jpg"], 3),
            ("inspect", ["inspect", photo], 3),
            ("extract, 100 photos", ["extract", "many", "--out", "x.npz", "--no-cache"], 1),
            ("train, 100 photos", ["train", "many", "--out", "model"], 1),
        ]
        for name, arguments, repeats in timed:
            _time_command(name, directory, arguments, repeats)
    yield from ()


def time_videos() -> Iterator[bool]:
    for faces in (1, 3):
        with make_workspace() as directory:
            call_in_subprocess("footage:write_clip", directory / "clip.mp4", faces, _SECONDS)
            print(f"\n{_FRAMES} frames of 720p, {faces} of 5 enrolled people")
            arguments: list[object] = [
                "recognize",
                "clip.mp4",
                "--gallery",
                "people",
                "--json",
                "-",
            ]
            ours = _time_command("recognize", directory, arguments, 3)
            thorough = run_python(directory, "-m", "jaxpose", *arguments, "--every-frame")
            tracks, expected = _parse_tracks(ours), _parse_tracks(thorough)
            print(f"  {'recognize --every-frame':<36}{thorough}")
            print(f"  {_FRAMES / ours.seconds:.0f} frames a second; tracks {tracks}")
            print("  the same with --every-frame" if tracks == expected else f"  NOT {expected}")
            yield tracks == expected
            if importlib.util.find_spec("face_recognition") is None:
                print("  face_recognition: not run, since it is not installed")
                continue
            peer = run_python(directory, _PEER, "clip.mp4", "people")
            named = json.loads(peer.output)
            ratio = peer.seconds / ours.seconds
            print(f"  {'face_recognition':<36}{peer}  {ratio:.1f}×; frames named {named}")
            yield all(track[0] in named for track in tracks)


def _time_command(name: str, directory: Path, arguments: list[object], repeats: int) -> Run:
    first, *later = (run_python(directory, "-m", "jaxpose", *arguments) for _ in range(repeats + 1))
    typical = later[-1]._replace(seconds=median(run.seconds for run in later))
    print(f"  {name:<36}{typical}  first run {first.seconds:.2f} s", flush=True)
    return typical


def _parse_tracks(run: Run) -> list[tuple[object, ...]]:
    (result,) = json.loads(run.output)["results"]
    return [(t["identity"], t["start"], t["end"], t["frames"]) for t in result["tracks"]]
