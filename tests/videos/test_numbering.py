import numpy as np
import pytest

from jaxpose._io.stored_faces import StoredFace
from jaxpose.errors import DataError, StorageError
from jaxpose.frontend.tracking.tracklets import Keyframe, Tracklet
from jaxpose.recognition.linking import LinkedTrack
from jaxpose.videos import Excerpt, TrackFile, track_file
from jaxpose.videos.records import Checkpoint, ExtractionOptions


@pytest.fixture
def file():
    with TrackFile() as file:
        yield file


def add_video(file, name):
    """Store a run of two tracklets, and return it with them."""
    options = ExtractionOptions(Excerpt(), "mediapipe", None, False)
    run, box = file.open_run(name, name.encode(), name, options), (0, 0, 9, 9)
    tracklets = [
        Tracklet(i, i, i, i + 1, np.array([(i, *box)]), {0: Keyframe(i, box, 9, 1)}) for i in (0, 1)
    ]
    file.append_segment(run, tracklets, {0: StoredFace("", b"")}, {}, Checkpoint())
    return run, file.read_tracklets(run)


def assign_numbers(file, run, tracklets, is_merged=False):
    tracks = [LinkedTrack(tracklets)] if is_merged else [LinkedTrack([t]) for t in tracklets]
    return list(file.assign_numbers(run, tracklets, tracks, [tracks]).values())


def test_the_number_of_a_merged_track_is_not_reused(file):
    first = add_video(file, "a")
    assert assign_numbers(file, *first) == [1, 2]
    assert assign_numbers(file, *first, is_merged=True) == [1]
    file._min_number = 1  # As in a new process.
    assert assign_numbers(file, *add_video(file, "b")) == [3, 4]
    with pytest.raises(DataError, match="no track or group 2"):
        file.find_run(2)


def test_a_stale_search_keeps_the_numbers_of_later_tracklets(file):
    run, tracklets = add_video(file, "a")
    assign_numbers(file, run, tracklets)
    assert assign_numbers(file, run, tracklets[:1]) == [1]
    assert file.find_run(2).source == "a"


def test_numbers_that_cannot_be_stored_differ_between_videos(file, monkeypatch):
    def reject_write(*_):
        raise StorageError("read-only")

    videos = [add_video(file, name) for name in "ab"]
    monkeypatch.setattr(track_file, "_insert_row", reject_write)
    assert [assign_numbers(file, *video) for video in videos] == [[1, 2], [3, 4]]
