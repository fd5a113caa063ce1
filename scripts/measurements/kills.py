"""Kill `enroll`, threaded writers and the saving of a model at random, and count what is lost."""

import random
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from jaxpose.errors import JaxposeError
from jaxpose.frontend.media.photos import write_photo
from jaxpose.frontend.synthetic import person
from jaxpose.gallery.database import GalleryFile
from jaxpose.gallery.templates import load_gallery
from jaxpose.recognition import load_model

_PEOPLE = 40
_SAVER = """
import sys
from jaxpose.recognition import load_model, save_model
model = load_model()
while True:
    save_model(model, sys.argv[1])
"""
_WRITER = """
import os, sys, threading
from itertools import count
from jaxpose.errors import StorageError
from jaxpose.gallery.database import Entry, GalleryFile, StoredFace
def reopen():
    while True:
        GalleryFile(sys.argv[1]).find_owner(b"")
def write(thread):
    for number in count():
        name = f"{os.getpid()}-{thread}-{number}"
        entry = Entry(name, "a.jpg", name.encode(), [StoredFace("{}", os.urandom(3000))])
        try:
            GalleryFile(sys.argv[1], create=True).add([entry])
        except StorageError:  # The disk is full.
            os.write(1, b"refused\\n")
        else:
            os.write(1, f"{name}\\n".encode())
for arguments in ((reopen, ()), (write, [0]), (write, [1])):
    threading.Thread(None, arguments[0], args=arguments[1]).start()
"""


def run_until_killed(arguments: list[object], begun: Callable[[], bool], seconds: float) -> str:
    """The output of a Python process that is killed so long after it has `begun`."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not begun():
            time.sleep(0.0005)
        time.sleep(seconds)
        process.kill()
        return process.communicate()[0]


def _make_creation_counter(file: Path, number: int) -> Callable[[], bool]:
    """A test of whether the file has come into being so many times."""
    seen = [False]

    def is_reached() -> bool:
        if file.exists() != seen[-1]:
            seen.append(not seen[-1])
        return sum(seen) >= number

    return is_reached


def kill_enrolments(directory: Path, kills: int, generator: random.Random) -> Counter[str]:
    """Each kill is timed from a transaction, since a run spends most of its time on imports."""
    for seed in range(_PEOPLE):
        write_photo(directory / "people" / f"p{seed}.jpg", person(seed).draw())
    counts: Counter[str] = Counter()
    gallery, journal, recognizer = directory / "g.db", directory / "g.db-journal", load_model()
    confirmed: set[str] = set()
    command: list[object] = ["-m", "jaxpose", "enroll", directory / "people", "--gallery", gallery]
    while counts["kills"] < kills:
        begun = _make_creation_counter(journal, generator.randint(1, 4))
        output = run_until_killed(
            command, begun, generator.uniform(0, generator.choice([0.003, 0.5]))
        )
        counts["confirmations"] += output.count(": enrolled as")
        confirmed |= set(re.findall(r"enrolled as (p\d+)$", output, re.MULTILINE))
        counts["finished first" if "Added" in output else "kills"] += 1
        counts["inside a transaction"] += journal.exists()
        try:
            people = GalleryFile(gallery, create=True).people()
            names = load_gallery(recognizer, gallery).names if people else ()
        except JaxposeError:
            counts["LOST: does not open"] += 1
            names = ()
        journal.unlink(missing_ok=True)  # Any that opening leaves was never begun.
        counts["LOST: confirmed people"] += len(confirmed - set(names))
        if len(names) > _PEOPLE // 2:
            gallery.unlink()
            confirmed.clear()
    return counts


def kill_threaded_writers(directory: Path, kills: int, generator: random.Random) -> Counter[str]:
    """Two processes, each with two threads that write and one that opens the gallery in a loop."""
    counts: Counter[str] = Counter()
    gallery, confirmed = GalleryFile(directory / "g.db", create=True), set[str]()
    run_writer = partial(run_until_killed, ["-c", _WRITER, gallery.path], lambda: True)
    while counts["kills"] < kills:
        with ThreadPoolExecutor(2) as pool:
            lines = "".join(pool.map(run_writer, [generator.uniform(0.3, 1) for _ in "ab"])).split()
        counts["kills"] += 2
        counts["refused writes"] += lines.count("refused")
        confirmed |= set(lines) - {"refused"}
        counts["confirmations"] = len(confirmed)
        try:
            people = GalleryFile(gallery.path).people()
            gallery.read_faces([face for person in people for face in person.faces])
        except JaxposeError:
            counts["LOST: does not open"] += 1
            break
        counts["LOST: confirmed people"] = len(confirmed - {person.name for person in people})
    return counts


def kill_model_saves(directory: Path, kills: int, generator: random.Random) -> Counter[str]:
    counts: Counter[str] = Counter()
    for _ in range(kills):
        run_until_killed(
            ["-c", _SAVER, directory / "m"],
            lambda: any(directory.glob(".*")),
            generator.uniform(0, 0.1),
        )
        counts["kills"] += 1
        for temporary in directory.glob(".*"):
            counts["inside a write"] += 1
            temporary.unlink()
        try:
            counts["saved models that open"] += (directory / "m").exists() and bool(
                load_model(directory / "m")
            )
        except JaxposeError:
            counts["LOST: does not open"] += 1
    return counts


def measure_kills(kills: int = 200, seed: int = 0, small_disk: Path | None = None) -> None:
    """The status is 1 if anything is lost.

    With --small-disk, only the threaded writers run, in that directory, until its disk is full.
    """
    lost = 0
    for trial in (
        (kill_threaded_writers,)
        if small_disk
        else (kill_enrolments, kill_threaded_writers, kill_model_saves)
    ):
        with TemporaryDirectory(dir=small_disk) as directory:
            counts = trial(Path(directory), kills, random.Random(seed))
        print(f"{trial.__name__}: {dict(counts)}", flush=True)
        lost += sum(count for name, count in counts.items() if name.startswith("LOST"))
    raise typer.Exit(lost > 0)
