"""The papers' own experiments, on a few synthetic people in their data sets' layouts."""

import json
from pathlib import Path

import pytest

from tests.evaluation import trees

pytestmark = pytest.mark.slow
ONE_SIZE = ["streams.*.identity_factors=6", "sweeps.factors.values=[6]"]


def run_evaluate(run, name, data, *settings):
    options = [part for setting in settings for part in ("--set", setting)]
    status, out, _ = run("evaluate", name, "--data", data, "--out", "out", *options)
    assert status == 0 and "Published, from other data" in out
    return json.loads(Path("out/results.json").read_text())


def get_sizes(results):
    return [[len(people) for people in split.values()] for split in results["splits"]]


def test_sanderson_and_bengio_on_grey_feret(run, tmp_path):
    people = (
        f"protocol.{role}_people={n}" for role, n in [("training", 5), ("test", 4), ("impostor", 2)]
    )
    small = "streams.*.components=8", "streams.mls.classes=8", "features.*.overlap=4"
    data = trees.write_grey_feret(tmp_path / "feret", 11)
    results = run_evaluate(run, "feret-gmm", data, *people, *small, "sweeps.classes.values=[1, 8]")
    mls, frontal = (results["systems"][name] for name in ("MLS", "Frontal MLS"))
    assert get_sizes(results) == [[5, 4, 2]]
    assert (mls["genuine_trials"], mls["impostor_trials"], mls["cmc"]) == (4 * 9, 4 * 2 * 9, None)
    assert list(map(float, mls["metrics"]["yaw"])) == sorted(trees.B_SERIES.values())
    assert "11 photos have given landmarks in place of the front end's." in results["notes"]
    assert mls["metrics"]["yaw"]["0"]["eer"]["value"] == 0
    assert mls["metrics"]["yaw"]["60"]["cllr"] != frontal["metrics"]["yaw"]["60"]["cllr"]
    at_eight = results["sweeps"]["classes"]["systems"]["MLS"][1]
    assert at_eight["all"]["cllr"]["value"] == mls["metrics"]["all"]["cllr"]["value"]
    assert all(Path(f"out/tables/table-{number}.tex").is_file() for number in (1, 2, 3))


def test_wibowo_on_colour_feret(run, tmp_path):
    data = trees.write_colour_feret(tmp_path / "feret", 12)
    people = "protocol.training_people=8", "protocol.test_people=4"
    results = run_evaluate(run, "feret-latent", data, *people, *ONE_SIZE)
    fused = results["systems"]["PLDA + TFA + TPLDA"]
    assert get_sizes(results) == [[8, 4, 0]] * 3 and len({str(s) for s in results["splits"]}) == 3
    assert (len(results["systems"]), fused["genuine_trials"]) == (8, 3 * 4 * 4)
    assert list(fused["metrics"]["yaw"]) == ["-90", "-67.5", "67.5", "90"]
    assert list(fused["frames"]) == ["product"]
    assert fused["frames"]["product"]["pose"]["half-profile"]["rank_1"]["value"] > 0.7


def test_wibowo_on_vidtimit_and_umist(run, tmp_path):
    data = trees.write_vidtimit_and_umist(tmp_path / "video", 8, 4, frames=7)
    people = [
        f"protocol.{role}_people={{vidtimit={n}, umist=2}}"
        for role, n in [("training", 5), ("test", 3)]
    ]
    settings = "data.frame_step=2", "protocol.splits=1"
    results = run_evaluate(run, "vidtimit-umist", data, *people, *settings, *ONE_SIZE)
    fused = results["systems"]["PLDA + TFA + TPLDA"]
    assert [name[0] for name in results["splits"][0]["enrolled"]] == list("11fff")
    assert list(fused["metrics"]["pose"]) == ["half-profile", "profile"]
    assert all(
        fused["frames"][rule]["all"]["rank_1"]["value"] > 0.5 for rule in ("voting", "product")
    )
