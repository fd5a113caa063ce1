import numpy as np
import pytest

from jaxpose.frontend.alignment.augmentation import augment_faces
from jaxpose.frontend.finding import find_subject
from jaxpose.frontend.media.picture import Picture
from jaxpose.frontend.synthetic import person


@pytest.fixture(scope="module")
def copies(recognizer):
    face, surface = find_subject(Picture(person(1).draw())), recognizer.aligner.shapes[0].reference

    def make_chips(changes, seed=0):
        altered = augment_faces([face] * 30, surface, changes, np.random.default_rng(seed))
        assert all(copy.mesh is face.mesh for copy in altered)
        return np.array([copy.chip for copy in altered], float)

    return face, make_chips


def test_copies_differ_from_each_other_and_repeat_with_the_seed(copies):
    face, chips = copies
    every = ["background", "light", "camera"]
    assert (chips([]) == face.chip).all()
    assert (chips(every) == chips(every)).all() and (chips(every) != chips(every, 1)).any()
    assert chips(["camera"]).std(0).mean() > 10


def test_background_replacement_preserves_the_face(copies):
    face, chips = copies
    change = np.abs(chips(["background"]) - face.chip).mean((0, 3))
    assert change[50:100, 50:94].max() == 0 and change[60:100, :4].mean() > 20


def test_the_lamp_is_mostly_overhead(copies):
    face, chips = copies
    gain = (chips(["light"]).sum(3) / (face.chip.sum(2) + 1)).mean(0)
    forehead, under_chin = (gain[tuple(face.chip_points[i, ::-1].astype(int))] for i in (151, 175))
    assert forehead > 1.2 * under_chin
