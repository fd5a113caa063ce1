"""Checks for overlap between training and test data."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from jaxpose._io.files import hash_file
from jaxpose._io.names import fold_name
from jaxpose.errors import DataError
from jaxpose.evaluation.data.layouts import is_london
from jaxpose.recognition import Recognizer, Sample, load_model
from jaxpose.recognition.data.subjects import hash_name


def check_people_disjoint(
    training: Iterable[Sample], tests: Sequence[Sample], namesakes: bool
) -> None:
    if not namesakes:
        _check_names({hash_name(name) for name in {s.identity for s in training}}, tests)


def check_people_unseen(model: Recognizer, tests: Sequence[Sample], namesakes: bool) -> None:
    # Only the shipped models record no names. London is recognised by its file names.
    if not model.training_names and any(map(is_london, tests)):
        raise DataError("the shipped model was trained on London, so it cannot be tested on it")
    if not namesakes:
        _check_names(model.training_names, tests)


def check_cascade_unseen(tests: Iterable[Sample]) -> None:
    """The cascade was trained on London, whose photo hashes the shipped models record."""
    known = load_model("lite").training_digests
    for sample in tests:
        if sample.landmarks is None and (is_london(sample) or _try_hash_file(sample.path) in known):
            raise DataError(
                "the front end cascade was trained on London, so it cannot be tested on the "
                "shipped models' training photos; "
                "scripts/measure.py cascade trains it anew for each fold"
            )


def check_spellings(names: Iterable[str]) -> None:
    """Two spellings of one person would be tested as strangers to each other."""
    seen: dict[bytes, str] = {}
    for name in names:
        if (other := seen.setdefault(hash_name(fold_name(name)), name)) != name:
            raise DataError(
                f"{other!r} and {name!r} look like one person: spell them alike, "
                "or if they are two, set protocol.namesakes=true"
            )


def check_photos_disjoint(
    training: Collection[bytes | None], tests: Iterable[tuple[str, bytes | None]]
) -> None:
    """`tests` are each photo's name and digest."""
    for name, digest in tests:
        if digest and digest in training:
            raise DataError(f"{name} is tested, and is also in the training data")


def _try_hash_file(path: Path) -> bytes | None:
    """`None` for an unreadable file, which face detection reports later."""
    try:
        return hash_file(path)
    except OSError:
        return None


def _check_names(training: Collection[bytes], tests: Sequence[Sample]) -> None:
    names = {sample.identity for sample in tests}
    if both := sorted(name for name in names if hash_name(name) in training):
        more = f" and {len(both) - 1} more are" if both[1:] else " is"
        raise DataError(
            f"{both[0]!r}{more} in both the training and the test data; "
            "if those are different people of one name, set protocol.namesakes=true"
        )
