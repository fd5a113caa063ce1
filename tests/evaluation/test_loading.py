from importlib.resources import files

import pytest

from jaxpose.errors import ConfigError
from jaxpose.evaluation.loading import load_experiment, override_setting, parse_value, parse_values
from jaxpose.recognition import load_config

SHIPPED = [f.name[:-5] for f in files("jaxpose.configs.experiments").iterdir() if ".toml" in f.name]


@pytest.mark.parametrize("name", SHIPPED)
def test_every_point_of_a_shipped_experiment_is_valid(name):
    experiment = load_experiment(name)
    assert override_setting(experiment, "seed", 0) == experiment
    for sweep in experiment.sweeps.values():
        points = [
            override_setting(experiment, sweep.key, value).make_recognizer_config()
            for value in sweep.values
        ]
        assert len({repr(point) for point in points}) == len(sweep.values)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("feret-gmm", (90, 90, 20)),
        ("feret-latent", (219, 100, 0)),
        ("vidtimit-umist", ({"vidtimit": 24, "umist": 10}, {"vidtimit": 19, "umist": 8}, 0)),
    ],
)
def test_the_papers_split_sizes(name, sizes):
    protocol = load_experiment(name).protocol
    assert (protocol.training_people, protocol.test_people, protocol.impostor_people) == sizes


def test_a_recogniser_is_an_experiment_and_can_replace_anothers_systems():
    config = load_config("gmm-mesh")
    alone, swapped = (
        load_experiment("gmm-mesh"),
        load_experiment("london-latent", recognizer=("x", config)),
    )
    assert alone.make_recognizer_config() == swapped.make_recognizer_config() == config
    assert (alone.systems, swapped.systems) == ({"gmm-mesh": ("gmm",)}, {"x": ("gmm",)})
    assert swapped.data.sets == ("london",) and swapped.calibrate and not swapped.sweeps


def test_settings_reach_every_stream_that_matches():
    streams = load_experiment("latent-fusion", {"streams.*plda.ridge": 7}).streams.values()
    assert [stream.ridge for stream in streams] == [7, 10, 7]


def test_values_are_toml_or_bare_words():
    assert [parse_value(text) for text in ("2", "mls", "[1, 2]", "true")] == [
        2,
        "mls",
        [1, 2],
        True,
    ]
    assert [parse_values(text) for text in ("1,2.5", "z, t", "[1,2],[3,4]")] == [
        [1, 2.5],
        ["z", "t"],
        [[1, 2], [3, 4]],
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features.pixles.size": [20, 20]}, "'pixles' is not one of: pixels"),
        ({"streams.plda.ridg": 1}, "streams.plda.ridg: unknown key"),
        ({"protocol.split": "draws"}, "needs training_people and test_people"),
        ({"systems.x": ["svm"]}, "systems.x: 'svm' is not one of: plda"),
        ({"title.x": 1}, "title is not a table"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ConfigError, match=message):
        load_experiment("latent-fusion", settings)


def test_files_extend_their_neighbours_but_not_in_a_cycle(tmp_path):
    (tmp_path / "a.toml").write_text('extends = "default"\nseed = 3')
    (tmp_path / "b.toml").write_text('extends = "a.toml"\nstreams.fine.ridge = 2')
    experiment = load_experiment(tmp_path / "b.toml")
    assert (experiment.seed, experiment.streams["fine"].identity_factors) == (3, 48)
    (tmp_path / "a.toml").write_text('extends = "b.toml"')
    with pytest.raises(ConfigError, match="cycle"):
        load_experiment(tmp_path / "b.toml")
