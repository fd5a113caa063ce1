"""Stage 1, extraction: from a video to tracklets in a tracks file. It needs no recogniser.

The video is tracked in segments, so a killed run loses only one. Each segment starts from the last
frame of the previous one. The faces in that shared frame continue their trajectories, so a resumed
run needs only their boxes, and gives the same result.
"""

import hashlib
import json
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxpose._io.files import describe_error, hash_file
from jaxpose._numerics.threads import prefetch_items
from jaxpose.errors import MediaError, UnreachableError
from jaxpose.frontend.finding import FRONT_ENDS, choose_min_face
from jaxpose.frontend.landmarks.faces import Box
from jaxpose.frontend.media.video import Frame, Video
from jaxpose.frontend.tracking.tracker import Sighting, track_faces
from jaxpose.frontend.tracking.tracklets import collect_tracklets
from jaxpose.progress import Progress
from jaxpose.videos.records import Checkpoint, ExtractionOptions, ExtractionRun
from jaxpose.videos.track_file import TrackFile

SEGMENT_SECONDS = 20
_PREFETCHED_FRAMES = 4


def extract_tracklets(
    source: str | Path,
    options: ExtractionOptions,
    file: TrackFile,
    progress: Progress,
    stop: threading.Event,
) -> Iterator[tuple[ExtractionRun, list[int]]]:
    """Add to `file` the segments that it lacks, until the video ends or `stop` is set.

    Yields the run and the IDs of its new keyframes after each segment, and at least once.
    """
    video = Video(source, options.excerpt)
    run = file.open_run(str(source), *_fingerprint_video(file, video), options)
    if run.checkpoint.is_finished:
        yield run, []
        return
    if run.checkpoint.frame_count:
        video = Video(source, options.excerpt._replace(start=run.checkpoint.last_frame_time))
    try:
        reader = _SegmentReader(video, run.checkpoint._replace(read_error=None), progress, stop)
    except MediaError:
        file.delete_run(run)
        raise
    while True:
        continued: dict[int, int] = {}
        sightings = _track_segment(reader, options, continued)
        tracklets, crops = collect_tracklets(sightings, options.front_end)
        run, keyframe_ids = file.append_segment(run, tracklets, crops, continued, reader.checkpoint)
        reader.checkpoint = run.checkpoint
        yield run, keyframe_ids
        if run.checkpoint.is_finished or run.checkpoint.read_error or stop.is_set():
            return


def _fingerprint_video(file: TrackFile, video: Video) -> tuple[bytes, str]:
    """Its SHA-256, and a stamp of its file metadata under which `file` caches that digest."""
    try:
        metadata = [
            (str(p), (s := p.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for p in video.files
        ]
        stamp = hashlib.sha256(json.dumps(metadata).encode()).hexdigest()
        if file.path is None:
            return stamp.encode(), stamp
        if digest := file.find_digest(stamp):
            return digest, stamp
        return hashlib.sha256(b"".join(map(hash_file, video.files))).digest(), stamp
    except OSError as error:
        raise MediaError(describe_error(error)) from error


class _SegmentReader:
    """A video's frames by segment, and the checkpoint after the latest frame."""

    def __init__(
        self, video: Video, checkpoint: Checkpoint, progress: Progress, stop: threading.Event
    ) -> None:
        self.checkpoint = checkpoint
        self._video, self._progress, self._stop = video, progress, stop
        self._frames = prefetch_items(video, _PREFETCHED_FRAMES)
        self._last = self._read_frame() if checkpoint.frame_count else None
        self._next = self._read_frame() if self._last or not checkpoint.frame_count else None

    def read_segment(self) -> Iterator[Frame]:
        """The last frame of any previous segment, and then the new frames."""
        if self._last:
            yield self._last
        index = self._next and self._next.time // SEGMENT_SECONDS
        while (frame := self._next) and frame.time // SEGMENT_SECONDS == index:
            self.checkpoint = self.checkpoint._replace(
                frame_count=self.checkpoint.frame_count + 1,
                last_frame_time=frame.time,
                end=frame.time + frame.duration,
                default_min_face=choose_min_face(frame.pixels.shape),
            )
            self._last, self._next = frame, self._read_frame()
            yield frame
            self._progress("Extracting faces", self.checkpoint.end, self._video.end)
            if self._stop.is_set():
                return

    def record_damage(self, damage: str | None, is_finished: bool) -> None:
        damage = self.checkpoint.damage or damage
        self.checkpoint = self.checkpoint._replace(damage=damage, is_finished=is_finished)

    def _read_frame(self) -> Frame | None:
        try:
            frame = next(self._frames, None)
        except MediaError as error:
            if not self.checkpoint.frame_count:
                raise
            if isinstance(error, UnreachableError):
                self.checkpoint = self.checkpoint._replace(read_error=str(error))
            else:
                self.record_damage(str(error), is_finished=True)
            return None
        self.record_damage(self._video.damage, is_finished=frame is None)
        return frame


def _track_segment(
    reader: _SegmentReader, options: ExtractionOptions, continued: dict[int, int]
) -> Iterator[Sighting]:
    """The new sightings. `continued` receives the stored ID of each trajectory that goes on."""
    frame_count, open_boxes = reader.checkpoint.frame_count, dict(reader.checkpoint.last_boxes)
    settings = options.min_face, options.every_frame, FRONT_ENDS[options.front_end]
    try:
        for sighting in track_faces(reader.read_segment(), *settings):
            if (frame := max(frame_count - 1, 0) + sighting.frame) >= frame_count:
                yield sighting._replace(frame=frame)
            elif stored_id := _match_box(sighting.face.box, open_boxes):
                continued[sighting.trajectory] = stored_id
                del open_boxes[stored_id]
    except MediaError as error:  # A frame has too many faces.
        message = f"stopped at frame {reader.checkpoint.frame_count}: {error}"
        reader.record_damage(message, is_finished=True)


def _match_box(box: Box, boxes: dict[int, Box]) -> int | None:
    """The key of the box that nearly equals `box`."""
    gaps = {key: np.abs(np.subtract(box, other)).max() for key, other in boxes.items()}
    nearest = min(gaps, key=gaps.__getitem__, default=None)
    return nearest if nearest and gaps[nearest] < 0.4 * max(box[2:]) else None
