import numpy as np
import pytest

from jaxpose.frontend.finding import find_subject
from jaxpose.frontend.media.picture import Picture
from jaxpose.frontend.synthetic import person
from jaxpose.recognition.features import PixelFeature
from jaxpose.recognition.features.observation import observe_faces


def test_each_feature_has_its_own_mirroring_and_signed_yaws(recognizer):
    faces = [find_subject(Picture(person(0).draw(yaw))) for yaw in (-40, 10, 40)]
    features = {"both": PixelFeature(warp="eyes"), "as is": PixelFeature(warp="eyes", mirror=False)}
    observed = observe_faces(recognizer.aligner, features, faces, yaws=[-40, 10, None])
    both, plain = observed.features.values()
    assert observed.poses.tolist() == [1, 0, 1]
    assert (both.face.tolist(), plain.face.tolist()) == ([0, 1, 1, 2], [0, 1, 2])
    estimate = recognizer.aligner.estimate_yaw(faces[2])
    assert both.yaw == pytest.approx([40, 10, -10, estimate])
    assert plain.yaw == pytest.approx([-40, 10, estimate])
    mirrored, unmirrored = (rows.vectors.reshape(-1, 51, 51) for rows in (both, plain))
    np.testing.assert_array_equal(unmirrored, [mirrored[0, :, ::-1], mirrored[1], mirrored[3]])
