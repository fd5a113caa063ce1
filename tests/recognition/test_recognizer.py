from itertools import combinations

import cv2
import numpy as np
import pytest

from jaxpose.errors import DataError
from jaxpose.frontend.finding import find_subject
from jaxpose.frontend.media.photos import write_photo
from jaxpose.frontend.media.picture import Picture
from jaxpose.frontend.synthetic import person
from jaxpose.recognition import load_model


def make_face(seed, yaw=0):
    return find_subject(Picture(person(seed).draw(yaw)))


@pytest.mark.parametrize("yaw", [-70, -40, 0, 30, 60])
def test_the_best_candidate_is_right_at_any_yaw(recognizer, gallery, yaw):
    faces = recognizer.identify(np.hstack([person(seed).draw(yaw) for seed in (1, 2, 0)]), gallery)
    assert [face.candidates[0].identity for face in faces] == ["p1", "p2", "p0"]


def test_a_stranger_is_unknown_unless_the_set_is_closed(recognizer, gallery):
    photo = np.hstack([person(1).draw(8), person(7).draw(8)])
    assert [face.identity for face in recognizer.identify(photo, gallery)] == ["p1", None]
    _, forced = recognizer.identify(photo, gallery, closed_set=True)
    assert forced.identity == forced.candidates[0].identity
    assert sum(candidate.probability for candidate in forced.candidates) == pytest.approx(1)


def test_verification_is_symmetric_and_tells_people_apart(recognizer):
    assert recognizer.verify(make_face(1), make_face(1, 35)) == recognizer.verify(
        make_face(1, 35), make_face(1)
    )
    assert recognizer.verify(make_face(1), make_face(1, 10)).same
    assert not any(
        recognizer.verify(make_face(1, yaw), make_face(2, yaw)).same for yaw in (0, 40, 75)
    )


@pytest.mark.parametrize(
    "spoil",
    [
        lambda photo: cv2.GaussianBlur(photo, (0, 0), 6),
        lambda photo: cv2.resize(photo, (48, 48), interpolation=cv2.INTER_AREA),
        lambda photo: photo // 12,
    ],
    ids=["blurred", "tiny", "dark"],
)
def test_poor_faces_carry_little_weight_and_are_not_named(recognizer, spoil):
    faces = [find_subject(Picture(spoil(person(seed).draw()))) for seed in range(6)]
    assert max(poor.quality for poor in faces) < 0.7 < make_face(0).quality
    assert not any(recognizer.verify(*pair).same for pair in combinations(faces, 2))


def test_a_second_photo_in_another_pose_does_not_lower_the_score(recognizer, tmp_path):
    def compute_scores():
        gallery = recognizer.enroll(tmp_path)
        return recognizer.score([make_face(1, 8), make_face(1, -65)], gallery)[:, 0]

    write_photo(tmp_path / "p1/front.png", person(1).draw())
    before = compute_scores()
    write_photo(tmp_path / "p1/side.png", person(1).draw(70))
    after = compute_scores()
    assert (after >= before - 1e-3).all() and after[1] > before[1]


def test_a_poor_extra_photo_does_not_lower_the_score(recognizer, tmp_path):
    probes = [make_face(1, yaw) for yaw in (5, 35, 70)]
    write_photo(tmp_path / "p1/good.png", person(1).draw())
    before = recognizer.score(probes, recognizer.enroll(tmp_path))
    write_photo(tmp_path / "p1/blurred.png", cv2.GaussianBlur(person(1).draw(10), (0, 0), 6))
    write_photo(tmp_path / "p1/dark.png", person(1).draw(-10) // 12)
    gallery = recognizer.enroll(tmp_path)
    assert len(gallery.references.owners) == 3
    assert (recognizer.score(probes, gallery) >= before - 1e-3).all()


def test_a_grey_photo_scores_as_its_colour_original(recognizer, gallery):
    photo = person(1).draw(30)
    grey = cv2.cvtColor(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    first, second = (recognizer.identify(each, gallery)[0] for each in (photo, grey))
    assert first.identity == second.identity == "p1"
    assert second.candidates[0].score == pytest.approx(first.candidates[0].score, rel=0.15)


@pytest.mark.parametrize("pixels", [np.zeros((9, 9), np.uint8), np.zeros((9, 9, 3), np.uint16)])
def test_an_array_that_is_not_8_bit_rgb_is_rejected(recognizer, gallery, pixels):
    with pytest.raises(DataError, match="uint8 RGB"):
        recognizer.identify(pixels, gallery)


def test_scores_do_not_depend_on_the_batch_which_does_not_recompile(
    recognizer, gallery, compilations
):
    faces = [make_face(0), make_face(1, 40), make_face(2, -70)]
    alone = np.vstack([recognizer.score([one], gallery) for one in faces])
    recognizer.score(faces * 2, gallery)
    with compilations() as compiled:
        together = recognizer.score(faces * 20, gallery)
    np.testing.assert_allclose(together, np.tile(alone, (20, 1)), atol=1e-3)
    assert not compiled
    assert recognizer.score([], gallery).shape == (0, 3)


def test_a_name_goes_to_one_face_of_a_photo(recognizer, gallery):
    photo = np.hstack([person(0).draw(25), person(0).draw(), person(1).draw()])
    assert [face.identity for face in recognizer.identify(photo, gallery)] == [None, "p0", "p1"]
    closed = recognizer.identify(photo, gallery, closed_set=True)
    assert [face.identity for face in closed] == ["p0", "p0", "p1"]


@pytest.mark.parametrize("margin", [0, 100, 500])
def test_upside_down_faces_are_the_same_people(recognizer, gallery, margin):
    for seeds in ([0], [1], [2], [2, 1, 0]):
        photo = np.hstack([person(seed).draw() for seed in seeds])
        photo = np.pad(photo, [(margin, 0), (margin, 0), (0, 0)], "edge")[::-1, ::-1]
        names = [face.identity for face in recognizer.identify(photo, gallery)]
        assert names == [f"p{seed}" for seed in reversed(seeds)]


def test_a_profile_that_fills_the_photo_is_found(recognizer, gallery):
    photo = person(1).draw(80)
    left, top, width, height = recognizer.identify(photo, gallery)[0].box
    (face,) = recognizer.identify(photo[top : top + height, left : left + width], gallery)
    assert face.yaw > 45


def test_a_gallery_of_another_model_is_rejected(recognizer, gallery):
    assert load_model().identify(person(0).draw(), gallery)[0].identity == "p0"
    with pytest.raises(DataError, match="enrolled by another model"):
        load_model("lite").identify(person(0).draw(), gallery)
