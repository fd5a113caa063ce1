import cv2
import numpy as np
import pytest

from jaxpose.frontend.media.encoding import write_video
from jaxpose.frontend.media.video import Frame
from jaxpose.frontend.synthetic import person
from jaxpose.videos import extraction, recognize_video

START, END, DURATION = 1, 5, 6


@pytest.mark.parametrize("segment_seconds", [20, 3], ids=["one segment", "across segments"])
@pytest.mark.parametrize(("seed", "identity"), [(1, "p1"), (4, None)], ids=["enrolled", "stranger"])
def test_a_name_ends_with_a_dissolve(
    recognizer, gallery, tmp_path, monkeypatch, seed, identity, segment_seconds
):
    monkeypatch.setattr(extraction, "SEGMENT_SECONDS", segment_seconds)
    first, second, times = person(0).draw(), person(seed).draw(), np.arange(12 * DURATION) / 12
    shares = np.interp(times, (START, END), (0, 1))
    blends = (cv2.addWeighted(first, 1 - share, second, share, 0) for share in shares)
    write_video(tmp_path / "a.mp4", map(Frame, blends, times, [1 / 12] * len(times)))
    result = recognize_video(recognizer, tmp_path / "a.mp4", gallery)
    ((start, end),) = result.presence["p0"].intervals
    assert start == 0 and START < end < END
    assert (result.tracks[-1].identity, result.tracks[-1].end) == (
        identity,
        pytest.approx(DURATION),
    )
    assert sum(track.frames for track in result.tracks) == len(times)
