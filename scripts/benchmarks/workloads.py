"""The work that `scale` measures, each at any size."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np

from benchmarks.problems import Mixtures, People
from jaxpose import gmm, latent
from jaxpose._numerics.arrays import index_tree
from jaxpose.frontend.finding import find_subject
from jaxpose.frontend.landmarks.faces import Face
from jaxpose.frontend.media.picture import Picture
from jaxpose.frontend.synthetic import person
from jaxpose.recognition import Gallery, Recognizer, load_model
from jaxpose.recognition.ensemble import Enrolled
from jaxpose.recognition.matcher import References
from jaxpose.recognition.streams import Clients
from jaxpose.recognition.streams.cosine import Directions


@dataclass
class _RepeatedChunks:
    """One file, read from disk again and again as so many chunks."""

    read: Callable[[int], Any]
    chunks: int

    def __iter__(self) -> Iterator[Any]:
        return map(self.read, range(self.chunks))


def measure_workload(case: str, size: int) -> tuple[float, float, float]:
    """Seconds of a second call; megabytes in use before the first, and the most beyond those."""
    with TemporaryDirectory() as directory:
        work = globals()[case](size, Path(directory, "chunk.npy"))
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        held = _read_megabytes("VmRSS")
        for _ in range(2):
            start = time.perf_counter()
            jax.block_until_ready(work())
        return time.perf_counter() - start, held, _read_megabytes("VmHWM") - held


def prepare_gmm_fit(size: int, file: Path) -> Callable[[], object]:
    np.save(file, Mixtures(400_000, 18, 32).draw_vectors())
    chunks = _RepeatedChunks(lambda _: np.load(file), size // 400_000)
    return lambda: gmm.fit(jax.random.key(0), chunks, iterations=3)[0]


def prepare_latent_fit(size: int, file: Path) -> Callable[[], object]:
    data, identities, poses = People(2000, (0, 0, 1, 1, 2, 2), 256, 42, 8).draw_data()
    np.save(file, data)
    chunks = _RepeatedChunks(lambda i: (np.load(file), identities + 2000 * i, poses), size // 2000)
    return lambda: latent.fit(jax.random.key(0), chunks, iterations=3, chunk_bytes=1 << 24)[0]


def prepare_latent_search(size: int, file: Path) -> Callable[[], object]:
    data, identities, _ = People(size, (0, 0), 512, 128, 32).draw_data()
    model, _ = latent.fit(jax.random.key(0), data[:4000], identities[:4000], identity_factors=128)
    templates = jax.block_until_ready(latent.enroll(model, data[::2], identities[::2]))
    return partial(latent.score_in_parallel, model, templates, data[1:200:2].copy())


def prepare_default_search(size: int, file: Path) -> Callable[[], object]:
    recognizer, gallery, face = _make_large_gallery(size)
    return partial(recognizer.score, [face] * 32, gallery)


def _make_large_gallery(size: int) -> tuple[Recognizer, Gallery, Face]:
    """With random templates."""
    recognizer, face = load_model(), find_subject(Picture(person(0).draw()))
    seen = recognizer.embed_faces([face])
    enrolled, terms, _ = recognizer.enroll_faces(seen, np.zeros(1, int))
    random, nearest = np.random.default_rng(0), np.tile(np.arange(size), (3, 1))
    widths = (clients.templates.vectors.shape[1] for clients in enrolled.clients)
    drawn = (random.standard_normal((size, width), np.float32) / width**0.5 for width in widths)
    clients = tuple(Clients(jax.device_put(Directions(rows, nearest)), None) for rows in drawn)
    terms = index_tree(terms, np.zeros(size, int))
    references = References(Enrolled(clients, size), terms, np.arange(size))
    gallery = Gallery(tuple(map(str, range(size))), references)
    return recognizer, gallery, face


def _read_megabytes(counter: str) -> float:
    return int(re.findall(rf"{counter}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3
