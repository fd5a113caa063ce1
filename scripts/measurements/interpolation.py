"""The accuracy of GMM transforms that are interpolated to an unseen angle, for docs/results.md."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import jax
import numpy as np
import typer
from jaxtyping import Bool, Float, Int

from jaxpose import gmm
from jaxpose._numerics.arrays import index_tree
from jaxpose._numerics.labels import encode_labels
from jaxpose.evaluation.data.layouts import is_level, read_photos
from jaxpose.evaluation.measures.metrics import compute_eer
from jaxpose.frontend.alignment.aligner import Aligner
from jaxpose.recognition import Subjects, find_subjects, load_model
from jaxpose.recognition.data.rows import Rows
from jaxpose.recognition.features import DctFeature
from jaxpose.recognition.features.observation import observe_faces


class TransformQuality(NamedTuple):
    """How well one choice of transform serves an angle."""

    gain: float
    """In log-likelihood a vector, over the frontal UBM, on people outside training."""
    equal_error_rate: float


def cross_validate_angles(
    subjects: Subjects, aligner: Aligner, feature: DctFeature, splits: int
) -> dict[float, dict[str, TransformQuality]]:
    """Each inner angle's fit, by the transform that stands in for its own.

    Random halves of the people take turns to train and to be tested, by MLS at their labelled
    angles. A client is enrolled from all their frontal faces. Trials are pooled over the splits.
    """
    faces, samples = [s.face for s in subjects.found], [s.sample for s in subjects.found]
    rows = observe_faces(aligner, {"": feature}, faces, yaws=[s.yaw for s in samples]).features[""]
    owners = encode_labels([sample.identity for sample in samples])[1][rows.face]
    pooled: dict[float, dict[str, list[_Trials]]] = defaultdict(lambda: defaultdict(list))
    for seed in range(splits):
        half = np.random.default_rng(seed // 2).permutation(owners.max() + 1)[seed % 2 :: 2]
        for angle, choice, trials in _score_transforms(rows, owners, np.isin(owners, half), seed):
            pooled[angle][choice].append(trials)
    return {
        angle: {name: _summarise_trials(t) for name, t in by.items()}
        for angle, by in pooled.items()
    }


class _Trials(NamedTuple):
    gains: Float[np.ndarray, " probes"]
    scores: Float[np.ndarray, " trials"]
    genuine: Bool[np.ndarray, " trials"]


def _score_transforms(
    rows: Rows, owners: Int[np.ndarray, " rows"], trains: Bool[np.ndarray, " rows"], seed: int
) -> Iterator[tuple[float, str, _Trials]]:
    angles = np.abs(rows.yaw)
    # A nearly frontal face has a second row, mirrored to look the other way.
    usable = rows.yaw >= 0
    frontal, prior = index_tree(rows, trains & (angles == 0)), index_tree(rows, trains & usable)
    ubm, _ = gmm.fit(jax.random.key(seed), frontal.vectors[frontal.mask])
    views = gmm.learn_views(ubm, prior.vectors, prior.yaw, prior.mask)
    enrols = ~trains & (angles == 0)
    clients = gmm.adapt(
        ubm, rows.vectors[enrols], owners[enrols], rows.mask[enrols], method=gmm.MLS()
    )
    known = np.asarray(views.angles).tolist()
    for below, angle, above in zip(known, known[1:], known[2:], strict=False):
        probes = ~trains & usable & (angles == angle)
        vectors, mask = rows.vectors[probes], rows.mask[probes]
        genuine = owners[probes, None] == np.unique(owners[enrols])
        others = index_tree(views, np.array(known) != angle)
        for name, transform in {
            "frontal": gmm.interpolate(others, 0),
            "angle below": gmm.interpolate(others, below),
            "angle above": gmm.interpolate(others, above),
            "interpolated": gmm.interpolate(others, angle),
            "learned": gmm.interpolate(views, angle),
        }.items():
            turned = gmm.synthesise(ubm, transform)
            gains = gmm.score(ubm, index_tree(turned, np.newaxis), vectors, mask)
            scores = gmm.score(turned, gmm.synthesise(clients, transform), vectors, mask)
            yield angle, name, _Trials(np.ravel(gains), np.ravel(scores), genuine.ravel())


def _summarise_trials(trials: Sequence[_Trials]) -> TransformQuality:
    gains, scores, genuine = map(np.concatenate, zip(*trials, strict=True))
    return TransformQuality(float(gains.mean()), compute_eer(scores, genuine))


WINDOWS = {
    "eyes, mirrored": DctFeature(),
    "near half of one mesh": DctFeature(warp="piecewise", reference="shared", size=(56, 32)),
}


def measure_interpolation(data: Annotated[Path, typer.Argument(envvar="JAXPOSE_DATA")]) -> None:
    """DATA holds Pointing'04."""
    pointing = find_subjects(filter(is_level, read_photos(data, ["pointing04"])))
    aligner = load_model().aligner
    for window, feature in WINDOWS.items():
        print(f"{window}: gain in log-likelihood, and equal error %")
        for angle, fits in cross_validate_angles(pointing, aligner, feature, 20).items():
            cells = (f"{name} {gain:.2f}, {100 * rate:.1f}" for name, (gain, rate) in fits.items())
            print(f"  {angle:.0f}° left out:", "; ".join(cells))
