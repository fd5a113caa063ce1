import json

import cv2
import numpy as np
import pytest

from jaxpose.frontend.finding import YUNET, find_faces, find_subject
from jaxpose.frontend.media.picture import Picture
from jaxpose.frontend.synthetic import BACKDROP, paste_drawing, person

pytestmark = pytest.mark.usefixtures("yunet_file")


def test_each_face_of_a_crowd_is_found_once():
    pixels = np.full((1080, 1920, 3), BACKDROP, np.uint8)
    positions = [(40 + 310 * (index % 6), 30 + 350 * (index // 6)) for index in range(18)]
    for index, position in enumerate(positions):
        paste_drawing(pixels, person(index).draw(8 * index - 70, 90 + 12 * index), *position)
    faces = find_faces(Picture(pixels), front_end=YUNET)
    cells = [tuple((face.window.centre - (40, 30)) // (310, 350)) for face in faces]
    assert sorted(cells) == [(x, y) for x in range(6) for y in range(3)]


@pytest.mark.parametrize("degrees", [0, 40, -80])
def test_a_tilted_face_that_fills_the_frame_is_found(degrees):
    turn = cv2.getRotationMatrix2D((160, 170), -degrees, 1.5)
    pixels = cv2.warpAffine(person(1).draw(), turn, (320, 320), borderMode=cv2.BORDER_REPLICATE)
    assert np.degrees(find_subject(Picture(pixels), YUNET).head.roll) == pytest.approx(
        degrees, abs=6
    )


def test_a_video_is_searched_with_it(run, clip, portraits):
    options = "--gallery", portraits, "--frontend", "yunet", "--json", "-"
    (result,) = json.loads(run("recognize", clip, *options)[1])["results"]
    assert [(t["identity"], t["start"]) for t in result["tracks"]] == [("p0", 0), (None, 0.75)]
