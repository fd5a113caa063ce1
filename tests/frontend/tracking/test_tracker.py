import gc
from collections import defaultdict

import numpy as np
import pytest

from jaxpose.frontend.landmarks.faces import Face
from jaxpose.frontend.media.picture import Picture
from jaxpose.frontend.media.video import Frame
from jaxpose.frontend.runtime import litert
from jaxpose.frontend.synthetic import BACKDROP, paste_drawing, person
from jaxpose.frontend.tracking.tracker import track_faces

DRAWINGS = [person(seed).draw(side=200) for seed in range(3)]
NETWORKS = litert.MESH, litert.FULL_RANGE


def collect_trajectories(script, rate=25, times=None, key="trajectory", **options):
    """The faces by frame, for each value of `key`. A frame of `script` lists (person, left)."""
    frames = []
    for index, placements in enumerate(script):
        pixels = np.full((200, 640, 3), BACKDROP, np.uint8)
        for who, left in placements:
            paste_drawing(pixels, DRAWINGS[who][:, 45:-45], left, 0)
        frames.append(Frame(pixels, times[index] if times else index / rate, 1 / rate))
    found = defaultdict(dict)
    for sighting in track_faces(frames, **options):
        assert sighting.frame not in found[getattr(sighting, key)]
        found[getattr(sighting, key)][sighting.frame] = sighting.face
    return list(found.values())


def test_a_face_that_enters_between_scans_is_tracked_from_its_first_frame():
    script = [[(0, 6 * i)] + [(1, 400)] * (5 <= i < 20) + [(2, 520)] * (i >= 22) for i in range(24)]
    assert [sorted(track) for track in collect_trajectories(script)] == [
        list(range(24)),
        list(range(5, 20)),
        [22, 23],
    ]


def test_a_cut_to_another_face_at_the_same_position_ends_the_track():
    script = [[(0, 100)]] * 4 + [[(1, 100)]] * 4
    assert [sorted(track) for track in collect_trajectories(script)] == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_a_track_survives_a_brief_gap_and_a_jump_but_not_a_long_absence():
    here, there = [[(0, 100)]] * 3, [[(0, 190)]] * 3
    assert [len(track) for track in collect_trajectories(here + [[]] * 3 + here + there)] == [9]
    assert [len(track) for track in collect_trajectories(here + [[]] * 20 + here)] == [3, 3]


def test_a_face_that_a_scan_resumes_starts_a_new_tracklet():
    script = [[(0, 100)]] * 3 + [[]] * 2 + [[(0, 220)]] * 6
    assert len(collect_trajectories(script)) == 1
    tracklets = collect_trajectories(script, key="tracklet")
    assert list(map(sorted, tracklets)) == [[0, 1, 2], list(range(5, 11))]


def test_a_still_face_has_short_tracklets_at_first_and_longer_ones_later():
    tracklets = collect_trajectories([[(0, 100)]] * 70, rate=5, key="tracklet")
    lengths = list(map(len, tracklets))
    assert max(lengths[:3]) <= 6 and 10 <= max(lengths) <= 13


def test_people_who_cross_never_share_a_track():
    found = collect_trajectories([[(0, 100 + 10 * i), (2, 400 - 10 * i)] for i in range(31)])
    assert sum(map(len, found)) > 45
    for track in found:
        lefts = np.array([track[i].window.centre[0] - 55 for i in sorted(track)])
        steps = 10 * np.array(sorted(track))
        assert min(np.abs(lefts - 100 - steps).max(), np.abs(lefts - 400 + steps).max()) < 20


@pytest.mark.parametrize("start", [6, 7])
def test_strides_give_the_frames_and_boxes_of_a_search_of_every_frame(start):
    script = [
        [(0 if i < start + 9 else 2, 3 * i)] + [(1, 400 - 2 * i)] * (start <= i < start + 14)
        for i in range(30)
    ]
    quick, thorough = (collect_trajectories(script, every_frame=every) for every in (False, True))
    assert [sorted(track) for track in quick] == [sorted(track) for track in thorough]
    assert len(quick) == 3
    for ours, theirs in zip(quick, thorough, strict=True):
        assert max(np.abs(np.subtract(ours[i].box, theirs[i].box)).max() for i in ours) <= 4


def test_a_still_scene_costs_few_runs_of_the_networks(monkeypatch):
    runs, run = [], litert.Network.run
    monkeypatch.setattr(litert.Network, "run", lambda *call: runs.append(call[0]) or run(*call))

    def count_runs(frames):
        runs.clear()
        assert [len(track) for track in collect_trajectories([[(0, 100)]] * frames)] == [frames]
        return [sum(run is network for run in runs) for network in NETWORKS]

    meshes, detections = np.subtract(count_runs(41), count_runs(1))
    assert (meshes, detections) == (40, 0)


def test_a_long_video_holds_no_more_frames_or_faces_than_a_short_one():
    def count_live_objects():
        return sum(type(thing) in (Picture, Face) for thing in gc.get_objects())

    frames = (Frame(DRAWINGS[i // 50 % 3], i / 25, 1 / 25) for i in range(600))
    counts = [
        count_live_objects() for sighting in track_faces(frames) if sighting.frame % 100 == 40
    ]
    assert len(counts) == 6 and max(counts) - counts[0] < 30


@pytest.mark.parametrize(
    ("intruder", "expected"),
    [
        ([], [[*range(7), *range(12, 20)]]),
        ([(1, 100)], [[*range(7)], [*range(7, 12)], [*range(12, 20)]]),
    ],
    ids=["nobody", "somebody else"],
)
def test_a_stride_does_not_claim_the_frames_of_a_brief_cut(intruder, expected):
    script = [[(0, 100)]] * 7 + [intruder] * 5 + [[(0, 100)]] * 8
    assert [sorted(frames) for frames in collect_trajectories(script, rate=60)] == expected


def test_a_stride_does_not_cross_a_pause_in_the_recording():
    times = [index / 25 + 20 * (index > 6) for index in range(14)]
    assert [len(track) for track in collect_trajectories([[(0, 100)]] * 14, times=times)] == [7, 7]
