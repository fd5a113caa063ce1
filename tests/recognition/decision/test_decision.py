"""The decision model, on generated vectors whose true log-likelihood ratios are known."""

from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from jaxpose.errors import DataError
from jaxpose.frontend.landmarks.quality import MEASURE_NAMES
from jaxpose.recognition import RecognizerConfig, Sample
from jaxpose.recognition.data.rows import FIRST_CONDITION, Observations, Rows
from jaxpose.recognition.decision.model import compute_threshold, pool_ratios
from jaxpose.recognition.decision.sampling import sample_by_rank
from jaxpose.recognition.streams.centroids import fit_centroids
from jaxpose.recognition.training.pipeline import train_matcher

DIMS, PERSON_COUNT = 64, 400
GOOD, POOR = 0.9, 4.0
MASK = 1.5 * np.random.default_rng(9).normal(size=DIMS)
STRANGERS = range(5000, 9000)


def make_faces(people, noise=GOOD, masked=False, seed=0):
    """One measure is the noise level. Only the vectors show a mask."""
    identities = np.stack([np.random.default_rng(100 + p).normal(size=DIMS) for p in people])
    count = len(identities)
    noise, masked = np.broadcast_to(noise, count), np.broadcast_to(masked, count)
    vectors = identities + noise[:, None] * np.random.default_rng(seed).normal(size=(count, DIMS))
    vectors += np.outer(masked, MASK)
    labels = np.arange(count), np.zeros(count, int), np.zeros(count, np.float32)
    rows = Rows(vectors[:, None].astype(np.float32), np.ones((count, 1), bool), *labels)
    faces = Observations.from_rows({"x": rows})
    faces.measures[:, MEASURE_NAMES.index("log_contrast")] = np.log(noise)
    return faces._replace(variants=np.where(masked, FIRST_CONDITION, 0))


@pytest.fixture(scope="module")
def matcher():
    stream = {"feature": "x", "backend": "cosine", "identity_factors": 0}
    config = RecognizerConfig(features={"x": {}}, streams={"s": stream})
    owners, random = np.repeat(np.arange(PERSON_COUNT), 6), np.random.default_rng(5)
    noise = np.exp(random.uniform(np.log(0.7), np.log(5), len(owners)))
    masked = (owners < PERSON_COUNT // 3) & (np.arange(len(owners)) % 6 > 3)
    samples = [Sample(Path(), f"{owner:03}") for owner in owners]
    return train_matcher(make_faces(owners, noise, masked), samples, config, seed=0)


def embed_faces(matcher, *arguments, **options):
    return matcher.ensemble.embed(make_faces(*arguments, **options))


def enroll_people(matcher, size, **options):
    return matcher.build_gallery(
        embed_faces(matcher, range(1000, 1000 + size), **options), [*range(size)]
    )


def measure_named(matcher, gallery, people, rate=None, **options):
    ratios = matcher.compute_ratios(embed_faces(matcher, people, seed=1, **options), gallery)
    decider = matcher.make_decider(gallery.names, false_name_rate=rate)
    return decider.assign_names(ratios).any(1).mean()


@pytest.mark.parametrize("noise", [1.2, 2.0, 3.0])
def test_ratios_are_calibrated_at_each_quality(matcher, noise):
    gallery = enroll_people(matcher, 300, noise=noise)
    ratios = matcher.compute_ratios(embed_faces(matcher, range(1000, 1300), noise, seed=1), gallery)
    genuine, impostor = np.diagonal(ratios), ratios[~np.eye(300, dtype=bool)]
    # Impostors' cosines are N(0, 1 / DIMS), and genuine ones lie 1 / (1 + noise²) higher.
    separation = DIMS**0.5 / (1 + noise**2)
    ideal = np.logaddexp(0, -separation * (separation / 2 + norm.ppf(np.arange(1, 1000) / 1000)))
    cost = (np.logaddexp(0, -genuine).mean() + np.logaddexp(0, impostor).mean()) / 2
    assert cost == pytest.approx(ideal.mean(), abs=0.05)


@pytest.mark.parametrize(("size", "bound"), [(1, 0.01), (5, 0.01), (100, 0.02)])
def test_strangers_of_any_one_quality_keep_to_the_bound(matcher, size, bound):
    gallery = enroll_people(matcher, size, noise=0.7)
    error = (bound / len(STRANGERS)) ** 0.5
    for noise in (0.7, 1.5, POOR):
        assert measure_named(matcher, gallery, STRANGERS, noise=noise) <= bound + 3 * error
    assert measure_named(matcher, gallery, [1000] * 200, noise=0.7) > 0.8


def test_a_higher_rate_names_more_people_and_more_strangers(matcher):
    gallery = enroll_people(matcher, 20, noise=1.3)
    for people in (STRANGERS, [*range(1000, 1020)] * 20):
        named = [measure_named(matcher, gallery, people, r, noise=1.3) for r in (0.01, 0.1, 0.5)]
        assert named[0] < named[1] < named[2]


def test_a_shared_mask_is_not_taken_for_a_shared_identity(matcher):
    gallery = enroll_people(matcher, 5, masked=True)
    assert measure_named(matcher, gallery, STRANGERS, masked=True) <= 0.03
    ensemble, enrolled = matcher.ensemble, gallery.references.enrolled
    plain, masked = (
        ensemble.score(enrolled, ensemble.embed(make_faces(people, masked=mask)))
        for people, mask in (([1000] * 50, False), (STRANGERS, True))
    )
    assert masked.mean() > plain[:, 0].mean()


def test_a_poor_face_is_weak_evidence_either_way(matcher):
    gallery = enroll_people(matcher, 2)
    good, poor = (
        matcher.compute_ratios(embed_faces(matcher, [1000] * 200, noise, seed=1), gallery).mean(0)
        for noise in (GOOD, POOR)
    )
    assert good[0] > 2 * poor[0] > 0 > 2 * poor[1] > good[1]


def test_a_poor_extra_photo_never_lowers_a_score(matcher):
    probes, scores = embed_faces(matcher, [1000] * 100, seed=1), []
    for noise in ([GOOD], [GOOD, POOR], [GOOD, 1.0], [GOOD, 1.0, POOR, 5.0]):
        gallery = matcher.build_gallery(
            embed_faces(matcher, [1000] * len(noise), noise), [0] * len(noise)
        )
        scores.append(matcher.compute_ratios(probes, gallery)[:, 0])
    assert (scores[1] >= scores[0] - 1e-4).all() and (scores[3] >= scores[2] - 1e-4).all()
    assert scores[2].mean() > scores[0].mean() + 0.5


def test_a_score_does_not_depend_on_who_else_is_enrolled(matcher):
    probes = embed_faces(matcher, [1001, 7], seed=1)
    four, five = (matcher.compute_ratios(probes, enroll_people(matcher, size)) for size in (4, 5))
    np.testing.assert_allclose(four, five[:, :4], atol=1e-4)
    before, after = (matcher.make_decider(["name"] * size).threshold for size in (4, 5))
    assert 0 < after - before < 0.3


def test_pooling_matches_its_definition_in_numpy_and_jax(matcher):
    model = replace(matcher.decision, set_gains=np.float32([0.5, 0]))
    ratios, weights = np.array([3.0, 9, -4, 8]), np.array([4.0, 3, 2, 1])
    sharpness, candidates = np.exp(model.log_sharpness.item()), []
    for size in range(1, 5):
        shares = weights[:size] / weights[:size].sum()
        soft_maximum = logsumexp(sharpness * ratios[:size], b=shares) / sharpness
        candidates.append(soft_maximum * (1 + 0.5 * (1 - shares @ shares)))
    for each in (model, jax.device_put(model)):
        np.testing.assert_allclose(
            pool_ratios(each, ratios, weights, "photos"), max(candidates), 1e-5
        )


def test_thresholds_follow_training_and_extrapolate_beyond_it(matcher):
    knots = {"log_rates": np.log([1e-4, 1e-2]), "thresholds": np.array([10.0, 6])}
    model = replace(matcher.decision, **knots)
    thresholds = [compute_threshold(model, rate) for rate in (1e-2, 1e-3, 1e-4 / np.e)]
    assert thresholds == pytest.approx([6, 8, 11]) and model.min_supported_rate == pytest.approx(
        1e-4
    )
    # The weakest calibrated evidence, N(−m, 2m), passes the least threshold at most that often.
    min_count, means = (
        compute_threshold(replace(model, thresholds=np.zeros(2)), 0.01),
        np.arange(1, 99),
    )
    assert norm.sf(min_count, -means / 10, (means / 5) ** 0.5).max() == pytest.approx(
        0.01, rel=0.01
    )


def test_two_equally_likely_names_give_none_and_a_bad_rate_is_rejected(matcher):
    decider = matcher.make_decider(["a", "b"])
    assert [decider(np.array([20.0, rival])).identity for rival in (10, 20)] == ["a", None]
    with pytest.raises(DataError, match="false name rate"):
        matcher.make_decider(["a"], false_name_rate=float("nan"))


def test_the_sample_keeps_the_hardest_trials_and_preserves_the_total_weight():
    scores = np.random.default_rng(0).normal(size=50_000)
    kept, weights = sample_by_rank(scores, np.zeros(50_000, bool), np.random.default_rng(1))
    assert len(kept) < 1000 and set(np.argsort(-scores)[:50]) < set(kept)
    assert weights[scores[kept] > 2].sum() == pytest.approx((scores > 2).sum(), rel=0.2)


def test_no_centroid_is_the_template_of_one_person():
    owners = np.r_[np.zeros(200, int), 1:80]
    directions = np.random.default_rng(0).normal(size=(len(owners), 8)).astype(np.float32)
    directions[owners == 0] = 50
    assert len(centroids := fit_centroids(directions, owners)) > 2 and centroids.max() < 40
