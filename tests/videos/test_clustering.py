from itertools import combinations

import numpy as np

from jaxpose.videos.clustering import _merge_clusters, find_simultaneous
from tests.videos.tracks import make_track


def test_merging_equals_average_linkage_by_brute_force():
    random = np.random.default_rng(0)
    weights, ratios = random.uniform(1, 3, 14), random.normal(0, 1, (14, 14))
    ratios += ratios.T
    conflicts = random.random((14, 14)) < 0.08
    conflicts |= conflicts.T

    def compute_linkage(pair):
        mean = np.average(ratios[np.ix_(*pair)], weights=np.outer(*(weights[own] for own in pair)))
        return -np.inf if conflicts[np.ix_(*pair)].any() else mean

    clusters = [[index] for index in range(14)]
    while True:
        best = max(combinations(clusters, 2), key=compute_linkage)
        if compute_linkage(best) <= 0.1 * (len(clusters) - 1):
            break
        clusters = [own for own in clusters if own not in best] + [sorted(best[0] + best[1])]
    targets = _merge_clusters(ratios, weights, conflicts, lambda comparisons: 0.1 * comparisons)
    assert 2 < len(clusters) < 10
    assert sorted(clusters) == [np.flatnonzero(targets == t).tolist() for t in np.unique(targets)]


def test_only_tracks_that_share_a_frame_are_simultaneous():
    runs = [[(0, 9)], [(1, 2), (4, 5)], [(2, 4), (5, 6)], [(5, 7)], [(9, 10)]]
    pairs = find_simultaneous([[make_track(own)] for own in runs])
    assert pairs.T.tolist() == [[0, 1], [0, 2], [0, 3], [2, 3]]
