"""Choosing the faces to enrol from a video of one person."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from jaxpose.errors import FaceError
from jaxpose.frontend.alignment.portraits import Portrait
from jaxpose.frontend.finding import RIVAL_SIZE_RATIO
from jaxpose.frontend.media.video import Video
from jaxpose.frontend.tracking.tracker import track_faces
from jaxpose.frontend.tracking.tracklets import collect_tracklets
from jaxpose.recognition import Recognizer
from jaxpose.recognition.data.rows import Embeddings
from jaxpose.recognition.decision.model import compute_threshold
from jaxpose.recognition.linking import TRACK_SWITCH_RATE, LinkedTrack, link_tracklets

_MIN_RIVAL_FRAMES = 0.1
"""A track with a smaller fraction of the subject's frames is ignored."""
_TYPICAL_YAWS = (0, 35, 65)
_MIN_QUALITY = 0.7


def extract_portraits(recognizer: Recognizer, video: Path) -> list[Portrait]:
    """The subject's best keyframe in each pose. Raises `FaceError` if the subject is ambiguous."""
    front_end, aligner = recognizer.front_end, recognizer.aligner
    sightings = track_faces(Video(video), front_end=front_end)
    tracklets, crops = collect_tracklets(sightings, front_end.name)

    def embed_keyframes(ids: Sequence[int]) -> Embeddings:
        return recognizer.embed_faces([Portrait.decode(crops[each]).restore_face() for each in ids])

    tracks = [t for t in link_tracklets(recognizer, tracklets, embed_keyframes) if t.is_confirmed]
    if not tracks:
        raise FaceError("no face found")
    subject, *rivals = _list_prominent_tracks(tracks)
    best_ids = [track.best_keyframe_id for track in (subject, *rivals)]
    ratios = recognizer.compare_within_session(embed_keyframes(best_ids))[1:, 0]
    if (ratios <= compute_threshold(recognizer.decision, TRACK_SWITCH_RATE)).any():
        raise FaceError("it seems to show several people; cut the video to one")
    by_pose = defaultdict(list)
    for keyframe_id in subject.keyframes:
        face = Portrait.decode(crops[keyframe_id]).restore_face()
        pose, yaw = aligner.estimate_pose(face), abs(aligner.estimate_yaw(face))
        score = face.quality - abs(yaw - _TYPICAL_YAWS[pose]) / 100
        by_pose[pose].append((score, face.quality, keyframe_id))
    chosen = (max(by_pose[pose]) for pose in sorted(by_pose))
    return [
        Portrait.decode(crops[keyframe_id])
        for index, (_, quality, keyframe_id) in enumerate(chosen)
        if index == 0 or quality > _MIN_QUALITY
    ]


def _list_prominent_tracks(tracks: Sequence[LinkedTrack]) -> list[LinkedTrack]:
    """The track with the most face area over time, and then any of similar size and duration."""
    frames = {track: track.frame_count for track in tracks}
    sizes = {t: sum(each.boxes[:, 4].sum() for each in t.tracklets) / frames[t] for t in tracks}
    subject, *others = sorted(tracks, key=lambda track: -sizes[track] * frames[track])
    min_size, min_frames = RIVAL_SIZE_RATIO * sizes[subject], _MIN_RIVAL_FRAMES * frames[subject]
    return [subject, *(t for t in others if sizes[t] > min_size and frames[t] > min_frames)]
