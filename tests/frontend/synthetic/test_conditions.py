from dataclasses import replace

import numpy as np
import pytest

from jaxpose.frontend.finding import DEFAULT_FRONT_END, find_subject
from jaxpose.frontend.landmarks.mesh import mirror_mesh
from jaxpose.frontend.landmarks.quality import MEASURE_NAMES, measure_face
from jaxpose.frontend.media.picture import Picture
from jaxpose.frontend.synthetic import person
from jaxpose.frontend.synthetic.conditions import simulate_condition


@pytest.fixture(scope="module")
def face():
    return find_subject(Picture(person(1).draw(25)))


@pytest.mark.parametrize(
    ("condition", "measure"),
    [
        ("mask", "mouth_texture"),
        ("sunglasses", "eye_brightness"),
        ("infrared", "log_saturation"),
        ("camera", "sharpness"),
    ],
)
def test_each_condition_lowers_its_measure(face, condition, measure):
    copies = [
        simulate_condition(face, condition, seed, DEFAULT_FRONT_END) for seed in (0, 0, 1, 2, 3, 4)
    ]
    change = np.mean([measure_face(copy) for copy in copies], 0) - measure_face(face)
    assert change[MEASURE_NAMES.index(measure)] < (-0.05 if condition == "camera" else -0.3)
    assert (copies[0].chip == copies[1].chip).all() and (copies[0].chip != copies[2].chip).any()


def test_a_mirror_image_has_the_same_measures(face):
    window = face.window._replace(centre=face.window.centre * (-1, 1), roll=-face.window.roll)
    flipped = replace(
        face, mesh=mirror_mesh(face.mesh), chip=face.chip[:, ::-1].copy(), window=window
    )
    np.testing.assert_allclose(measure_face(flipped), measure_face(face), atol=0.01)
