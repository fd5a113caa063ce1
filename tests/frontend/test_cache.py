import shutil

import numpy as np
import pytest

from jaxpose.frontend import cache as module
from jaxpose.frontend.media.photos import write_photo
from jaxpose.frontend.synthetic import person
from jaxpose.recognition import find_subjects


@pytest.fixture
def searches(monkeypatch):
    calls, search = [], module.find_subject
    monkeypatch.setattr(module, "find_subject", lambda *given: calls.append(0) or search(*given))
    return calls


def test_landmarks_follow_a_files_content(searches, tmp_path):
    photos, kept = tmp_path / "photos", tmp_path / "kept"
    write_photo(photos / "a.png", person(0).draw(20))
    write_photo(photos / "blank.png", np.zeros((64, 64, 3), np.uint8))
    first = find_subjects(photos, cache=kept)
    shutil.move(photos / "a.png", photos / "b.png")
    second = find_subjects(photos, cache=kept)
    assert len(searches) == 2 and second.rejected[0].cause == "no face found"
    for part in ("mesh", "chip"):
        np.testing.assert_array_equal(*(getattr(s.found[0].face, part) for s in (first, second)))
    assert not any(path.stat().st_mode & 0o077 for path in kept.rglob("*"))

    write_photo(photos / "b.png", person(1).draw(-20))
    assert find_subjects(photos, cache=kept).found[0].face.head.yaw < 0
    assert len(searches) == 3
    for entry in kept.glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-5])
    assert len(find_subjects(photos, cache=kept).found) == 1 and len(searches) == 5
