import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from jaxpose.errors import DataError, StorageError
from jaxpose.gallery.database import FORMAT, Entry, GalleryFile, StoredFace


def make_entry(name, number, size=3000):
    """Every part of it repeats a mark of its own."""
    mark = f"<{name}>"
    face = StoredFace(f"{mark}mesh" * 20, mark.encode() * (size // len(mark)))
    return Entry(name, f"{mark}{number}.jpg", f"{mark}{number}".encode().ljust(32), [face])


@pytest.fixture
def file(tmp_path):
    file = GalleryFile(tmp_path / "a b?#%" / "g.db", create=True)
    file.add([make_entry("O'Neil", 0), make_entry("Zoë", 1), make_entry("Zoë", 2)])
    return file


def summarise_gallery(file):
    return {person.name: len(person.faces) for person in file.people()}


@pytest.mark.parametrize("seed", range(3))
def test_removing_leaves_no_byte_of_the_person(tmp_path, seed):
    random, file = np.random.default_rng(seed), GalleryFile(tmp_path / "g", create=True)
    names = [f"person {number:04}" for number in range(400)]
    owners = enumerate(random.choice(names, 1200))
    file.add(
        [make_entry(str(name), number, random.choice([50, 900, 9000])) for number, name in owners]
    )
    file.save_templates("model", {p: f"<{p.name}>".encode() * 99 for p in file.people()})
    present = list(summarise_gallery(file))
    for doomed in np.array_split(random.permutation(present)[:300], 30):
        assert doomed[0].encode() in file.path.read_bytes()
        file.remove(doomed.tolist())
        content = file.path.read_bytes()
        assert [name for name in doomed if name.encode() in content] == []
    assert len(file.people()) == len(present) - 300 and list(tmp_path.iterdir()) == [file.path]


def test_the_file_is_its_owners_alone_even_if_it_was_there_empty(file, tmp_path):
    (tmp_path / "empty").touch(0o666)
    assert GalleryFile(tmp_path / "empty").people() == []
    for path in (file.path, GalleryFile(tmp_path / "empty", create=True).path):
        assert os.name != "posix" or path.stat().st_mode & 0o777 == 0o600


def test_a_source_is_added_once(file):
    assert file.add([make_entry("Zoë", 1)._replace(name="Ann"), *[make_entry("Bo", 3)] * 2]) == [
        "Zoë",
        [4],
        "Bo",
    ]


def test_renaming_merging_and_removing_one_source(file):
    with pytest.raises(DataError, match="has 'Zoë' already"):
        file.rename("O'Neil", "Zoë")
    file.rename("Zoe\u0308", "'; DROP TABLE faces; --")
    file.rename("O'Neil", "'; DROP TABLE faces; --", merge=True)
    ((name, faces),) = summarise_gallery(file).items()
    assert (faces, file.remove([name], "<Zoë>1.jpg"), summarise_gallery(file)) == (3, 1, {name: 2})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda file: file.remove(["Zoë", "Nobody"]), "nobody named 'Nobody'"),
        (lambda file: file.remove(["Zoë"], "other.jpg"), "none of their faces"),
        (lambda file: file.rename("Zoë", " "), "not a valid name"),
        (lambda file: file.add([make_entry("Ann", 5), make_entry("a\nb", 6)]), "not a valid name"),
    ],
)
def test_a_failed_change_is_rolled_back(file, change, cause):
    before = file.path.read_bytes()
    with pytest.raises(DataError, match=cause):
        change(file)
    assert file.path.read_bytes() == before


def test_a_template_is_kept_only_for_the_faces_that_it_was_made_of(file):
    stale = dict.fromkeys(file.people(), b"arrays")
    file.add([make_entry("Zoë", 3)])
    file.save_templates("model", stale)
    assert [arrays for _, arrays in file.read_templates("model")] == [b"arrays", None]
    for other in "abc":
        file.save_templates(other, stale)
    assert [file.read_templates(model)[0][1] for model in ("model", "a")] == [None, b"arrays"]
    file.add([make_entry("O'Neil", 4)])
    assert file.read_templates("a")[0][1] is None


def test_a_flipped_byte_is_caught(file):
    file.save_templates("model", dict.fromkeys(file.people(), b"template!"))
    spoiled = file.path.read_bytes().replace(b"template!", b"tempLate!").replace(b">mesh", b">mash")
    file.path.write_bytes(spoiled)
    assert [arrays for _, arrays in file.read_templates("model")] == [None, None]
    with pytest.raises(StorageError, match="damaged"):
        file.read_faces([1])


def modify_file(path, statement):
    with closing(sqlite3.connect(path)) as database:
        database.execute(statement)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: os.truncate(path, 9000), "damaged"),
        (lambda path: path.write_bytes(bytes(99) + path.read_bytes()[99:]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096), "damaged"),
        (lambda path: modify_file(path, "PRAGMA user_version = 3"), "format 3 is later"),
        (lambda path: modify_file(path, "PRAGMA application_id = 7"), "not a jaxpose gallery"),
    ],
)
def test_a_damaged_later_or_foreign_file_is_left_alone(file, spoil, cause):
    spoil(file.path)
    before = file.path.read_bytes()
    with pytest.raises(StorageError, match=cause):
        GalleryFile(file.path, create=True).add([make_entry("Ann", 5)])
    assert file.path.read_bytes() == before


def test_two_files_of_one_name_are_removed_one_at_a_time(file, run):
    file.add([make_entry("Ada", number)._replace(source="IMG_0001.jpg") for number in (7, 8)])
    gallery = "--gallery", file.path
    rows = [line.split() for line in run("gallery", "list", *gallery)[1].splitlines()]
    assert rows[2:4] == [["4", "Ada", "IMG_0001.jpg"], ["5", "Ada", "IMG_0001.jpg"]]
    for arguments, cause in [
        (["Ada", "--source", "IMG_0001.jpg"], "among the IDs 4, 5"),
        (["--face", 4, "--face", 9], "no face with ID 9"),
        (["Zoë", "--face", 4], "no face with ID 4 of Zoë"),
        ([], "give a NAME"),
    ]:
        status, _, (error,) = run("gallery", "remove", *arguments, *gallery)
        assert status and cause in error
    assert file.remove([]) == 0 and run("gallery", "remove", "--face", 5, *gallery)[0] == 0
    assert file.add([make_entry("Ada", 9)]) == [[6]]
    listed = json.loads(run("gallery", "list", *gallery, "--json", "-")[1])["people"]
    assert [person["face_ids"] for person in listed] == [[4, 6], [1], [2, 3]]


@pytest.mark.parametrize("spelling", ["o'neil", "O’NEIL", "O´Neil\u00a0", "O'Ne\u200bil"])
def test_another_spelling_of_a_name_is_the_same_person(file, spelling):
    file.add([make_entry("Ann", 7)._replace(name=spelling)])
    assert summarise_gallery(file) == {"O'Neil": 2, "Zoë": 2}


@pytest.mark.skipif(os.name != "posix", reason="POSIX locks")
def test_opening_a_gallery_again_keeps_a_writers_lock(file):
    program = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 0).execute('BEGIN IMMEDIATE')"
    with closing(sqlite3.connect(file.path, isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert GalleryFile(file.path).people() and FORMAT.matches_file(file.path)
        rival = subprocess.run([sys.executable, "-c", program, file.path], capture_output=True)
    assert b"database is locked" in rival.stderr


def test_a_file_of_one_byte_is_not_taken_for_an_empty_gallery(tmp_path):
    (tmp_path / "notes").write_text("x")
    with pytest.raises(StorageError, match="not a gallery file"):
        GalleryFile(tmp_path / "notes", create=True)
