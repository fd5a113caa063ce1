import numpy as np
import pytest

from jaxpose.frontend.drawing import NAMED, draw_box


def draw_label(label):
    pixels = np.zeros((200, 300, 3), np.uint8)
    draw_box(pixels, (50, 50, 100, 100), label, NAMED)
    return pixels


@pytest.mark.parametrize("names", [("李小龙", "王大明"), ("김민수", "박지성"), ("علي", "عمر")])
def test_names_in_other_scripts_have_their_own_glyphs(names):
    drawings = {draw_label(label).tobytes() for label in (*names, "???")}
    assert len(drawings) == 3


def test_a_script_that_no_font_has_is_transliterated():
    np.testing.assert_array_equal(draw_label("Zoë राम"), draw_label("Zoë ram"))
