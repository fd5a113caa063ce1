import numpy as np
import pytest

from jaxpose.errors import DataError
from jaxpose.frontend.synthetic import person
from jaxpose.recognition import RecognizerConfig, find_subjects, load_model, save_model, train
from jaxpose.recognition.features.observation import observe_faces

CONFIG = RecognizerConfig(
    features={
        "whole": {"size": (24, 24)},
        "blocks": {"kind": "dctmod2", "warp": "piecewise", "size": (32, 32), "overlap": 6},
        "halves": {"size": (24, 24), "warp": "similarity", "patches": (2, 1)},
        "ridges": {"kind": "ridges", "patches": (2, 1), "margin": 0.2},
    },
    augmentation={"copies": 1},
    streams={
        "tfa": {
            "feature": "whole",
            "identity_factors": 8,
            "within_factors": 0,
            "enrolment": "nearest",
            "normalisation": "t",
        },
        "plda": {"feature": "halves", "identity_factors": 8, "tied": False, "enrolment": "joint"},
        "fields": {"feature": "whole", "backend": "light-fields", "normalisation": "t"},
        "cosine": {"feature": "ridges", "backend": "cosine", "identity_factors": 8},
        "gmm": {"feature": "blocks", "backend": "gmm", "components": 8, "normalisation": "s"},
    },
)


@pytest.fixture(scope="module")
def subjects(training_directory):
    return find_subjects(training_directory)


@pytest.fixture(scope="module")
def trained(subjects):
    return train(subjects, CONFIG)


@pytest.mark.slow
def test_a_saved_model_recognises_new_people_as_the_trained_one_does(trained, portraits, tmp_path):
    save_model(trained, tmp_path / "model")
    probe = np.hstack([person(seed).draw(yaw) for seed, yaw in [(2, -12), (0, 35), (1, 10)]])
    before, after = (
        model.identify(probe, model.enroll(portraits), closed_set=True)
        for model in (trained, load_model(tmp_path / "model"))
    )
    assert [face.identity for face in before] == ["p2", "p0", "p1"]
    assert after == before


@pytest.mark.slow
def test_a_gmm_stream_is_fused_with_latent_ones(trained, subjects):
    faces = [subject.face for subject in subjects.found]
    probes = observe_faces(trained.aligner, CONFIG.features, faces)
    gallery = trained.enroll(subjects.filter_samples(lambda sample: sample.path.stem == "0"))
    scores = trained.ensemble.score_channels(
        gallery.references.enrolled, trained.ensemble.embed(probes)
    )
    spreads, half_profile = scores[:, probes.poses == 1].std((1, 2)), 3
    slopes = np.exp(trained.decision.log_weights) / trained.decision.score_deviations
    influence = slopes[half_profile] * spreads
    assert spreads.min() < 0.1 * spreads.max() and influence[-1] > 0.1 * influence.max()


@pytest.mark.parametrize(
    ("keep", "cause"),
    [
        (lambda sample: sample.identity < "p103", "at least 4 people; found 3"),
        (lambda sample: sample.path.stem == "0", "several photos of a person"),
        (lambda sample: sample.path.stem in ("0", "-35"), "2 profile faces"),
    ],
)
def test_too_little_data_is_named(subjects, keep, cause):
    with pytest.raises(DataError, match=cause):
        train(subjects.filter_samples(keep), CONFIG)
