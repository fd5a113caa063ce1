"""Stage 5, results: the tracks, groups and people that a video search returns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from jaxpose._io.formatting import format_count, format_time
from jaxpose.frontend.landmarks.faces import Box
from jaxpose.frontend.media.video import FULL_EXCERPT, Excerpt
from jaxpose.recognition import Answer

type Flaw = Literal["small", "poor", "turned"]
"""Why a face's quality is too low for identification."""
_FLAWS: dict[Flaw, str] = {
    "small": "too small",
    "poor": "too blurred or dark",
    "turned": "only in profile",
}

_BRIDGED_SECONDS = 1.0


class TrackKeyframe(NamedTuple):
    """The keyframe that best shows a track's face."""

    track: int
    time: float
    box: Box
    keyframe_score: float
    keyframe_id: int


@dataclass(frozen=True)
class Track(Answer):
    """One continuous appearance of a face. Its identity is that of its group."""

    number: int
    group: int
    start: float
    end: float
    """When the last of its frames leaves the screen, in seconds."""
    frames: int
    best: TrackKeyframe
    boxes: dict[int, Box] = field(repr=False)
    """By frame index. It is empty unless the search had `keep_boxes=True`."""


@dataclass(frozen=True)
class _Tracked:
    tracks: Sequence[Track]
    """In order of appearance."""

    @cached_property
    def intervals(self) -> list[tuple[float, float]]:
        """The tracks' times, merged across gaps of up to a second."""
        merged: list[tuple[float, float]] = []
        for track in self.tracks:
            if merged and track.start - merged[-1][1] <= _BRIDGED_SECONDS:
                merged[-1] = merged[-1][0], max(merged[-1][1], track.end)
            else:
                merged.append((track.start, track.end))
        return merged

    @property
    def seconds(self) -> float:
        return sum(end - start for start, end in self.intervals)


@dataclass(frozen=True)
class Group(_Tracked, Answer):
    """A cluster: the tracks of one person."""

    number: int
    """The number of its first track."""
    near_miss: bool
    """Whether it is unnamed, although its best candidate passes the single-comparison threshold."""
    flaw: Flaw | None
    """`None` if it is named, or its quality is sufficient."""

    @property
    def best(self) -> TrackKeyframe:
        return _find_best_keyframe(self.tracks)

    @property
    def flaw_description(self) -> str | None:
        return self.flaw and _FLAWS[self.flaw]


@dataclass(frozen=True)
class Presence(_Tracked):
    """What a video shows of one enrolled person."""

    identity: str
    near_misses: Sequence[Group]
    """The likeliest first."""

    @property
    def seen(self) -> bool:
        return bool(self.tracks)

    @property
    def best(self) -> TrackKeyframe | None:
        return _find_best_keyframe(self.tracks) if self.tracks else None


@dataclass(frozen=True)
class VideoResult:
    source: str
    names: Sequence[str]
    """The names in the gallery."""
    damage: str | None
    """Why the video ended early or has a gap. The result covers the frames that were read."""
    excerpt: Excerpt = FULL_EXCERPT
    frames: int = 0
    end: float = 0.0
    """The end of the last frame that was read, in seconds."""
    min_face: float = 0.0
    """The minimum face size of the search, in pixels."""
    groups: Sequence[Group] = ()
    too_small_count: int = 0
    """The number of tracks that are in no group, because their faces are too small."""

    @property
    def title(self) -> str:
        """The source, with the time range if only an excerpt was searched."""
        start, end, _ = self.excerpt
        part = self.frames and (start or end)
        return (
            f"{self.source} ({format_time(start)} to {format_time(self.end)})"
            if part
            else self.source
        )

    @property
    def complete(self) -> bool:
        return self.damage is None

    @cached_property
    def tracks(self) -> list[Track]:
        """In order of appearance."""
        tracks = (track for group in self.groups for track in group.tracks)
        return sorted(tracks, key=lambda track: (track.start, track.number))

    @cached_property
    def presence(self) -> dict[str, Presence]:
        """Every gallery person's presence, by name."""
        tracks: dict[str | None, list[Track]] = defaultdict(list)
        misses: dict[str, list[Group]] = defaultdict(list)
        for track in self.tracks:
            tracks[track.identity].append(track)
        for group in sorted(self.groups, key=lambda group: -group.candidates[0].score):
            if group.near_miss:
                misses[group.candidates[0].identity].append(group)
        return {name: Presence(tracks[name], name, misses[name]) for name in self.names}

    @cached_property
    def people(self) -> list[Presence]:
        """Every gallery person's presence, by decreasing time on screen."""
        return sorted(self.presence.values(), key=lambda p: (-p.seconds, not p.near_misses))

    @property
    def unknown(self) -> list[Group]:
        """The unnamed groups, by decreasing time on screen."""
        return sorted((g for g in self.groups if g.identity is None), key=lambda g: -g.seconds)

    @property
    def unjudged(self) -> dict[Flaw, int]:
        """The number of tracks whose quality is too low for identification, by cause."""
        counts = Counter(group.flaw for group in self.groups for _ in group.tracks)
        counts["small"] += self.too_small_count
        return {flaw: counts[flaw] for flaw in _FLAWS}

    @property
    def caveat(self) -> str:
        """A sentence on why a person who was not seen may still be in the video."""
        counts = self.unjudged
        causes = ", ".join(f"{count} {_FLAWS[flaw]}" for flaw, count in counts.items() if count)
        unjudged = (
            f"{format_count(sum(counts.values()), 'track')} could not be judged ({causes}), and "
        )
        sought = f"faces under {self.min_face:.0f} px were not looked for"
        return f"Not seen is not absent: {unjudged * bool(causes)}{sought}."


def _find_best_keyframe(tracks: Iterable[Track]) -> TrackKeyframe:
    return max((track.best for track in tracks), key=lambda keyframe: keyframe.keyframe_score)
