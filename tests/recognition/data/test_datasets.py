import pytest

from jaxpose.errors import DataError
from jaxpose.recognition import read_dataset


def list_labels(source):
    return [(s.path.name, s.identity, s.pose, s.yaw) for s in read_dataset(source)]


def test_a_directory_has_a_subdirectory_or_photo_per_person_and_other_files_are_ignored(tmp_path):
    names = [
        "Zoë/a.JPG",
        "Zoë/trip/b.heic",
        "민수 김.png",
        "Zoë/._a.JPG",
        ".cache/c.jpg",
        "Zoë/cv.pdf",
    ]
    for name in [*names, "Thumbs.db"]:
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).touch()
    assert [fact[:2] for fact in list_labels(tmp_path)] == [
        ("a.JPG", "Zoë"),
        ("b.heic", "Zoë"),
        ("민수 김.png", "민수 김"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "path,identity,pose,yaw\nx/a.jpg,001,,-22.5\nb.jpg,é,profile,\n",
        "\ufeffMy photos;;\r\n\r\nPath; Identity ;POSE;Yaw\r\n"
        "x\\a.jpg;001;;-22,5\r\n;;\r\nb.jpg;é;Profile\r\n",
        "yaw\tidentity\tpath\tpose\n-22.5\t001\tx/a.jpg\n\té\tb.jpg\tprofile",
    ],
)
def test_a_manifest_reads_alike_however_a_spreadsheet_saved_it(tmp_path, text):
    (tmp_path / "m.csv").write_bytes(text.encode())
    assert list_labels(tmp_path / "m.csv") == [("a.jpg", "001", 1, -22.5), ("b.jpg", "é", 2, None)]
    assert read_dataset(tmp_path / "m.csv")[0].path == tmp_path / "x" / "a.jpg"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"file,name\na,b", "columns path and identity"),
        (b"path,identity\na.jpg,", "line 2: the identity is empty"),
        (b"path,identity,yaw\na.jpg,b,left", "line 2: yaw 'left'"),
        (b"path,identity,pose\na.jpg,b,side", "pose 'side' is not one of"),
        (b"path,identity\na.jpg,Doe, Jane", "more cells than headings"),
        (b"path,identity\na.jpg,Zo\xeb", "not a UTF-8 CSV file"),
        (b"path,identity,landmarks\na.jpg,b,1 2 3", "line 2: landmarks must be .* got 3 numbers"),
        (b"path,identity,landmarks\na.jpg,b,1 2 3 x", "line 2: landmarks must be finite"),
        (b"path,identity,landmarks\na.jpg,b,a.npy", "line 2: a.npy: no such file"),
        (b"path,identity\n", "holds no photos"),
    ],
)
def test_a_bad_manifest_is_named_with_its_cause(tmp_path, content, cause):
    (tmp_path / "m.csv").write_bytes(content)
    with pytest.raises(DataError, match=cause):
        read_dataset(tmp_path / "m.csv")
