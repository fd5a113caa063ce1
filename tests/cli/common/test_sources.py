"""Directories, manifests and names, as the commands read them."""

import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from jaxpose.frontend.media.encoding import write_video
from jaxpose.frontend.media.photos import write_photo
from jaxpose.frontend.media.video import Frame
from jaxpose.frontend.synthetic import person
from jaxpose.recognition import read_dataset


def list_names(out):
    return {
        result["source"]: [each["identity"] for each in result.get("faces", result.get("groups"))]
        for result in json.loads(out)["results"]
    }


def test_each_photo_of_a_directory_is_a_result_alone_or_among_videos(run, portraits, clip):
    write_photo("trip/10.jpg", person(0).draw())
    write_photo("trip/9.png", np.hstack([person(1).draw(), person(4).draw(80)]))
    expected = {"trip/9.png": ["p1", None], "trip/10.jpg": ["p0"]}
    for command in ("identify", "recognize"):
        status, out, _ = run(command, "trip", "--gallery", portraits, "--json", "-")
        assert (status, [*list_names(out).items()]) == (0, [*expected.items()])
    shutil.copy(clip, "trip/clip.mp4")
    out = run("recognize", "trip", "--gallery", portraits, "--start", 0.5, "--json", "-")[1]
    assert list_names(out) == expected | {"trip/clip.mp4": ["p0", None]}


def test_a_rerun_does_not_read_its_own_thumbnails(run, portraits):
    write_photo("trip/a.jpg", person(0).draw())
    for _ in range(2):
        out = run(
            "recognize", "trip", "--gallery", portraits, "--thumbnails", "trip/best", "--json", "-"
        )[1]
        assert list_names(out) == {"trip/a.jpg": ["p0"]} and any(Path("trip/best").iterdir())


def test_linked_directories_are_followed_without_loops(run, portraits, tmp_path):
    shutil.copytree(portraits / "p0", "people/Ada")
    write_photo("outside.png", person(3).draw())
    for link, target in [("Ada/more", portraits / "p1"), ("Ben", portraits / "p2")]:
        Path("people", link).symlink_to(target)
    for link, target in [("self", "."), ("Ada/up", ".."), ("Ada/top", tmp_path)]:
        Path("people", link).symlink_to(target)
    expected = ["people/Ada/front.jpg", "people/Ada/more/front.jpg", "people/Ben/front.jpg"]
    assert [str(sample.path) for sample in read_dataset("people")] == expected
    status, out, _ = run("recognize", "people", "--gallery", portraits, "--json", "-")
    assert (status, list(list_names(out))) == (0, expected)


@pytest.mark.parametrize(
    "command",
    ["identify people --gallery P", "recognize people --gallery P", "enroll people --gallery g.db"],
)
def test_what_cannot_be_read_in_a_directory_is_named(run, portraits, monkeypatch, command):
    shutil.copytree(portraits, "people")
    Path("people/unplugged").symlink_to("nowhere")
    for name in ("front.CR2", "alone.NEF"):
        Path("people/p0", name).write_text("raw")
    list_directory = Path.iterdir

    def deny_listing(path):  # The superuser ignores a directory's mode.
        if path == Path("people/p1"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return list_directory(path)

    monkeypatch.setattr(Path, "iterdir", deny_listing)
    status, out, errors = run(*(portraits if word == "P" else word for word in command.split()))
    failed = [error.split(": ")[1] for error in errors]
    assert (status, failed) == (1, ["people/p0/alone.NEF", "people/p1", "people/unplugged"])
    assert "people/p2/front.jpg" in out


def test_spellings_of_one_name_are_one_person_and_unread_columns_are_ignored(run, portraits):
    names, photo = ["Ben O'Neil", "ben\u00a0o’neil"], portraits / "p0/front.jpg"
    write_photo("turned.png", person(0).draw(20))
    rows = [f"{path},{name},n/a,?" for path, name in zip([photo, "turned.png"], names, strict=True)]
    Path("m.csv").write_text("\n".join(["path,identity,yaw,pose", *rows]), "utf-8")
    status, out, _ = run("identify", photo, "--gallery", "m.csv", "--json", "-")
    (face,) = json.loads(out)["results"][0]["faces"]
    assert (status, face["identity"], len(face["candidates"])) == (0, names[0], 1)
    run("enroll", photo, "--name", names[0], "--gallery", "g.db")
    status, out, _ = run("enroll", "turned.png", "--name", names[1], "--gallery", "g.db")
    assert status == 0 and f"enrolled as {names[0]}" in out
    assert "yaw 'n/a'" in run("train", "m.csv", "--out", "m")[2][0]


def test_a_person_with_only_a_video_in_a_directory_is_enrolled(run, portraits, clip):
    shutil.copytree(portraits / "p0", "people/Ada")
    shutil.copy(clip, "people/Ada")
    write_video("people/Ben/talk.mp4", [Frame(person(1).draw(), 0, 1)])
    status, out, _ = run("enroll", "people", "--gallery", "g.db")
    assert (status, out.count("enrolled as"), "talk.mp4: enrolled as Ben" in out) == (0, 2, True)


def test_the_tracks_file_reports_the_video_that_replaced_another(run, portraits, clip):
    def run_search(*sources):
        options = ("--tracks", "t") * (sources != ("t",))
        return list_results(
            run("recognize", *sources, *options, "--gallery", portraits, "--json", "-")[1]
        )

    def list_results(out):
        return [(r["source"], r["groups"][0]["identity"]) for r in json.loads(out)["results"]]

    shutil.copy(clip, "v.mp4")
    assert run_search("v.mp4") == [("v.mp4", "p0")]
    Path("v.mp4").rename("old.mp4")
    write_video("v.mp4", [Frame(person(1).draw(), 0, 1)])
    assert run_search("v.mp4") == run_search("t") == [("v.mp4", "p1")]
    run_search("old.mp4")
    assert run_search("t") == [("old.mp4", "p0"), ("v.mp4", "p1")]
