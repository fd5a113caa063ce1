"""The code in the docs, run as it stands."""

import csv
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from jaxpose.evaluation.loading import load_experiment
from jaxpose.frontend.media.photos import read_photo, write_photo
from jaxpose.frontend.synthetic import person

ROOT = Path(__file__).parents[1]


def read_code_blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def follow(run, capfd, portraits, clip, monkeypatch):
    """Do what a page says, beside people, a photo and a video. Gives what each step printed."""
    shutil.copytree(portraits, "people")
    shutil.copy(portraits / "p2" / "front.jpg", "photo.jpg")
    shutil.copy(clip, "party.mp4")
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run_steps(page, languages=("python", "sh", "toml")):
        printed, names = [], {}
        for language, text in (block for block in read_code_blocks(page) if block[0] in languages):
            if file := re.match(r"# (\w+\.\w+)\n", text):
                Path(file[1]).write_text(text, "utf-8")
            elif language == "python":
                exec(text, names)
                printed.append(capfd.readouterr().out)
            for line in text.splitlines() if language == "sh" else ():
                status, out, errors = run(*shlex.split(line)[1:])
                assert (status, errors) == (0, [])
                printed.append(out)
        return printed, names

    return run_steps


def test_the_guide_to_videos(follow, clip):
    Image.open("photo.jpg").save("people/Ada.heic")
    shutil.rmtree("people/p2")
    Path("videos").mkdir()
    shutil.copy(clip, "videos/garden.mp4")
    (*_, lines), _ = follow("guides/videos.md")
    rows = csv.DictReader(Path("who.csv").read_text("utf-8-sig").splitlines())
    assert [row["identity"] for row in rows if row["seen"] == "yes"] == ["p0", "Cleo"]
    assert lines.splitlines()[:2] == ["p0 True [(0.0, 2.0)]", "Ada False []"]
    assert "Cleo as enrolled" in Path("who.html").read_text("utf-8")


def test_the_guide_to_embeddings(follow):
    (_, table, line, sweep), _ = follow("guides/embeddings.md")
    gain, low, high = map(float, line.removeprefix("Tied PLDA less Cosine").split())
    assert 0 < low < gain < high and "Tied PLDA against Cosine" in table and "shrinkage" in sweep


def test_the_guide_to_a_notebook(follow, training_directory):
    shutil.copytree(training_directory, "photos")
    _, names = follow("guides/notebook.md")
    assert (np.diff(names["trace"].objective) > -1e-2).all() and read_photo("tfa.png").std() > 10
    to_side, to_front = (np.abs(names["predicted"] - names[v]).mean() for v in ("side", "front"))
    assert to_side < to_front / 2


def test_the_guide_to_extending(follow, run):
    views = {"neutral_front": (3, 0), "neutral_left_3quarter": (2, -35), "smiling_front": (8, 6)}
    for seed in range(1, 10):
        for view, (number, yaw) in (views | {"neutral_right_profile": (5, 70)}).items():
            write_photo(
                f"london/{view}/{seed:03}_{number:02}.jpg", person(seed + 50).draw(yaw, 256)
            )
    (table, _, answer), _ = follow("guides/extending.md")
    assert float(re.search(r"Rank-1 % +([\d.]+)", table)[1]) > 60 and " p2 " in answer
    command = "enroll", "people", "--gallery", "g.db", "--model", "mine.safetensors"
    assert run(*command, "--config", "mine.toml")[0] == 0
    del sys.modules["mine"]
    assert "needs the code mine:Nearest" in run(*command)[2][0] and "mine" not in sys.modules


def test_the_example_on_mixtures(follow):
    (line,), _ = follow("gmm.md")
    frontal, synthesised, extended = map(float, line.split()[1::2])
    assert frontal < 0.7 and synthesised == 1 and extended >= 0.9


def test_the_example_on_vectors(follow):
    assert follow("latent.md")[0] == ["rank-1 1.0\n"]


def test_the_examples_of_the_api(follow):
    random, people = np.random.default_rng(0), np.repeat(np.arange(30), 4)
    vectors = 3 * random.normal(size=(30, 6))[people] + random.normal(size=(120, 6))
    np.savez("vectors.npz", vectors=vectors, identities=people)
    (face, renamed, tracks, rate), _ = follow("api.md")
    assert " p2 " in face and renamed == "Ada\n" and tracks.split()[2::3] == ["p0", "None"]
    assert float(rate.split()[0]) < 0.15 and Path("report/report.html").exists()


def test_the_example_of_an_experiment(tmp_path):
    ((_, text),) = read_code_blocks("configs.md")
    (tmp_path / "example.toml").write_text(text)
    assert list(load_experiment(tmp_path / "example.toml").systems) == ["Untied", "Tied"]


def test_every_link_leads_somewhere():
    def list_anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [
        ((page.parent / file).resolve() if file else page, anchor)
        for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))
        for file, anchor in re.findall(
            r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        )
    ]
    assert len(links) > 50
    assert [(f, a) for f, a in links if not f.exists() or (a and a not in list_anchors(f))] == []


def test_the_table_of_inputs_names_only_tests_that_exist():
    sources = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "tests/inputs.md").read_text("utf-8")))
    assert len(named) > 50 and named - set(re.findall(r"def (test_\w+)", sources)) == set()
