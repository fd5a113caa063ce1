"""The stages of a video search, in order. Each runs once, and none calls an earlier one."""

import threading
from collections import deque
from contextlib import nullcontext
from pathlib import Path

from jaxpose.frontend.media.video import FULL_EXCERPT, Excerpt
from jaxpose.progress import Progress, ignore_progress
from jaxpose.recognition import Gallery, Recognizer
from jaxpose.recognition.decision.rule import Decider
from jaxpose.recognition.linking import LinkedTrack, link_tracklets
from jaxpose.videos.clustering import cluster_tracks
from jaxpose.videos.embedding import cache_embeddings, embed_keyframes
from jaxpose.videos.extraction import extract_tracklets
from jaxpose.videos.identification import ClusterDecision, identify_clusters
from jaxpose.videos.records import ExtractionOptions, ExtractionRun
from jaxpose.videos.results import Group, Track, TrackKeyframe, VideoResult
from jaxpose.videos.track_file import TrackFile

INTERRUPTED = "interrupted"


def recognize_video(
    recognizer: Recognizer,
    video: str | Path,
    gallery: Gallery,
    *,
    excerpt: Excerpt = FULL_EXCERPT,
    tracks: TrackFile | None = None,
    closed_set: bool = False,
    top: int = 3,
    min_face: float | None = None,
    false_name_rate: float | None = None,
    keep_boxes: bool = False,
    every_frame: bool = False,
    progress: Progress = ignore_progress,
    stop: threading.Event | None = None,
) -> VideoResult:
    """Track every face in `video`, cluster the tracks by person, and name the clusters.

    Only the part of the video that `tracks` lacks is extracted. With `every_frame`, each frame is
    scanned in full. Once `stop` is set, the result so far is returned.
    """
    decider = recognizer.make_decider(gallery.names, closed_set, top, false_name_rate)
    options = ExtractionOptions(excerpt, recognizer.front_end.name, min_face, every_frame)
    stop = stop or threading.Event()
    if stop.is_set():
        return VideoResult(str(video), gallery.names, INTERRUPTED, excerpt)
    with nullcontext(tracks) if tracks else TrackFile() as file:
        for segment in extract_tracklets(video, options, file, progress, stop):
            # Embedding each segment at once lets an interrupted run answer without delay.
            deque(cache_embeddings(recognizer, file, segment[1]), maxlen=0)
        run = segment[0]._replace(source=str(video))
        return _search_run(recognizer, file, run, gallery, decider, keep_boxes, progress)


def score_tracks(
    recognizer: Recognizer,
    tracks: TrackFile,
    gallery: Gallery,
    *,
    closed_set: bool = False,
    top: int = 3,
    false_name_rate: float | None = None,
    keep_boxes: bool = False,
    progress: Progress = ignore_progress,
) -> list[VideoResult]:
    """The result for each video in `tracks`. The videos themselves are not needed."""
    decider = recognizer.make_decider(gallery.names, closed_set, top, false_name_rate)
    return [
        _search_run(recognizer, tracks, run, gallery, decider, keep_boxes, progress)
        for run in tracks.list_runs()
    ]


def _search_run(
    recognizer: Recognizer,
    file: TrackFile,
    run: ExtractionRun,
    gallery: Gallery,
    decider: Decider,
    keep_boxes: bool,
    progress: Progress,
) -> VideoResult:
    tracklets, min_size = file.read_tracklets(run), run.min_identifiable_size
    keyframe_ids = [each for tracklet in tracklets for each in tracklet.keyframes]
    with embed_keyframes(recognizer, file, keyframe_ids, progress) as load_embeddings:
        tracks = link_tracklets(recognizer, tracklets, load_embeddings)
        # A photo has no further frames to confirm a face.
        confirmed = [t for t in tracks if t.is_confirmed or run.checkpoint.frame_count == 1]
        large = [t for t in confirmed if any(k.size > min_size for k in t.keyframes.values())]
        clusters = cluster_tracks(recognizer, large, load_embeddings)
        decisions = identify_clusters(recognizer, clusters, load_embeddings, gallery, decider)
    numbers = file.assign_numbers(run, tracklets, confirmed, [each.tracks for each in decisions])
    _, source, options, checkpoint = run
    return VideoResult(
        source,
        gallery.names,
        checkpoint.damage if checkpoint.is_finished else checkpoint.read_error or INTERRUPTED,
        options.excerpt,
        checkpoint.frame_count,
        checkpoint.end,
        options.min_face or checkpoint.default_min_face,
        [_make_group(decision, numbers, keep_boxes) for decision in decisions],
        len(confirmed) - len(large),
    )


def _make_group(
    decision: ClusterDecision, numbers: dict[LinkedTrack, int], keep_boxes: bool
) -> Group:
    answer, group_number, tracks = decision.answer, numbers[decision.tracks[0]], []
    for track in decision.tracks:
        time, box, _, score = track.keyframes[track.best_keyframe_id]
        best = TrackKeyframe(numbers[track], time, box, score, track.best_keyframe_id)
        rows = (row for each in track.tracklets if keep_boxes for row in each.boxes.tolist())
        boxes = {frame: tuple(box) for frame, *box in rows}
        span = numbers[track], group_number, track.start, track.end, track.frame_count
        tracks.append(Track(answer.identity, answer.candidates, *span, best, boxes))
    return Group(
        answer.identity, answer.candidates, tracks, group_number, decision.near_miss, decision.flaw
    )
