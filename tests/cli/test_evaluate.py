import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from jaxpose.frontend.finding import find_subject
from jaxpose.frontend.media.photos import read_photo, write_photo
from jaxpose.frontend.media.picture import Picture
from jaxpose.recognition import find_subjects, read_dataset, save_model
from jaxpose.recognition.data.subjects import hash_name

CONFIG = """
calibrate = false
features.pixels.size = [24, 24]
streams.plda = { feature = "pixels", tied = false, identity_factors = 4, within_factors = 2 }
streams.fields = { feature = "pixels", backend = "light-fields", identity_factors = 4 }
systems = { "<b>PLDA & $co_" = ["plda"], "../fields" = ["fields"] }
"""
PLDA = "<b>PLDA & $co_"
NAMES = np.array(["=1+1", "<i>", "../x", "O'Neil", "민수", *(f"p{n}" for n in range(19))])


@pytest.fixture
def evaluate(run):
    Path("mine.toml").write_text(CONFIG)

    def run_command(*options, name="mine.toml", problem=None):
        status, _, errors = run("evaluate", name, "--out", "out", *options)
        if problem:
            assert status == 1 and problem in errors[-1] and not Path("out").exists()
            return None
        assert status == 0, errors
        return json.loads(Path("out/results.json").read_text())

    return run_command


def write_vectors(**changes):
    """24 people, twice in each pose."""
    random, (owners, poses, _) = np.random.default_rng(0), np.indices((24, 3, 2)).reshape(3, -1)
    rows = (random.normal(size=(24, 4)) @ random.normal(size=(4, 16)))[owners] + poses[:, None]
    arrays = {"vectors": rows + random.normal(size=rows.shape), "identities": NAMES[owners]}
    np.savez("v.npz", **arrays | {"poses": poses} | changes)
    return "--data", "v.npz"


def get_metric(results, metric, system=None):
    return results["systems"][system or next(iter(results["systems"]))]["metrics"]["all"][metric]


def read_contents(directory):
    return {str(f.relative_to(directory)): f.read_bytes() for f in Path(directory).rglob("*.*")}


def write_manifest(name, directory, people, keep=lambda yaw: True):
    photos = [s for s in read_dataset(directory) if int(s.identity[1:]) - 100 in people]
    rows = [f"{s.path},{s.identity}" for s in photos if keep(int(s.path.stem))]
    Path(name).write_text("\n".join(["path,identity", *rows]))
    return name


def test_a_report_on_vectors_keeps_names_as_text_and_repeats_exactly(evaluate, run):
    results = evaluate(*write_vectors())
    tested = [name for split in results["splits"] for name in split["enrolled"]]
    assert sorted(tested) == sorted(NAMES)
    assert not any(set(split["training"]) & set(split["enrolled"]) for split in results["splits"])
    low, high = get_metric(results, "rank_1")["interval"]
    assert 0.7 < low < get_metric(results, "rank_1")["value"] < high
    assert results["seed"] == 0 and results["versions"]["jax"] and results["config"]["streams"]

    first = read_contents("out")
    assert sorted(first) == sorted(["results.json", *results["files"]])
    assert first["plots/det.pdf"].startswith(b"%PDF") and "scores/fields.csv" in first
    page = first["report.html"].decode()
    assert "&lt;b&gt;PLDA" in page and "<b>" not in page and "http" not in page.replace("http-", "")
    assert rb"\textless{}b\textgreater{}PLDA \& \$co\_ &" in first["tables/eer.tex"]
    header, *rows = csv.reader(first["scores/fields.csv"].decode().splitlines())
    assert ",".join(header) == (
        "probe_template_id,probe_subject_id,bio_ref_template_id,bio_ref_subject_id,score"
    )
    assert len(rows) == 3 * 40 * 8 and {"'=1+1", "민수"} < {row[1] for row in rows}

    evaluate(*write_vectors())
    assert read_contents("out") == first
    assert run("metrics", "out/" + results["systems"][PLDA]["scores"], "--out", "again")[0] == 0
    again = json.loads(Path("again/results.json").read_text())
    assert get_metric(again, "eer")["value"] == get_metric(results, "eer")["pooled"]
    other = evaluate(*write_vectors(), "--seed", 1, "--set", 'systems={one=["plda"]}')
    assert other["splits"] != results["splits"]
    assert [file.name for file in Path("out/scores").iterdir()] == ["one.csv"]


def test_a_sweep_gives_what_separate_runs_give(evaluate):
    swept = evaluate(*write_vectors(), "--sweep", "streams.plda.ridge=1,30", "--sweep", "seed=0,5")
    for key, value in [("streams.plda.ridge", 30), ("seed", 5)]:
        first, second = (point["all"]["cllr"] for point in swept["sweeps"][key]["systems"][PLDA])
        alone = evaluate(*write_vectors(), "--set", f"{key}={value}")
        assert first["value"] == get_metric(swept, "cllr")["value"] != second["value"]
        assert second["value"] == get_metric(alone, "cllr")["value"]


def test_a_calibrated_recogniser_on_vectors_with_roles(evaluate):
    roles = np.where(np.arange(144) < 96, "train", np.tile(["enrol"] + ["probe"] * 5, 24))
    roles[-6] = "probe"
    results = evaluate(*write_vectors(role=roles), "--set", "calibrate=true")
    assert [list(map(len, split.values())) for split in results["splits"]] == [[16, 7, 1]]
    assert (
        get_metric(results, "cllr")["value"] < 0.8
        and get_metric(results, "strangers_named")["value"] < 0.1
    )


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"vectors": np.full((144, 3), np.nan)}, "NaN or infinity"),
        ({"identities": np.arange(5)}, "expected 144 identities"),
        ({"identities": np.array([None] * 144)}, ".astype(str)"),
        ({"identities": np.tile(["P0", "p0", "a", "b"], 36)}, "look like one person"),
        ({"poses": np.full(144, "left")}, "pose 'left' is not one of"),
        ({"fold": np.arange(144) % 2}, "in both the training and the test data"),
        ({"role": np.tile(["train", "enrol", "probe"], 48)}, "in both the training and the test"),
        ({"role": np.tile(["train", "test"], 72)}, "role 'test' is not one of"),
        (
            {"vectors": np.tile(np.random.default_rng(0).random((6, 9)), (24, 1))},
            "also in the train",
        ),
        ({"poses": np.r_[np.tile([0, 1], 71), 2, 2]}, "a profile probe has no score"),
    ],
)
def test_bad_vectors_are_named(evaluate, changes, problem):
    evaluate(*write_vectors(**changes), problem=problem)


def test_a_directory_with_other_files_is_left_alone(run):
    Path("out/scores").mkdir(parents=True)
    Path("out/scores/mine.csv").write_text("precious")
    status, _, (error_line,) = run("evaluate", "default", *write_vectors(), "--out", "out")
    assert status == 1 and "not from an earlier report" in error_line
    assert read_contents("out") == {"scores/mine.csv": b"precious"}


def test_a_directory_counts_a_missed_face_as_an_error_and_a_copy_not_at_all(
    evaluate, training_directory
):
    shutil.copytree(training_directory, "people")
    shutil.copy("people/p100/0.jpg", "people/p100/copy.jpg")
    write_photo("people/p101/blank.jpg", np.zeros((99, 99, 3), np.uint8))
    results = evaluate("--data", "people")
    assert results["failures"] == {"p101/blank.jpg": "no face found"}
    assert results["systems"][PLDA]["genuine_trials"] == 12 * 4 + 1
    assert get_metric(results, "failure_to_acquire")["pooled"] == 1 / 49
    assert 0.5 < get_metric(results, "rank_1")["pooled"] <= 48 / 49
    assert {"plots/bases-plda.pdf", "plots/error-by-yaw.pdf"} < set(results["files"])
    assert b"/0.jpg" in read_contents("out")["scores/fields.csv"].splitlines()[1].split(b",")[2]


def test_extract_writes_what_evaluate_and_a_manifest_read(evaluate, run, training_directory):
    shutil.copytree(training_directory, "people")
    write_photo("people/p101/blank.jpg", np.zeros((99, 99, 3), np.uint8))
    assert run("extract", "people", "--config", "latent-fusion", "--out", "f.npz")[0] == 0
    found = dict(np.load("f.npz"))
    shapes = [found[name].shape for name in ("vectors", "warps", "landmarks", "identities")]
    assert shapes == [(60, 2601), (60, 51, 51), (60, 468, 3), (60,)]
    assert found["poses"][found["paths"] == "p100/0.jpg"] == "frontal"
    assert get_metric(evaluate("--data", "f.npz"), "failure_to_acquire")["pooled"] == 1 / 49

    np.save("mesh.npy", found["landmarks"][0])
    rows = f"people/{found['paths'][0]},a,mesh.npy\npeople/p101/blank.jpg,b,30 40 60 40"
    Path("given.csv").write_text(f"path,identity,landmarks\n{rows}")
    assert run("extract", "given.csv", "--config", "latent-fusion", "--out", "g.npz")[0] == 0
    given = np.load("g.npz")["vectors"]
    assert len(given) == 2 and (given[0] == found["vectors"][0]).all()


def test_lists_and_pairs_give_the_same_scores(evaluate, training_directory):
    def read_scores():
        rows = csv.reader(Path("out/scores/fields.csv").read_text().splitlines()[1:])
        return {(probe, template): float(score) for probe, _, template, _, score in rows}

    training = "--data", write_manifest("train.csv", training_directory, range(8))
    enrolment = write_manifest("e.csv", training_directory, range(8, 12), lambda yaw: yaw == 0)
    probes = write_manifest("p.csv", training_directory, range(8, 12), lambda yaw: yaw != 0)
    assert (
        get_metric(evaluate(*training, "--enroll", enrolment, "--probe", probes), "rank_1")["value"]
        > 0.5
    )
    listed = read_scores()
    chosen = list(listed)[::3]
    rows = [
        f"{training_directory / template};{training_directory / probe}"
        for probe, template in chosen
    ]
    Path("pairs.csv").write_text("\n".join(["First;Second", *rows]))
    assert (
        "rank_1"
        not in evaluate(*training, "--pairs", "pairs.csv")["systems"][PLDA]["metrics"]["all"]
    )
    assert read_scores() == pytest.approx({pair: listed[pair] for pair in chosen}, rel=1e-4)


def test_a_trained_model_scores_as_it_identifies(evaluate, recognizer, training_directory):
    enrolment = write_manifest("e.csv", training_directory, range(3), lambda yaw: yaw == 0)
    probes = write_manifest("p.csv", training_directory, range(5), lambda yaw: yaw != 0)
    results = evaluate("--model", "shipped", "--enroll", enrolment, "--probe", probes)
    gallery, photos = recognizer.enroll(enrolment), find_subjects(probes).found
    ratios = recognizer.score([subject.face for subject in photos], gallery)
    written = np.loadtxt("out/scores/shipped.csv", delimiter=",", skiprows=1, usecols=4)
    np.testing.assert_allclose(written, ratios.ravel(), atol=1e-5)
    answers = [recognizer.identify(subject.sample.path, gallery)[0] for subject in photos]
    named = [a.identity == s.sample.identity for a, s in zip(answers, photos, strict=True)]
    assert get_metric(results, "named_rightly")["value"] == np.mean(named[:12]) > 0
    lists = "--enroll", enrolment, "--probe", probes
    strict = evaluate("--model", "shipped", *lists, "--set", "decision.false_name_rate=1e-12")
    assert get_metric(strict, "named_rightly")["value"] == 0


@pytest.mark.parametrize(
    "pairs",
    [
        [
            ("p100/0.jpg", "p100/40.jpg"),
            ("p101/0.jpg", "p102/40.jpg"),
            ("p102/0.jpg", "p102/70.jpg"),
        ],
        [(f"p10{a}/0.jpg", f"p10{b}/40.jpg") for a in (0, 1) for b in (0, 1)],
    ],
    ids=["some", "all against all"],
)
def test_a_pair_is_scored_as_verify_scores_it(evaluate, recognizer, training_directory, pairs):
    rows = [",".join(str(training_directory / photo) for photo in pair) for pair in pairs]
    Path("pairs.csv").write_text("\n".join(["first,second", *rows]))
    evaluate("--model", "shipped", "--pairs", "pairs.csv")
    written = np.loadtxt("out/scores/shipped.csv", delimiter=",", skiprows=1, usecols=4)
    faces = [[find_subject(Picture(read_photo(p))) for p in row.split(",")] for row in rows]
    expected = [recognizer.verify(*pair).score for pair in faces]
    np.testing.assert_allclose(sorted(written), sorted(expected), atol=1e-4)


def test_training_and_test_people_are_disjoint(evaluate, recognizer, training_directory):
    tests = write_manifest("t.csv", training_directory, range(7, 10), lambda yaw: yaw >= 0)
    training = write_manifest("train.csv", training_directory, range(8), lambda yaw: yaw < 0)
    lists = "--enroll", tests, "--probe", tests
    evaluate("--data", training, *lists, problem="'p107' is in both the training and the test data")
    save_model(replace(recognizer, training_names=frozenset([hash_name("P108")])), "m")
    evaluate("--model", "m", "--data", tests, problem="'p108' is in both")
    write_photo("set/neutral_front/001_03.jpg", np.zeros((9, 9, 3), np.uint8))
    evaluate(
        "--model", "shipped", "--data", "set", problem="the shipped model was trained on London"
    )
    evaluate("--frontend", "cascade", "--data", "set", problem="cascade was trained on London")
    evaluate(
        "--model", "shipped", *lists, "--set", "streams.*.ridge=2", problem="cannot be changed"
    )
    evaluate(
        "--model", "shipped", *lists, "--set", 'systems.x=["fine"]', problem="cannot be changed"
    )
    assert evaluate("--model", "m", "--data", tests, "--set", "protocol.namesakes=true")["splits"]
