import numpy as np
import pytest
from scipy.stats import norm

from jaxpose.errors import DataError
from jaxpose.evaluation.measures.estimates import (
    ALL,
    Group,
    draw_people,
    estimate_metrics,
    subtract_estimates,
)
from jaxpose.evaluation.measures.frames import fuse_tracks
from jaxpose.evaluation.measures.metrics import Metrics, compute_eer
from jaxpose.evaluation.measures.trials import FAILED, Side, Trials
from jaxpose.evaluation.report.settings import ReportConfig


def make_trials(scores, owners, **labels):
    """Probes of those people against one template each of people 0, 1 and so on."""
    scores, owners = np.asarray(scores, float), np.asarray(owners)
    probes, clients = (np.arange(size) for size in scores.shape)
    people = np.arange(max(owners.max() + 1, len(clients))).astype(str)
    sides = Side(probes.astype(str), owners), Side(clients.astype(str), clients)
    labels = {name: np.array(column, str) for name, column in labels.items()}
    return Trials(people, *sides, *np.indices(scores.shape).reshape(2, -1), scores.ravel(), labels)


def simulate_trials(seed, people=30, each=4, gap=2.0):
    """Some people are harder than others, so that their probes are not independent."""
    random, owners = np.random.default_rng(seed), np.repeat(np.arange(people), each)
    ease = gap + random.normal(size=people)
    return random.normal(size=(len(owners), people)) + np.diag(ease)[owners], owners


@pytest.mark.parametrize(
    ("genuine", "impostor", "rate"),
    [
        ([2, 3], [0, 1], 0),
        ([0, 1], [2, 3], 1),
        ([1, 1], [1, 1, 1], 0.5),
        # Two points are equally close in these two, and bob.measure 6.1.1 chooses so.
        ([1, 3], [2], 0.75),
        ([2], [1, 3], 0.25),
        ([-np.inf, 5, 6, 7], [-np.inf, 1, 2, 5.5], 0.25),
        (norm.ppf(np.arange(0.5, 4000) / 4000, 2), norm.ppf(np.arange(0.5, 9000) / 9000), 0.1587),
    ],
)
def test_equal_error_rate(genuine, impostor, rate):
    scores = np.concatenate([genuine, impostor])
    actual = compute_eer(scores, np.arange(len(scores)) < len(genuine))
    assert actual == pytest.approx(rate, abs=2e-4)


def test_eer_needs_genuine_and_impostor_trials():
    with pytest.raises(DataError, match="genuine and impostor"):
        compute_eer(np.ones(3), np.ones(3, bool))


def test_a_tie_counts_against_the_probe_and_no_face_is_an_error():
    metrics = Metrics(make_trials([[3, 1, 2], [5, 5, 0], [2, 1, 0], [FAILED] * 3], [0, 1, 2, 0]))
    assert metrics.cmc.tolist() == [0.25, 0.5, 1]
    assert (metrics(0.01)["rank_1"], metrics(0.01)["failure_to_acquire"]) == (0.25, 0.25)


@pytest.mark.parametrize("strangers", [0, 6])
def test_every_metric_against_a_search_of_all_thresholds(strangers):
    scores, owners = simulate_trials(0, people=16)
    scores = scores[:, : 16 - strangers].round(1)
    same = owners[:, None] == np.arange(scores.shape[1])
    true, false, mated = scores[same], scores[~same], same.any(1)
    rivals = np.where(same, -np.inf, scores).max(1)
    unknown, right = rivals[~mated] if strangers else rivals, true > rivals[mated]
    levels = np.arange(-6, 9, 0.1) + 0.05
    found = Metrics(make_trials(scores, owners))(0.1)
    assert found["rank_1"] == pytest.approx(right.mean())
    assert found["frr"] == pytest.approx(
        min(np.mean(true < t) for t in levels if np.mean(false >= t) <= 0.1)
    )
    assert found["open_set"] == pytest.approx(
        max(np.mean(right & (true >= t)) for t in levels if np.mean(unknown >= t) <= 0.1)
    )
    bits = np.log2(1 + np.exp(-true)).mean() + np.log2(1 + np.exp(false)).mean()
    assert found["cllr"] == pytest.approx(bits / 2)


def test_hter_takes_its_threshold_from_other_people():
    # Each half separates perfectly, but at a threshold that fails the other half.
    scores = np.eye(4) + 10 * (np.arange(4) % 2)[:, None]
    assert Metrics(make_trials(scores, range(4)))(0.01)["hter"] == 0.5
    assert Metrics(make_trials(np.eye(4), range(4)))(0.01)["hter"] == 0
    test, development = make_trials([[4, 3], [1, 6]], [0, 1]), make_trials([[7, 0], [3, 9]], [0, 1])
    assert Metrics(test, development)(0.01)["hter"] == 0.25


def test_a_resample_is_the_data_with_people_repeated():
    (scores, owners), draws = simulate_trials(1, people=8), np.array([2, 0, 1, 3, 1, 0, 2, 1])
    found = Metrics(make_trials(scores, owners))(0.1, draws[:, None].astype(np.float32))
    rows, columns = np.repeat(np.arange(len(owners)), draws[owners]), np.repeat(np.arange(8), draws)
    true = scores[rows, owners[rows]]
    false = scores[rows][:, columns][owners[rows, None] != columns]
    both, genuine = np.r_[true, false], np.arange(len(true) + len(false)) < len(true)
    assert found["eer"] == pytest.approx(compute_eer(both, genuine), abs=0.005)
    assert found["rank_1"] == pytest.approx(np.mean(scores[rows].argmax(1) == owners[rows]))
    bits = np.log2(1 + np.exp(-true)).mean() + np.log2(1 + np.exp(false)).mean()
    assert found["cllr"] == pytest.approx(bits / 2, rel=1e-5)


def test_intervals_cover_the_truth_though_a_persons_probes_are_alike():
    truth = norm.cdf(-2 / (1 + np.sqrt(2)))
    intervals = [
        estimate_metrics(
            make_trials(*simulate_trials(seed, each=12)), ReportConfig(), draw_people(30, 200, 0)
        )[ALL]["eer"].interval
        for seed in range(60)
    ]
    assert np.mean([low <= truth <= high for low, high in intervals]) >= 0.85
    assert np.median(np.diff(intervals)) < 0.2


def test_pairing_finds_a_difference_that_separate_intervals_hide():
    (scores, owners), weights = simulate_trials(2), draw_people(30, 300, 0)
    worse, better = (
        estimate_metrics(
            make_trials(scores + gain * np.eye(30)[owners], owners), ReportConfig(), weights
        )
        for gain in (0, 0.3)
    )
    assert worse[ALL]["rank_1"].interval[1] > better[ALL]["rank_1"].interval[0]
    assert subtract_estimates(better, worse)[ALL]["rank_1"].interval[0] > 0


def test_groups_and_splits():
    scores, owners = [[1, 0], [1, 0], [0, 1], [0, 1], [1, 0]], [0, 1, 1, 1, 0]
    labels = {"split": "11222", "yaw": ["+15", "15.0", "-30", "15", ""], "pitch": "00100"}
    config = ReportConfig(by=("yaw", "pitch"), at={"pitch": 0})
    found = estimate_metrics(
        make_trials(scores, owners, **{k: list(v) for k, v in labels.items()}), config, None
    )
    assert list(found) == [ALL, Group("yaw", "15"), Group("pitch", "0"), Group("pitch", "1")]
    rank = found[ALL]["rank_1"]
    assert (rank.splits, rank.value, rank.pooled) == ((0.5, 1), 0.75, 0.8)
    assert rank.deviation == pytest.approx(0.5 / np.sqrt(2))


@pytest.mark.parametrize(
    ("rule", "totals"), [("product", [[2, 9], [FAILED] * 2]), ("voting", [[2, 1], [FAILED] * 2])]
)
def test_frames_fuse_by_person_and_pose(rule, totals):
    scores = [[1, 0], [FAILED] * 2, [1, 0], [FAILED] * 2, [0, 9]]
    frames = make_trials(scores, [0, 1, 0, 0, 0], split=["1"] * 5, pose=["profile"] * 5)
    assert fuse_tracks(frames, rule, ["pose"]).scores.reshape(2, 2).tolist() == totals
