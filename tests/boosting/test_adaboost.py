import numpy as np

from stream_sba.boosting.adaboost import adaboost
from stream_sba.boosting.binning import bin_edges, bin_rows
from stream_sba.boosting.stumps import Stumps


def test_the_table_equals_the_sum_of_the_stumps_and_finds_the_likelihood_ratio(rng):
    positive = rng.random(40_000) < 0.1
    rows = np.float32(rng.normal(size=(len(positive), 6)) + positive[:, None] * [0, 1, 0, 0, -1, 0])
    edges = bin_edges(rows)
    bins = bin_rows(rows, edges).T.copy()
    features, splits, votes = rounds = adaboost(bins, positive, 100, rng)
    stumps = Stumps.of([rounds], 100, edges)
    scores = stumps.score(rows)[:, 0]
    expected = 2 * np.where(splits < bins[features].T, votes[:, 1], votes[:, 0]).sum(axis=1)
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    assert abs(scores - (rows[:, 1] - rows[:, 4] - 1)).mean() < 0.35
    assert sorted(stumps.reliance()[:, 0].argsort()[-2:]) == [1, 4]
