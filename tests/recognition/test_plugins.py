"""The mistakes of a feature or a back end from outside the package. Its guide tests the rest."""

import sys
from pathlib import Path

import pytest

from jaxpose.errors import JaxposeError
from jaxpose.recognition import find_subjects, load_config, save_model, train
from tests.test_docs import read_code_blocks

MODULE, CONFIG = (text for _, text in read_code_blocks("guides/extending.md")[:2])


@pytest.fixture(scope="module")
def subjects(training_directory):
    return find_subjects(training_directory).select_people({"p100", "p101", "p102", "p103"})


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("step: int = 2", "step = 2", "cannot import mine:Slopes: .*annotat"),
        ("class Nearest", "class Other", "cannot import mine:Nearest"),
        ("Slopes(Window)", "Slopes", "mine:Slopes is not a subclass of Feature"),
        ("def enroll", "def enrol", "must define enroll"),
        (", np.ones((len(vectors), 1), bool)", "", "mine:Slopes must return vectors of"),
        ("return vectors,", "return vectors * np.nan,", "mine:Slopes returned NaN"),
        (".mean(-1)", ".mean(-1).T", "mine:Nearest must score rows × people"),
        ("for i in np.unique(owners)", "for i in owners", "mine:Nearest must score rows × people"),
        ('return {"scale":', 'return {"more": (np.ones(1),), "scale":', "needs a load_model"),
    ],
)
def test_a_mistake_is_named(subjects, tmp_path, monkeypatch, right, wrong, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine.py").write_text(MODULE.replace(right, wrong), "utf-8")
    Path("mine.toml").write_text(CONFIG)
    assert right in MODULE
    sys.modules.pop("mine", None)
    with pytest.raises(JaxposeError, match=cause):
        save_model(train(subjects, load_config("mine.toml")), "model")
    sys.modules.pop("mine", None)
    assert not Path("model").exists()
