"""The front ends `mediapipe` and `yunet`: a detector proposes, and the mesh network fits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from jaxpose._numerics.threads import map_parallel
from jaxpose.frontend.detection.scanning import (
    Detection,
    Detector,
    DetectorWindow,
    ScanCache,
    detect_close_up,
    scan_windows,
)
from jaxpose.frontend.landmarks.faces import Face, crop_face
from jaxpose.frontend.landmarks.mesh import measure_head
from jaxpose.frontend.landmarks.mesh_network import (
    fit_mesh,
    make_detection_window,
    make_head_window,
)
from jaxpose.frontend.media.picture import Picture

CONFIDENT_PRESENCE = 8.0
_UPRIGHT_PRESENCE = 12.0
"""An upright mesh that is fitted to an upside-down face stays below it."""
_MIN_EVIDENCE = 9.0
_CLOSE_UP_SHARE = 0.4
"""A face that takes up more of the picture's longer side may be cropped by its edge."""
_CLOSE_UP_SPANS = 3.0, 1.7
"""In face sizes: the further windows in which the detector looks for such a face."""


@dataclass(frozen=True)
class NeuralFrontEnd:
    name: str
    views: Callable[[Picture, float], list[DetectorWindow]]
    """Returns the detector windows for a picture and a minimum face size."""
    close: Detector

    def propose(
        self, picture: Picture, min_face: float, scan_cache: ScanCache | None
    ) -> list[Detection]:
        return scan_windows(picture, self.views(picture, min_face), scan_cache)

    def confirm(self, picture: Picture, proposals: Sequence[Detection]) -> list[Face]:
        return [
            face
            for face in map_parallel(partial(_confirm_face, self.close, picture), proposals)
            if face
        ]

    def follow(self, picture: Picture, faces: Sequence[Face]) -> list[Face | None]:
        return list(map_parallel(partial(_follow_face, self.close, picture), faces))


def _follow_face(close: Detector, picture: Picture, face: Face) -> Face | None:
    landmarks = fit_mesh(picture, make_head_window(face.head))
    if landmarks.presence > CONFIDENT_PRESENCE:
        head = measure_head(landmarks.mesh)
        if math.dist(head.centre, face.head.centre) > 0.06 * head.height:
            landmarks = fit_mesh(picture, make_head_window(head))
        if landmarks.presence > CONFIDENT_PRESENCE:
            return crop_face(picture, landmarks)
    return _confirm_face(
        close, picture, Detection(face.window.centre, face.size, face.head.roll, 0.0, logit=1.0)
    )


def _confirm_face(close: Detector, picture: Picture, proposal: Detection) -> Face | None:
    """The face at `proposal`, if the detector's and the mesh network's joint evidence suffices."""
    detection = detect_close_up(picture, close, proposal)
    face = _fit_face(picture, proposal, detection)
    if face is None and proposal.size > _CLOSE_UP_SHARE * max(picture.width, picture.height):
        upright = proposal._replace(roll=0.0)
        for span in _CLOSE_UP_SPANS:
            detection = detect_close_up(picture, close, upright, span)
            if face := _fit_face(picture, proposal, detection):
                break
    if face and detection and face.presence < _UPRIGHT_PRESENCE:
        # An upside-down face can fit as a low-presence upright one, and all such fits are similar.
        turned = Detection(face.window.centre, face.size, face.head.roll + math.pi, 0.0, 0.0)
        inverted = detect_close_up(picture, close, turned)
        if inverted and inverted.logit > detection.logit:
            rival = _fit_face(picture, proposal, inverted)
            if rival and rival.presence > max(face.presence, 0) + CONFIDENT_PRESENCE:
                return rival
    return face


def _fit_face(picture: Picture, proposal: Detection, detection: Detection | None) -> Face | None:
    if detection is None:
        return None
    rough = fit_mesh(picture, make_detection_window(detection))
    landmarks = fit_mesh(picture, make_head_window(measure_head(rough.mesh)))
    # The mesh network rejects profiles and the detector accepts ears, so both are combined.
    evidence = 5 * (proposal.logit + detection.logit) + max(rough.presence, landmarks.presence)
    return crop_face(picture, landmarks) if evidence > _MIN_EVIDENCE else None
