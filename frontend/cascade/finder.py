"""The front end `cascade`: the regressor is run from each box, and its fits are merged."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import cv2
import numpy as np
from jaxtyping import Float

from jaxpose._numerics.padding import pad_rows
from jaxpose._numerics.threads import map_parallel
from jaxpose.frontend.cascade.boxes import find_boxes
from jaxpose.frontend.cascade.regression import CANVAS, CANVAS_HEADS, Regressor, regress
from jaxpose.frontend.cascade.storage import load_shipped_regressor
from jaxpose.frontend.detection.scanning import Detection, ScanCache
from jaxpose.frontend.landmarks.faces import FACE_HEADS, Face, Landmarks, crop_face
from jaxpose.frontend.landmarks.mesh import Head, measure_head
from jaxpose.frontend.media.picture import Picture, Window

_PROFILE_DEGREES = 74
"""The initial yaw for each unit of `Detection.turn`."""
_PRESENCE_SCALE, _ZERO_PRESENCE_CONFIDENCE = 30, 0.3
"""presence = scale × (confidence − zero point)"""
_MIN_REFIT_PRESENCE, _MIN_FOLLOW_PRESENCE, _CONFIDENT_PRESENCE = -22, -5, 6
"""The presence thresholds for refitting a face, for following it, and for accepting it."""
_VOTE_WEIGHT, _MAX_VOTE_LOGIT = 6, 1.7
"""A fit's presence rises by this weight times its boxes' logit, which is clipped."""
_MERGE_DISTANCE = 0.1
"""In head heights, on average over the landmarks."""
_BATCH = 16


@dataclass(frozen=True)
class Cascade:
    regressor: Regressor | None = None
    """Replaces the shipped regressor."""
    name = "cascade"

    def propose(
        self, picture: Picture, min_face: float, scan_cache: ScanCache | None
    ) -> list[Detection]:
        return find_boxes(picture, min_face)

    def confirm(self, picture: Picture, proposals: Sequence[Detection]) -> list[Face]:
        heads = [
            Head(box.centre, box.size / FACE_HEADS, box.roll, _PROFILE_DEGREES * box.turn)
            for box in proposals
        ]
        answers = _merge_fits(
            self._fit_with_retry(picture, heads), [box.logit for box in proposals]
        )
        return [face for answer in answers if (face := crop_face(picture, answer))]

    def follow(self, picture: Picture, faces: Sequence[Face]) -> list[Face | None]:
        fits = self._fit_with_retry(picture, [face.head for face in faces])
        return [
            crop_face(picture, fit) if fit.presence > _MIN_FOLLOW_PRESENCE else None for fit in fits
        ]

    def fit(self, picture: Picture, heads: Sequence[Head]) -> list[Landmarks]:
        """Run the regressor from each initial head."""
        regressor = self.regressor or load_shipped_regressor()
        size = 1 if len(heads) < _BATCH else _BATCH  # Each size of batch is compiled once.

        def fit_batch(first: int) -> list[Landmarks]:
            some = heads[first : first + size]
            windows = list(map(_make_canvas_window, some))
            canvases = [cv2.cvtColor(picture.crop(w, CANVAS), cv2.COLOR_RGB2GRAY) for w in windows]
            middle = CANVAS / 2, CANVAS / 2, math.log(CANVAS / CANVAS_HEADS), 0
            poses = np.array([(*middle, math.radians(head.yaw)) for head in some], np.float32)
            found = regress(regressor, pad_rows(np.stack(canvases), size), pad_rows(poses, size))
            meshes, hidden, _, confidences = map(np.asarray, found)
            return [
                Landmarks(
                    _map_to_picture(mesh, window),
                    _PRESENCE_SCALE * (float(sure) - _ZERO_PRESENCE_CONFIDENCE),
                    unseen,
                )
                for window, mesh, sure, unseen in zip(
                    windows, meshes, confidences, hidden, strict=False
                )
            ]

        return list(chain.from_iterable(map_parallel(fit_batch, range(0, len(heads), size))))

    def _fit_with_retry(self, picture: Picture, heads: Sequence[Head]) -> list[Landmarks]:
        """`fit`, repeated once from each uncertain result."""
        fits = self.fit(picture, heads)
        uncertain = [
            i
            for i, fit in enumerate(fits)
            if _MIN_REFIT_PRESENCE < fit.presence < _CONFIDENT_PRESENCE
        ]
        again = self.fit(picture, [measure_head(fits[index].mesh) for index in uncertain])
        for index, second in zip(uncertain, again, strict=True):
            fits[index] = max(fits[index], second, key=lambda fit: fit.presence)
        return fits


def _make_canvas_window(head: Head) -> Window:
    side = CANVAS_HEADS * head.height
    return Window(head.centre, side, side, head.roll)


def _map_to_picture(mesh: Float[np.ndarray, "468 3"], window: Window) -> Float[np.ndarray, "468 3"]:
    unit = mesh.astype(float) / CANVAS
    return np.column_stack([window.map_to_picture(unit[:, :2]), unit[:, 2] * window.height])


def _merge_fits(fits: Sequence[Landmarks], logits: Sequence[float]) -> Iterator[Landmarks]:
    """The weighted mean of each group of agreeing fits that passes the presence threshold."""
    presences, votes = np.array([fit.presence for fit in fits]), np.exp(logits)
    centres, free = np.array([fit.mesh[:, :2].mean(0) for fit in fits]), np.ones(len(fits), bool)
    for index in np.argsort(-presences, kind="stable").tolist():
        if not free[index]:
            continue
        best = fits[index]
        height, gaps = measure_head(best.mesh).height, np.hypot(*(centres - centres[index]).T)
        extent = _MERGE_DISTANCE * height
        group = [
            other
            for other in np.flatnonzero(free & (gaps <= extent)).tolist()
            if np.hypot(*(fits[other].mesh - best.mesh)[:, :2].T).mean() <= extent
        ]
        free[group] = False
        if best.presence + _VOTE_WEIGHT * min(math.log(votes[group].sum()), _MAX_VOTE_LOGIT) > 0:
            free &= (presences > _CONFIDENT_PRESENCE) | (
                gaps > FACE_HEADS * height
            )  # Such as its own ear.
            weights = np.exp(4 * (presences[group] - best.presence) / _PRESENCE_SCALE)
            yield best._replace(mesh=np.average([fits[i].mesh for i in group], 0, weights))
