import pytest

from jaxpose.frontend.media.encoding import write_video
from jaxpose.frontend.synthetic import person
from jaxpose.frontend.synthetic.scenes import Appearance, render_scene
from jaxpose.videos import TrackFile, recognize_video


@pytest.fixture(scope="session")
def party(tmp_path_factory):
    """Five seconds in which person 0 and stranger 4 each come twice, and person 1 once."""
    appearances = [(0, 0, 0, 1.5), (4, 1, 0, 1), (1, 1, 1.5, 3), (4, 0, 2.5, 4), (0, 1, 4, 5)]
    path = tmp_path_factory.mktemp("party") / "party.mp4"
    write_video(
        path, render_scene([Appearance(person(s), *rest, 20) for s, *rest in appearances], rate=8)
    )
    return path


@pytest.fixture(scope="session")
def saved(recognizer, gallery, party):
    """Its tracks file. Copy it before any change."""
    path = party.with_suffix(".tracks")
    recognize_video(recognizer, party, gallery, tracks=TrackFile(path, create=True))
    return path
