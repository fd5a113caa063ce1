"""Linking tracklets into tracks: the runs of adjacent tracklets that show one person.

Across an abrupt change of pixels, such as a cut, the keyframes on both sides must match. A gradual
change, such as a dissolve, shows only against the track's earlier keyframes, its *anchors*.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import batched

import numpy as np

from jaxpose.frontend.landmarks.quality import MEASURE_NAMES
from jaxpose.frontend.tracking.tracker import MAX_DISPLACEMENT, TRACK_TIMEOUT_SECONDS
from jaxpose.frontend.tracking.tracklets import Keyframe, Tracklet
from jaxpose.recognition.data.rows import Embeddings
from jaxpose.recognition.decision.model import compute_threshold
from jaxpose.recognition.matcher import Matcher

type EmbeddingLoader = Callable[[Sequence[int]], Embeddings]
"""Returns the embeddings of the keyframes with the given IDs, in that order."""

TRACK_SWITCH_RATE = 0.001
"""The fraction of other people who may be linked to a track, and so inherit its name."""
_ANCHOR_YAW_SPACING = 30
"""In degrees. A track keeps its first keyframe at each yaw as an anchor."""
_MIN_SELF_RATIO_FRACTION = 0.2
"""Faces that are too poor to pass the threshold need only this fraction of their self-score."""
_TRANSITION_SECONDS = 2
"""For this long after a gradual change of person, a face may be a blend of both people."""
_CONFIRMING_PRESENCE, _CONFIRMING_FRAMES = 12.0, 3
_MIN_KEYFRAME_COUNT, _MAX_KEYFRAME_SPACING_SECONDS = 8, 2.5
_BATCH_TRACKLETS = 32


@dataclass(eq=False)
class LinkedTrack:
    tracklets: list[Tracklet] = field(default_factory=list)
    transition_end: float = 0.0
    anchors: list[int] = field(default_factory=list)
    max_presence: float = -math.inf

    @property
    def id(self) -> int:
        return self.tracklets[0].id

    @property
    def start(self) -> float:
        return self.tracklets[0].start

    @property
    def end(self) -> float:
        return self.tracklets[-1].end

    @property
    def frame_count(self) -> int:
        return sum(len(tracklet.boxes) for tracklet in self.tracklets)

    @property
    def is_confirmed(self) -> bool:
        """Whether it is more than a brief false detection."""
        is_clear = self.tracklets[0].is_whole_track or self.max_presence > _CONFIRMING_PRESENCE
        return is_clear or self.frame_count >= _CONFIRMING_FRAMES

    @property
    def best_keyframe_id(self) -> int:
        return max(self.keyframes, key=lambda keyframe_id: self.keyframes[keyframe_id].score)

    @cached_property
    def keyframes(self) -> dict[int, Keyframe]:
        """By ID, the best one in each time slice. A possible blend is only a fallback."""
        clear = [each for each in self.tracklets if each.start >= self.transition_end]
        candidates = [k for each in clear or self.tracklets[-1:] for k in each.keyframes.items()]
        spacing = min((self.end - self.start) / _MIN_KEYFRAME_COUNT, _MAX_KEYFRAME_SPACING_SECONDS)
        candidates.sort(key=lambda item: item[1].score)
        return dict(sorted({k.time // spacing: (key, k) for key, k in candidates}.values()))


class _Comparisons:
    """The log-likelihood ratios among some keyframes, and the decisions that they support."""

    def __init__(self, matcher: Matcher, ids: list[int], embeddings: Embeddings) -> None:
        self._rows = {keyframe_id: row for row, keyframe_id in enumerate(ids)}
        self._yaws = dict(zip(ids, embeddings.yaws.tolist(), strict=True))
        presences = embeddings.side_information[:, MEASURE_NAMES.index("presence")]
        self.presences = dict(zip(ids, presences.tolist(), strict=True))
        self._ratios = matcher.compare_within_session(embeddings)
        self._decider = matcher.make_decider(["same"])
        self._drift_threshold = self._decider.threshold
        self.link_threshold = compute_threshold(matcher.decision, TRACK_SWITCH_RATE)

    def get_ratio(self, first: int, second: int) -> float:
        """The more frontal keyframe serves as the reference."""
        reference, probe = sorted((first, second), key=lambda each: abs(self._yaws[each]))
        return float(self._ratios[self._rows[probe], self._rows[reference]])

    def find_anchor(self, track: LinkedTrack, keyframe_id: int) -> tuple[int, bool]:
        """The anchor that is nearest in yaw, and whether it is within the anchors' spacing."""
        turn, anchor = min((abs(self._yaws[a] - self._yaws[keyframe_id]), a) for a in track.anchors)
        return anchor, turn <= _ANCHOR_YAW_SPACING

    def has_drifted(self, track: LinkedTrack, keyframe_id: int) -> bool:
        """Whether the keyframe shows another person than the track's anchor does."""
        anchor, is_similar_pose = self.find_anchor(track, keyframe_id)
        ratio = self.get_ratio(anchor, keyframe_id)
        if not is_similar_pose:
            return self._decider.rules_out(ratio)
        self_ratio = min(self.get_ratio(each, each) for each in (anchor, keyframe_id))
        return ratio < min(self._drift_threshold, _MIN_SELF_RATIO_FRACTION * self_ratio)


def link_tracklets(
    matcher: Matcher, tracklets: Sequence[Tracklet], load_embeddings: EmbeddingLoader
) -> list[LinkedTrack]:
    """Both `tracklets` and the tracks are in order of appearance."""
    final_ids = set({tracklet.trajectory: tracklet.id for tracklet in tracklets}.values())
    tracks: list[LinkedTrack] = []
    active: list[LinkedTrack] = []
    for batch in batched(tracklets, _BATCH_TRACKLETS, strict=False):
        deadline = batch[0].start - TRACK_TIMEOUT_SECONDS
        active = [t for t in active if t.end >= deadline or t.tracklets[-1].id not in final_ids]
        ids = {each.best_keyframe_id for each in (*batch, *(t.tracklets[-1] for t in active))}
        ids.update(anchor for track in active for anchor in track.anchors)
        comparisons = _Comparisons(matcher, sorted(ids), load_embeddings(sorted(ids)))
        for tracklet in batch:
            keyframe_id = tracklet.best_keyframe_id
            track = _find_predecessor(tracklet, active, final_ids, comparisons)
            if track and comparisons.has_drifted(track, keyframe_id):
                active.remove(track)
                track = LinkedTrack(transition_end=tracklet.start + _TRANSITION_SECONDS)
            track = track or LinkedTrack()
            if not track.tracklets:
                tracks.append(track)
                active.append(track)
            if not (track.anchors and comparisons.find_anchor(track, keyframe_id)[1]):
                track.anchors.append(keyframe_id)
            track.tracklets.append(tracklet)
            track.max_presence = max(track.max_presence, comparisons.presences[keyframe_id])
    return tracks


def _find_predecessor(
    tracklet: Tracklet, tracks: list[LinkedTrack], final_ids: set[int], comparisons: _Comparisons
) -> LinkedTrack | None:
    """The track on the same trajectory, or else the best match that has just ended nearby."""
    if tracklet.is_whole_track:
        return None
    best, best_ratio = None, comparisons.link_threshold
    for track in tracks:
        last = track.tracklets[-1]
        if last.trajectory == tracklet.trajectory:
            return track
        if last.id in final_ids and _is_adjacent(last, tracklet):
            ratio = comparisons.get_ratio(last.best_keyframe_id, tracklet.best_keyframe_id)
            if ratio > best_ratio:
                best, best_ratio = track, ratio
    return best


def _is_adjacent(earlier: Tracklet, later: Tracklet) -> bool:
    before, after = earlier.boxes[-1], later.boxes[0]
    distance = math.dist(before[1:3] + before[3:] / 2, after[1:3] + after[3:] / 2)
    is_soon = before[0] < after[0] and later.start - earlier.end <= TRACK_TIMEOUT_SECONDS
    return bool(is_soon and distance < MAX_DISPLACEMENT * np.max(before[3:]))
