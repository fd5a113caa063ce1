"""The systems under test. Each scores the central face of probe photos against enrolled photos."""

import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
from scipy.spatial.distance import cdist

from jaxpose.frontend.landmarks.faces import Face
from jaxpose.recognition import Recognizer, Sample
from measurements.everyday.data import find_central_faces
from measurements.everyday.metrics import NameRule, Scores, Search, make_threshold_rule

_PEER_SCRIPT = Path(__file__).parents[2] / "benchmarks" / "peers" / "encode_photos.py"
_PEER_TOLERANCE = 0.6
_FACES: dict[Path, Face | None] = {}
"""The shipped models share a front end."""


class System(Protocol):
    def score_photos(self, probes: Sequence[Path], enrolled: Sequence[Path]) -> Scores: ...

    def make_rule(self) -> NameRule:
        """Under default settings."""


def search_photos(system: System, probes: Sequence[Sample], enrolled: Sequence[Sample]) -> Search:
    scores = system.score_photos([s.path for s in probes], [s.path for s in enrolled])
    return Search.from_names(scores, [s.identity for s in probes], [s.identity for s in enrolled])


@dataclass(frozen=True)
class Jaxpose:
    recognizer: Recognizer

    def score_photos(self, probes: Sequence[Path], enrolled: Sequence[Path]) -> Scores:
        new = [path for path in dict.fromkeys([*probes, *enrolled]) if path not in _FACES]
        _FACES.update(zip(new, find_central_faces(new), strict=True))
        rows, columns = (
            {index: face for index, path in enumerate(paths) if (face := _FACES[path])}
            for paths in (probes, enrolled)
        )
        model, scores = self.recognizer, np.full((len(probes), len(enrolled)), -np.inf)
        if rows and columns:
            references = model.embed_faces([*columns.values()])
            gallery = model.build_gallery(references, [*columns])
            scores[np.ix_([*rows], [*columns])] = model.score([*rows.values()], gallery)
        return scores

    def make_rule(self, false_name_rate: float | None = None) -> NameRule:
        def assign_names(scores: Scores) -> np.ndarray:
            names = [""] * scores.shape[1]
            decider = self.recognizer.make_decider(names, false_name_rate=false_name_rate)
            return decider.assign_names(np.maximum(scores, -1e9))

        return assign_names


@dataclass(frozen=True)
class FaceRecognition:
    """The package face_recognition, with its defaults, in the interpreter that has it."""

    python: Path
    _encodings: dict[Path, list[float] | None] = field(default_factory=dict)

    def score_photos(self, probes: Sequence[Path], enrolled: Sequence[Path]) -> Scores:
        new = [path for path in dict.fromkeys([*probes, *enrolled]) if path not in self._encodings]
        request = json.dumps(new, default=str).encode()
        reply = subprocess.check_output(
            [self.python, "-P", _PEER_SCRIPT],
            input=request,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
        )
        self._encodings.update(zip(new, json.loads(reply), strict=True))
        rows, columns = (
            [self._encodings[path] or [np.nan] * 128 for path in paths]
            for paths in (probes, enrolled)
        )
        return -np.nan_to_num(cdist(rows, columns), nan=np.inf, posinf=np.inf)

    def make_rule(self) -> NameRule:
        return make_threshold_rule(-_PEER_TOLERANCE)
