import numpy as np
import pytest

from jaxpose.frontend.finding import find_subject
from jaxpose.frontend.media.picture import Picture
from jaxpose.frontend.synthetic import person
from jaxpose.frontend.tracking.tracklets import Keyframe, Tracklet
from jaxpose.recognition.linking import link_tracklets


@pytest.fixture(scope="module")
def link(recognizer):
    """Link tracklets of (person, trajectory, start, left edge), each of which lasts one second."""
    faces = [find_subject(Picture(person(seed).draw())) for seed in (0, 1)]

    def link_rows(*rows, is_whole_track=False):
        tracklets = []
        for index, (_, trajectory, start, left) in enumerate(rows):
            box = left, 0, 100, 100
            boxes = np.array([(round(10 * start) + frame, *box) for frame in range(10)])
            keyframes = {index: Keyframe(start, box, 100, 1)}
            extent = start, start + 1, boxes
            tracklets.append(Tracklet(index, trajectory, *extent, keyframes, is_whole_track))
        return link_tracklets(
            recognizer,
            tracklets,
            lambda ids: recognizer.embed_faces([faces[rows[i][0]] for i in ids]),
        )

    return link_rows


@pytest.mark.parametrize(
    ("second", "track_count"),
    [
        pytest.param((0, 0, 1, 0), 1, id="same trajectory"),
        pytest.param((0, 1, 1.3, 50), 1, id="same person after an abrupt change"),
        pytest.param((1, 1, 1, 0), 2, id="cut to another person"),
        pytest.param((1, 0, 1, 0), 2, id="dissolve to another person"),
        pytest.param((0, 1, 2, 0), 2, id="after the timeout"),
        pytest.param((0, 1, 1, 400), 2, id="too far away"),
        pytest.param((0, 1, 0.5, 50), 2, id="simultaneous"),
    ],
)
def test_only_adjacent_tracklets_of_one_person_are_linked(link, second, track_count):
    assert len(link((0, 0, 0, 0), second)) == track_count


def test_the_tracks_of_an_earlier_format_are_not_merged(link):
    assert len(link((0, 0, 0, 0), (0, 1, 1.3, 50), is_whole_track=True)) == 2


def test_keyframes_just_after_a_dissolve_are_not_selected(link):
    first, second = link(*((int(start > 0), 0, start, 0) for start in range(5)))
    assert (list(first.keyframes), list(second.keyframes)) == ([0], [3, 4])


def test_a_track_continues_across_batches(link):
    (track,) = link(*((0, start // 16, start, 0) for start in range(35)))
    assert track.frame_count == 350 and len(track.keyframes) == 14
