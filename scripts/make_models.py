"""Train the parameters that jaxpose ships: `make models`."""

from itertools import chain, groupby
from pathlib import Path
from typing import Annotated, Literal

import typer
from measurements.everyday.data import is_central, read_part
from measurements.front_end import list_labelled_faces

from jaxpose.cli.output.terminal import show_progress
from jaxpose.data import CASCADE, SHIPPED_MODELS, SYNTHETIC_FACES
from jaxpose.evaluation.data.layouts import read_photos
from jaxpose.frontend.cascade.examples import make_examples
from jaxpose.frontend.cascade.storage import save_regressor
from jaxpose.frontend.cascade.training import train_regressor
from jaxpose.frontend.synthetic.training import Portrait, train_face_model
from jaxpose.recognition import Recognizer, Subjects, find_subjects, load_config, save_model
from jaxpose.recognition.data.subjects import Subject
from jaxpose.recognition.features.observation import observe_subjects
from jaxpose.recognition.training.pipeline import fit_aligner, train_matcher

CREDIT = (
    "Trained on the Face Research Lab London Set, DeBruine and Jones 2017, "
    "doi:10.6084/m9.figshare.5047666.v5, CC BY 4.0."
)
RECOGNIZER_CREDIT = (
    f"{CREDIT} Also on parts of Labeled Faces in the Wild, Huang et al. 2007, "
    "and of Celebrities in Frontal-Profile, Sengupta et al. 2016."
)
_CFP_PHOTOS_PER_POSE = 4


def find_everyday_subjects(data: Path) -> list[Subject]:
    """Of the `fit` parts of LFW and CFP."""
    cfp = [s for s in read_part(data, "cfp", "fit") if int(s.path.stem) <= _CFP_PHOTOS_PER_POSE]
    with show_progress() as progress:
        subjects = find_subjects(read_part(data, "lfw", "fit") + cfp, progress)
    return [subject for subject in subjects.found if is_central(subject.face)]


def make_recognizers(london: Subjects, data: Path) -> list[Path]:
    """`default` and `lite`, from one pass over the faces. London alone has labelled yaws."""
    subjects, config = [*london.found, *find_everyday_subjects(data)], load_config("default")
    aligner = fit_aligner(london.found, config.frontend)
    faces = observe_subjects(
        aligner, config.front_end, config.features, subjects, True, config.augmentation
    )
    samples, digests = [s.sample for s in subjects], frozenset(s.digest for s in subjects)
    for name, path in SHIPPED_MODELS.items():
        with show_progress() as progress:
            matcher = train_matcher(faces, samples, load_config(name), 0, progress)
        # No names are stored: London's people are called 001 and so on, as are many others.
        recognizer = Recognizer(
            **vars(matcher), aligner=aligner, training_digests=digests, training_names=frozenset()
        )
        save_model(recognizer, path, RECOGNIZER_CREDIT)
    return list(SHIPPED_MODELS.values())


def make_synthetic_faces(subjects: Subjects) -> Path:
    neutral = [
        subject for subject in subjects.found if subject.sample.columns["session"] == "neutral"
    ]
    neutral.sort(key=lambda subject: (subject.sample.identity, subject.sample.yaw))
    people = [
        [Portrait(subject.sample.path, subject.face.mesh) for subject in photos]
        for _, photos in groupby(neutral, lambda subject: subject.sample.identity)
    ]
    train_face_model([photos for photos in people if len(photos) == 5], SYNTHETIC_FACES, CREDIT)
    return SYNTHETIC_FACES


def make_cascade(subjects: Subjects) -> Path:
    with show_progress() as progress:
        examples = make_examples(list_labelled_faces(subjects), progress=progress)
        regressor = train_regressor([*chain.from_iterable(examples)], progress=progress)
    save_regressor(regressor, CASCADE, CREDIT)
    return CASCADE


def main(
    data: Annotated[Path, typer.Argument(envvar="JAXPOSE_DATA")],
    only: Literal["recognizers", "synthetic", "cascade"] | None = None,
) -> None:
    """DATA holds London, LFW and CFP."""
    with show_progress() as progress:
        subjects = find_subjects(read_photos(data, ["london"]), progress)
    paths = make_recognizers(subjects, data) if only in (None, "recognizers") else []
    paths += [make_synthetic_faces(subjects)] if only in (None, "synthetic") else []
    paths += [make_cascade(subjects)] if only in (None, "cascade") else []
    for path in paths:
        print(f"{path}: {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    typer.run(main)
