"""Lists of pairs and score files, as the field distributes them."""

import json
from pathlib import Path

import pytest

from jaxpose.errors import DataError
from jaxpose.evaluation.data.lists import read_pairs
from jaxpose.evaluation.measures.score_files import read_scores


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, newline="\r\n")
    return path


def list_pairs(path, root):
    samples, pairs = read_pairs(path)
    return sorted(
        (
            samples[first].columns["fold"],
            *(samples[index].path.relative_to(root).as_posix() for index in (first, second)),
            samples[first].identity == samples[second].identity,
        )
        for first, second in pairs
    )


@pytest.mark.parametrize("images", ["", "lfw-deepfunneled/"])
def test_lfw_pairs_are_read_with_their_folds(tmp_path, images):
    (tmp_path / images / "Ann_Li").mkdir(parents=True)
    text = "2\t1\nAnn_Li\t1\t12\nAnn_Li\t1\tBo\t2\nCy\t1\t2\nCy\t1\tDi\t1\n"
    pairs = list_pairs(path := write_file(tmp_path / "pairs.txt", text), tmp_path / images)
    assert pairs[0] == ("1", "Ann_Li/Ann_Li_0001.jpg", "Ann_Li/Ann_Li_0012.jpg", True)
    assert pairs[3] == ("2", "Cy/Cy_0001.jpg", "Di/Di_0001.jpg", False)
    with pytest.raises(DataError, match="promises 4 pairs, not 5"):
        read_pairs(write_file(path, text + "Cy\t1\t3\n"))


def test_cfp_lists_are_read_with_their_people_and_folds(tmp_path):
    (images := tmp_path / "Data/Images").mkdir(parents=True)
    for letter, view in (("F", "frontal"), ("P", "profile")):
        lines = (f"{n} ../Data/Images/00{n}/{view}/01.jpg\n" for n in range(1, 5))
        write_file(tmp_path / f"Protocol/Pair_list_{letter}.txt", "".join(lines))
    for fold, number in (("01", 1), ("02", 3)):
        write_file(tmp_path / f"Protocol/Split/FP/{fold}/same.txt", f"{number},{number}\n")
        write_file(tmp_path / f"Protocol/Split/FP/{fold}/diff.txt", f"{number},{number + 1}\n")
    pairs = list_pairs(tmp_path / "Protocol/Split/FP", images)
    assert pairs[2:] == [
        ("2", "003/frontal/01.jpg", "003/profile/01.jpg", True),
        ("2", "003/frontal/01.jpg", "004/profile/01.jpg", False),
    ]
    assert list_pairs(tmp_path / "Protocol/Split/FP/01/same.txt", images) == pairs[:2]


def test_kaldi_trials_take_their_people_from_directories_or_utt2spk(tmp_path):
    path = write_file(tmp_path / "trials", "a/1.jpg a/2.jpg target\na/1.jpg b/1.jpg nontarget\n")
    assert [pair[-1] for pair in list_pairs(path, tmp_path)] == [True, False]
    write_file(path, "1.jpg 2.jpg target\n1.jpg 3.jpg nontarget\n")
    write_file(tmp_path / "utt2spk", "1.jpg a\n2.jpg a\n3.jpg b\n")
    assert [pair[-1] for pair in list_pairs(path, tmp_path)] == [True, False]


@pytest.mark.parametrize(
    "rows",
    [
        ["1/frontal/a.jpg,1/profile/a.jpg", "1/frontal/a.jpg,2/frontal/a.jpg"],
        ["1/day/a.jpg,1/night/a.jpg", "2/day/a.jpg,3/day/a.jpg"],
        ["photos/a.jpg,photos/b.jpg"],
        ["a.jpg,b.jpg"],
    ],
)
def test_pairs_whose_identities_are_ambiguous_are_rejected(tmp_path, rows):
    with pytest.raises(DataError, match="first_identity"):
        read_pairs(write_file(tmp_path / "pairs.csv", "\n".join(["first,second", *rows])))


def test_pairs_are_measured_by_fold_and_give_no_rank(run, training_directory):
    rows = [
        f"{training_directory}/p10{first}/0.jpg,"
        f"{training_directory}/p10{second}/40.jpg,{first // 2}"
        for first in range(4)
        for second in (first, first ^ 1)
    ]
    write_file(Path("pairs.csv"), "\n".join(["first,second,fold", *rows]))
    assert (
        run("evaluate", "lite", "--model", "lite", "--pairs", "pairs.csv", "--out", "out")[0] == 0
    )
    (system,) = json.loads(Path("out/results.json").read_text())["systems"].values()
    metrics = system["metrics"]["all"]
    assert len(metrics["eer"]["splits"]) == 2 and not {"rank_1", "open_set"} & set(metrics)


@pytest.mark.parametrize(
    "text",
    [
        "# claimed real probe score\na a a1 2.5\nb a a1 -1\na b b1 nan\nb b b1 1e-1\n",
        "a A a a1 2.5\nb B a a1 -1\n\na A b b1 nan\nb B b b1 1e-1\n",
    ],
    ids=["four", "five"],
)
def test_bobs_columns_are_read(tmp_path, text):
    trials = read_scores(write_file(tmp_path / "scores-dev", text))
    assert trials.scores.tolist() == [2.5, -1, float("-inf"), 0.1]
    assert trials.genuine.tolist() == [True, False, False, True]
    assert trials.probes.names.tolist() == ["a1", "b1"]


def test_kaldis_scores_are_read_with_their_trials(run):
    write_file(Path("trials"), "A u1 target\nB u1 nontarget\nA u2 nontarget\nB u2 target\n")
    write_file(Path("scores"), "B u2 0.5\nA u2 1\nB u1 -1\nA u1 2\n")
    assert "pass --trials" in run("metrics", "scores")[2][0]
    assert run("metrics", "scores", "--trials", "trials", "--out", "out")[0] == 0
    metrics = json.loads(Path("out/results.json").read_text())["systems"]["scores"]["metrics"][
        "all"
    ]
    assert metrics["eer"]["value"] == 0.5 and "rank_1" not in metrics
    write_file(Path("scores"), "A u1 2\n")
    assert "no score for the trial B u1" in run("metrics", "scores", "--trials", "trials")[2][0]
