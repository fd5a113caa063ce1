import numpy as np
import pytest

from jaxpose.errors import FaceError
from jaxpose.frontend.alignment.aligner import WarpStyle
from jaxpose.frontend.finding import find_subject
from jaxpose.frontend.landmarks.given import SCHEMES, make_given_face
from jaxpose.frontend.media.picture import Picture
from jaxpose.frontend.synthetic import person


@pytest.mark.parametrize("yaw", [0, -40])
@pytest.mark.parametrize(("count", "error"), [(2, 0.08), (5, 0.06), (68, 0.02), (468, 1e-6)])
def test_a_few_points_give_the_whole_mesh_and_are_preserved(recognizer, yaw, count, error):
    picture = Picture(person(1).draw(yaw))
    found = find_subject(picture)
    points = found.mesh[SCHEMES[count]].mean(1)[:, :2]
    face = make_given_face(picture, points, yaw if count == 2 else None)
    distances = np.linalg.norm((face.mesh - found.mesh)[:, :2], axis=1)
    assert distances.mean() < error * found.head.height
    assert abs(face.head.yaw - found.head.yaw) < 10
    np.testing.assert_allclose(face.mesh[SCHEMES[count]].mean(1)[:, :2], points, atol=1e-6)
    views = recognizer.aligner.make_views([face])
    assert np.ptp(views.mesh[0], axis=0) == pytest.approx(np.ptp(face.chip_points, axis=0))


def test_a_whole_mesh_gives_the_same_warp_as_finding_it(recognizer):
    picture, aligner = Picture(person(1).draw(30)), recognizer.aligner
    found = find_subject(picture)
    first, second = aligner.warp_views(
        aligner.make_views([found, make_given_face(picture, found.mesh)]), WarpStyle()
    )[0]
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ([[0.4, 0.4], [0.6, 0.4]], "in pixels"),
        ([[190, 140], [130, 140]], "image's left"),
        ([[900, 140], [960, 140]], "outside the photo"),
    ],
)
def test_points_that_cannot_be_right(points, cause):
    with pytest.raises(FaceError, match=cause):
        make_given_face(Picture(person(1).draw()), np.array(points, float))
