import numpy as np
import pytest

from jaxpose.errors import ConfigError
from jaxpose.recognition import load_config


def test_latent_fusion_is_the_papers_three_models():
    streams = load_config("latent-fusion").streams.values()
    assert [(s.tied, s.within_factors > 0) for s in streams] == [
        (False, True),
        (True, False),
        (True, True),
    ]


def test_gmm_synthesis_is_the_papers_system():
    config = load_config("gmm-synthesis")
    (feature,), (stream,) = config.features.values(), config.streams.values()
    vectors, mask = feature.extract(np.zeros((1, *feature.size)), np.ones((1, *feature.size), bool))
    assert (feature.warp, vectors.shape, mask.all()) == ("eyes", (1, 2585, 18), True)
    assert (stream.components, stream.method, stream.normalisation) == (32, "mls", "none")


def test_the_shipped_model_has_the_shipped_config(recognizer):
    assert recognizer.config == load_config("default")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("feature = 'x'\nridg = 1", r"c.toml: streams.s.ridg: unknown key; allowed: .*ridge"),
        ("feature = 'x'\n[fusion]\nrule = 1", r"fusion.rule: unknown key; allowed: frames"),
        ("feature = 'x'\nridge = -1", r"streams.s.ridge: .*greater than or equal to 0"),
        ("feature = 'y'", r"streams.s.feature must be one of: x"),
        ("feature = 'x'\nbackend = 'svm'", r"streams.s: backend must be one of: latent, cosine"),
        ("feature = 'x'\nbackend = 'gmm'\nridge = 1", r"streams.s.ridge: unknown .*components"),
        ("feature = 'x'\nbackend = 'gmm'\nclasses = 33", r"streams.s: classes .* 32 components"),
        ("feature = 'x'\nbackend = 'gmm'\nangles = [45]", r"streams.s: angles must include 0"),
        ("feature = 'd'\n[features.d]\nkind = 'dctmod2'", r'streams.s: .* needs backend = "gmm"'),
        ("feature = 'x'\n[features.d]\nkind = 'dctmod2'\noverlap = 8", r"features.d: overlap"),
        ("feature = 'x'\n[features.d]\nreference = 'shared'\nmirror = false", r"needs a mesh"),
        ("feature = 'x'\n[features.d]\nkind = 'ridges'\ncell = 30", r"fit in the grid of 3 × 1"),
        ("feature = 'x'\n[features.d]\nkind = 'embedding'\nnetwork = 'n.onnx'", r"no such network"),
        ("feature = ", r"c.toml: .*line 3"),
    ],
)
def test_a_fault_names_the_file_the_key_and_what_is_allowed(tmp_path, line, message):
    (tmp_path / "c.toml").write_text(f"[features.x]\n[streams.s]\n{line}\n")
    with pytest.raises(ConfigError, match=message):
        load_config(tmp_path / "c.toml")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ConfigError, match="deep, default, gmm-mesh, gmm-synthesis, latent-fusion"):
        load_config("latent")
