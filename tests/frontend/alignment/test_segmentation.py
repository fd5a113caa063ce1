from dataclasses import replace

import cv2
import numpy as np

from jaxpose.frontend.alignment.aligner import WarpStyle
from jaxpose.frontend.alignment.segmentation import MID_GREY, segment_face
from jaxpose.frontend.finding import find_subject
from jaxpose.frontend.media.picture import Picture
from jaxpose.frontend.synthetic import person


def test_graph_cuts_remove_background_that_the_mesh_takes_for_face(recognizer):
    face = find_subject(Picture(person(2).draw(30)))
    outline = cv2.convexHull(face.chip_points.round().astype(np.int32))
    mesh = cv2.fillConvexPoly(np.zeros((144, 144), np.uint8), outline, 1)
    inner = cv2.erode(mesh, np.ones((5, 5))).astype(bool)
    green = np.array([20, 200, 20]) + np.random.default_rng(0).integers(-15, 15, (144, 144, 3))
    face = replace(face, chip=np.where(inner[..., None], face.chip, green).astype(np.uint8))
    kept = (segment_face(face) != MID_GREY).any(-1)
    assert kept[inner].mean() > 0.98 and kept[mesh.astype(bool) & ~inner].mean() < 0.1
    np.testing.assert_array_equal(segment_face(replace(face)), segment_face(face))
    images, masks = recognizer.aligner.warp_views(
        recognizer.aligner.make_views([face]), WarpStyle(segment=True)
    )
    assert masks.all() and images[0, 0, 0] == np.float32(MID_GREY / 255)
