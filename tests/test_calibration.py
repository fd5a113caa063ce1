import chex
import numpy as np

from jaxpose import calibration


def test_each_condition_recovers_the_true_log_likelihood_ratio(variant):
    # For N(±1, 1) the ratio is 2x, however rare genuine trials are. Condition 1 sees 100x + 500.
    random = np.random.default_rng(0)
    genuine, conditions = random.random(100_000) < 0.1, random.integers(0, 2, 100_000)
    x = random.normal(np.where(genuine, 1, -1))
    scores = np.where(conditions, 100 * x + 500, x)
    lines = calibration.fit(scores, genuine, conditions, 2)
    ratios = variant(calibration.calibrate)(lines, scores, conditions)
    chex.assert_trees_all_close(ratios, 2 * x, rtol=0.05, atol=0.1)


def test_few_trials_give_weak_ratios_and_none_give_zero():
    lines = calibration.fit(np.array([-9.0, -8, 8, 9]), np.arange(4) > 1, np.zeros(4, int), 2)
    few, none, none_higher, unknown = calibration.calibrate(
        lines, np.array([9.0, 50, 60, 1]), np.array([0, 1, 1, 2])
    )
    assert 0 < few < 2
    assert none < none_higher < 1e-3
    assert np.isnan(unknown)


def test_the_posterior_allows_for_strangers_and_for_the_size_of_the_gallery():
    ratios = np.log([[6.0, 2.0]])
    chex.assert_trees_all_close(calibration.posterior(ratios), np.array([[0.6, 0.2]]), atol=1e-6)
    chex.assert_trees_all_close(
        calibration.posterior(ratios, 1.0), np.array([[0.75, 0.25]]), atol=1e-6
    )
    chex.assert_trees_all_close(calibration.posterior(ratios[:, :1])[0, 0], 6 / 7, atol=1e-6)
