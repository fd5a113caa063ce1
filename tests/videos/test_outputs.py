"""What `recognize` writes, with its page in a real browser."""

import json
import os
import shutil
from pathlib import Path

import pytest

from jaxpose.frontend.media.photos import read_photo
from tests.cli.test_commands import read_csv

NAME = "=<img src=x onerror=alert(1)>O'Neil"


@pytest.fixture
def people(portraits, tmp_path):
    directory = shutil.copytree(portraits, tmp_path / "people")
    (directory / "p0").rename(directory / NAME)
    return directory


@pytest.fixture
def browser(tmp_path):
    driver, binary = shutil.which("chromedriver"), shutil.which("chromium")
    if not (driver and binary):
        pytest.skip("chromium and chromedriver are not on the PATH")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = binary
    flags = "headless disable-gpu disable-quic disable-background-networking no-first-run"
    for flag in flags.split() + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def test_a_directory_gives_an_answer_for_each_person_in_each_video(run, party, saved, people):
    Path("trip/day 2").mkdir(parents=True)
    shutil.copy(party, "trip/day 2/a.MP4")
    shutil.copy(saved, "t")
    for other in ("broken.mov", "._a.mp4", "notes.txt"):
        Path("trip", other).write_text("no video")
    outputs = "--json", "r.json", "--csv", "r.csv", "--tracks-csv", "t.csv", "--thumbnails", "best"
    status, out, (error_line,) = run(
        "recognize", "trip", "--gallery", people, "--tracks", "t", *outputs
    )
    assert status == 1 and "trip/broken.mov: not a video" in error_line
    assert "2 of 3 seen" in out and "Not seen: p2\n" in out and "0:00.0 to 0:01.5, 0:04.0 to" in out
    broken, good = json.loads(Path("r.json").read_text())["results"]
    assert (broken["people"], good["source"]) == ([], "trip/day 2/a.MP4")
    first, _, absent = good["people"]
    assert (first["identity"], first["seconds"], absent["seen"]) == (NAME, 2.5, False)
    assert read_photo(first["thumbnail"]).shape == (144, 144, 3) and absent["thumbnail"] is None
    assert [path.stat().st_mode & 0o777 for path in Path("best").iterdir()] == [0o600] * 2
    assert [(r["identity"], r["seen"], r["seconds"], r["last"]) for r in read_csv("r.csv")] == [
        ("", "", "", ""),
        (f"'{NAME}", "yes", "2.5", "5.0"),
        ("p1", "yes", "1.5", "3.0"),
        ("p2", "no", "0", ""),
    ]
    assert [row["group"] for row in read_csv("t.csv")] == ["1", "2", "3", "2", "1"]


def test_the_page_works_in_a_browser(run, saved, people, browser):
    shutil.copy(saved, "my tracks")
    assert run("recognize", "my tracks", "--gallery", people, "--report", "r.html")[::2] == (0, [])
    assert Path("r.html").stat().st_mode & 0o777 == 0o600
    browser.set_window_size(420, 2500)
    browser.get(Path("r.html").absolute().as_uri())

    def find_elements(selector):
        return browser.find_elements("css selector", selector)

    assert [row.text for row in find_elements("#overview tbody tr")] == [
        f"{NAME} 0:02.5",
        "p1 0:01.5",
        "p2 not seen",
    ]
    assert [image.get_property("naturalWidth") for image in find_elements("img")] == [144] * 7
    enrolled, *crops = find_elements(".person")[0].find_elements("tag name", "img")
    assert len(crops) == 2 and crops[0].rect["y"] == enrolled.rect["y"]
    assert crops[0].rect["x"] > enrolled.rect["x"]
    lane, bar = find_elements(".lane")[0].rect, find_elements(".lane a")[1]
    assert (bar.rect["x"] - lane["x"]) / lane["width"] == pytest.approx(4 / 5, abs=0.01)
    bar.click()
    assert [figure.text for figure in find_elements(":target")] == ["0:04.0\n1.0 s, #5"]
    find_elements(".lane .unknown")[0].click()
    assert find_elements(":target code")[0].text.startswith("jaxpose enroll 'my tracks' --group 2 ")
    width = "const page = document.documentElement; return page.scrollWidth - page.clientWidth"
    assert browser.execute_script(width) == 0
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []
