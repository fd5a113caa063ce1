import pytest

from jaxpose.errors import DataError
from jaxpose.evaluation.data.layouts import read_photos
from jaxpose.evaluation.data.selection import select_samples, use_given_eyes
from jaxpose.evaluation.experiment import DataConfig


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("cd1/data/images/01013bb010_960521.tif.bz2", ("feret", "01013", 2, 60)),
        ("cd2/data/images/01013BG010_960521.TIF", ("feret", "01013", 1, -25)),
        ("data/images/00002fa001d_931230.tif", ("feret", "00002", 0, 0)),
        ("dvd1/data/images/00002/00002_940128_hl_a.ppm.bz2", ("feret", "00002", 1, -67.5)),
        ("dvd1/data/images/00002/00002_940128_qr.ppm.bz2", ("feret", "00002", 0, 22.5)),
        ("dvd1/data/images/00002/00002_940128_rd.ppm.bz2", ("feret", "00002", None, None)),
        ("fadg0/video/head2/001", ("vidtimit", "fadg0", None, None)),
        ("1t/1t052.pgm", ("umist", "1t", None, None)),
        ("1b/face/1b014.pgm", ("umist", "1b", None, None)),
        ("smiling_left_3quarter/013_07.jpg", ("london", "013", 1, -45)),
        ("Person03/person03214-30+75.jpg", ("pointing04", "Person03", 2, -75)),
        ("Personne03/personne03146+0+0.jpg", ("pointing04", "Person03", 0, 0)),
    ],
)
def test_each_set_is_known_by_its_names(tmp_path, name, facts):
    clutter = "fadg0/video/sa1/001", "1b/face/final1.pgm", "Front/personne03146+0+0.jpg", "read.me"
    (sample,) = read_photos(create_files(tmp_path, name, *clutter))
    assert (sample.columns["set"], sample.identity, sample.pose, sample.yaw) == facts


def test_colour_feret_is_read_once_at_its_largest_with_its_eyes(tmp_path):
    sizes = {"fa": ("images", "smaller", "thumbnails"), "fb": ("smaller", "thumbnails")}
    for view, directories in sizes.items():
        create_files(
            tmp_path, *(f"data/{size}/00007/00007_940128_{view}.ppm.bz2" for size in directories)
        )
        truth = f"data/ground_truths/name_value/00007/00007_940128_{view}.txt"
        text = "yaw=0\r\nleft_eye_coordinates=321 301\r\nright_eye_coordinates=201 305\r\n"
        (create_files(tmp_path, truth) / truth).write_text(text)
    large, small = map(use_given_eyes, read_photos(tmp_path))
    assert [sample.path.parts[-3] for sample in (large, small)] == ["images", "smaller"]
    assert large.landmarks.tolist() == [[201.5, 305.5], [321.5, 301.5]]
    assert (small.landmarks == large.landmarks / 2).all()


def test_one_photo_a_view_of_the_people_who_have_every_view(tmp_path):
    names = ["00001_930831_fa_a", "00001_940128_fa", "00001_940128_pl", "00001_940128_fb"]
    samples = read_photos(
        create_files(tmp_path, *(f"{n}.ppm" for n in [*names, "00002_940128_fa"]))
    )
    chosen = select_samples(samples, DataConfig(where={"view": ["fa", "pl"]}, one_each="view"))
    assert [samples[index].path.stem for index in chosen] == names[1:3]


def test_frames_are_stepped_and_other_photos_kept(tmp_path):
    create_files(
        tmp_path,
        *(f"a/video/head/{n:03}" for n in range(1, 8)),
        "1a/1a002.pgm",
        "1a/face/1a002.pgm",
    )
    samples = read_photos(tmp_path, ["vidtimit", "umist"])
    chosen = select_samples(samples, DataConfig(frame_step=3))
    assert [samples[index].path.name for index in chosen] == ["001", "004", "007", "1a002.pgm"]


def test_a_directory_of_people_and_a_manifest_in_it(tmp_path):
    create_files(tmp_path, *(f"ada/{n}.jpg" for n in range(9)), "ada/00002_940128_fa.jpg")
    assert {sample.identity for sample in read_photos(tmp_path)} == {"ada"}
    with pytest.raises(DataError, match="no photo named as in the london set"):
        read_photos(tmp_path, ["london"])
    (tmp_path / "manifest.csv").write_text("path,identity\nada/0.jpg,Lovelace\n")
    assert [sample.identity for sample in read_photos(tmp_path)] == ["Lovelace"]
