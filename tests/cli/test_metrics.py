import json
from pathlib import Path

import pytest

HEADER = "probe_template_id,probe_subject_id,bio_ref_template_id,bio_ref_subject_id,score"
ROWS = "a1,a,A,a,2.5\na1,a,B,b,1\nb1,b,A,a,0.5\nb1,b,B,b,0.5\nb2,b,A,a,nan\nb2,b,B,b,nan\n"


def run_metrics(run, *arguments):
    status, out, errors = run("metrics", *arguments, "--out", "out")
    assert (status, errors) == (0, []) and "EER %" in out
    return json.loads(Path("out/results.json").read_text())


def test_a_file_reads_alike_from_bob_and_from_a_spreadsheet(run):
    Path("bob.csv").write_text(f"{HEADER}\n{ROWS}")
    sheet = f"\ufeffScores\n\n{HEADER.upper()}\n{ROWS}".replace(",", ";").replace(".", ",")
    Path("sheet.csv").write_text(sheet, newline="\r\n")
    results = run_metrics(run, "bob.csv", "sheet.csv")
    bob, sheet = results["systems"].values()
    assert bob == sheet and bob["cmc"] == [1 / 3, 1]
    assert bob["metrics"]["all"]["failure_to_acquire"]["value"] == 1 / 3
    assert results["comparisons"][0]["metrics"]["all"]["eer"]["interval"] == [0, 0]


def test_a_development_file_sets_the_threshold_and_holds_other_people(run):
    Path("test.csv").write_text(f"{HEADER}\n{ROWS}")
    Path("dev.csv").write_text(f"{HEADER}\nc1,c,C,c,3\nc1,c,D,d,1")
    found = run_metrics(run, "test.csv", "--development", "dev.csv")["systems"]["test"]["metrics"]
    assert found["all"]["hter"]["value"] == pytest.approx(1 / 3)
    assert (
        "'a' is in the test data too"
        in run("metrics", "test.csv", "--development", "test.csv")[2][0]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2", "needs a header with the columns probe_template_id"),
        (HEADER, "holds no scores"),
        (f"{HEADER}\na1,a,A,a,high", "line 2: score 'high'"),
        (f"{HEADER}\na1,001,A,1,0", "no row has probe_subject_id and bio_ref_subject_id of one"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(run, text, cause):
    Path("s.csv").write_text(text)
    status, _, (error_line,) = run("metrics", "s.csv")
    assert status == 1 and cause in error_line


def test_one_name_in_two_splits_is_two_probes(run):
    rows = [
        f"{split},{probe}.jpg,{probe},{model},{model},{shift + (probe == model)}"
        for split, shift in ((1, 0), (2, 5))
        for probe in "ab"
        for model in "ab"
    ]
    header = "probe_template_id,probe_subject_id,bio_ref_template_id,bio_ref_subject_id,score"
    Path("s.csv").write_text("\n".join([f"probe_split,{header}", *rows]))
    assert run("metrics", "s.csv", "--out", "out")[0] == 0
    rate = json.loads(Path("out/results.json").read_text())["systems"]["s"]["metrics"]["all"]["eer"]
    assert (rate["splits"], rate["pooled"]) == ([0, 0], 0.5)
