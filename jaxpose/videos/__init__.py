"""Who appears when: extraction, embedding, clustering and identification, run by `pipeline`."""

from jaxpose.frontend.media.video import Excerpt
from jaxpose.videos.annotation import annotate_video
from jaxpose.videos.enrolment import enroll_tracks
from jaxpose.videos.pipeline import recognize_video, score_tracks
from jaxpose.videos.report import write_report
from jaxpose.videos.results import Group, Presence, Track, TrackKeyframe, VideoResult
from jaxpose.videos.track_file import TrackFile

__all__ = [
    "Excerpt",
    "Group",
    "Presence",
    "Track",
    "TrackFile",
    "TrackKeyframe",
    "VideoResult",
    "annotate_video",
    "enroll_tracks",
    "recognize_video",
    "score_tracks",
    "write_report",
]
