"""The floors on everyday photos and footage, and the figures that they are measured with."""

from pathlib import Path

import numpy as np
import pytest
from measurements.everyday import protocols
from measurements.everyday.metrics import Search, make_threshold_rule
from measurements.everyday.systems import Jaxpose

from jaxpose.recognition import load_model


def test_a_missed_face_is_an_error_and_a_wrong_name_is_not_named():
    scores = np.array([[5, 1], [4, 3], [-np.inf, -np.inf], [3.5, 0], [1, 0]])
    search = Search.from_names(scores, ["a", "b", "b", "x", "y"], ["a", "b"])
    assert search.rank_1 == 1 / 3 and search.measure_naming(make_threshold_rule(2)) == (1 / 3, 0.5)
    assert (search.find_threshold(0), search.find_threshold(0.5)) == (3.5, 1)


def test_cllr_is_minimal_for_true_ratios_and_its_minimum_ignores_scale():
    genuine = np.random.default_rng(0).random((200, 200)) < 0.3
    ratios = np.random.default_rng(1).normal(np.where(genuine, 2, -2), 2)
    true, minimum = Search(ratios, genuine).compute_cllr()
    assert 0 < true - minimum < 0.005
    overconfident, same_minimum = Search(3 * ratios, genuine).compute_cllr()
    assert overconfident > true + 0.1 and same_minimum == pytest.approx(minimum)


@pytest.mark.parametrize(("name", "floor"), [("default", 0.76), ("lite", 0.1)])
def test_lfw(real_data, name, floor):
    system = Jaxpose(load_model(name))
    search = protocols.search_lfw(system, real_data)
    named, strangers_named = search.measure_naming(system.make_rule())
    assert named >= floor and strangers_named <= 0.01
    assert np.subtract(*search.compute_cllr()) <= 0.05


def test_cfp_profiles(real_data, recognizer):
    searches = protocols.search_cfp(Jaxpose(recognizer), real_data)
    figures = [(s.rank_1, s.eer) for pose, s in searches if pose == "profile"]
    rank_1, equal_error_rate = np.mean(figures, 0)
    assert rank_1 >= 0.72 and equal_error_rate <= 0.08


@pytest.mark.parametrize("covering", protocols.COVERINGS)
def test_covered_strangers(real_data, recognizer, covering):
    system = Jaxpose(recognizer)
    searches = protocols.search_covered(system, real_data, covering)
    assert np.mean([search.measure_naming(system.make_rule())[1] for search in searches]) <= 0.03


def test_frontal_strangers_from_the_gallerys_camera(real_data, recognizer):
    counts = protocols.count_same_camera_names(Jaxpose(recognizer), real_data)
    assert max(named / tried for named, tried in counts.values()) <= 0.01


def test_television(real_data, recognizer):
    seen = [
        (Path(result.source).stem, person.identity)
        for result in protocols.search_television(recognizer, real_data)
        for person in result.people
        if person.seen
    ]
    assert len(seen) >= 3 and all(clip == name for clip, name in seen)
