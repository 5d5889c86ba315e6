import numpy as np
import pytest

from stream_sba.boosting.binning import bin_edges, bin_rows
from stream_sba.boosting.ensemble import Ensemble
from stream_sba.boosting.joint import Booster
from stream_sba.boosting.shard import Shard


@pytest.mark.parametrize(("trees", "depth", "states"), [(1, 1, 2), (37, 4, 64), (300, 7, 130)])
def test_scores_equal_a_walk_through_each_tree(rng, trees, depth, states):
    ensemble = Ensemble(
        rng.integers(0, 500, (depth, trees)).astype(np.uint16),
        rng.normal(size=(depth, trees)).astype(np.float32),
        rng.integers(-8, 9, (trees, 2**depth, states)).astype(np.int8),
        1 / 16,
    )
    rows = rng.normal(size=(50, 500)).astype(np.float32)
    bits = rows[:, ensemble.features] > ensemble.thresholds
    leaves = np.einsum("ndt,d->nt", bits, 2 ** np.arange(depth)[::-1])
    expected = ensemble.leaves[np.arange(trees), leaves].sum(axis=1) / 16
    np.testing.assert_array_equal(ensemble.score(rows), expected)
    selected, smaller = ensemble.selection()
    np.testing.assert_array_equal(smaller.score(rows.take(selected, axis=1)), expected)


def test_bins_agree_with_their_edges(rng):
    rows = np.column_stack([rng.normal(size=999), rng.integers(0, 3, 999), np.ones(999)]).astype(np.float32)
    edges = bin_edges(rows)
    expected = np.column_stack([np.searchsorted(edges[f], rows[:, f]) for f in range(3)])
    np.testing.assert_array_equal(bin_rows(rows, edges), expected)
    assert np.bincount(expected[:, 0]).max() < 3 * 999 / 32


def test_an_edge_falls_midway_between_distant_classes(rng):
    rows = np.float32(rng.normal(np.repeat([0, 10], [370, 630]), 0.01))[:, None]
    assert abs(bin_edges(rows) - 5).min() < 0.1


def test_boosting_selects_the_telling_features_and_finds_the_likelihood_ratio(rng):
    rows = rng.normal(size=(20_000, 12)).astype(np.float32)
    chance = np.where((rows[:, 3] > 0) & (rows[:, 8] > 0), 0.8, 0.1)
    states = (rng.random(len(rows)) < chance).astype(np.int32)
    edges = bin_edges(rows)
    booster = Booster([Shard(bin_rows(rows, edges).T.copy(), states, 2)], 12, 30, rng)
    for _ in range(30):
        booster.add_tree()
    ensemble = booster.ensemble(edges, 30)
    flipped = [ensemble.score(np.where(np.arange(12) == feature, -rows, rows)) for feature in range(12)]
    effects = abs(flipped - ensemble.score(rows)).mean(axis=(1, 2))
    assert np.flatnonzero(effects > effects.max() / 3).tolist() == [3, 8]
    joint = np.exp(ensemble.score(rows)) * np.bincount(states)
    assert abs(joint[:, 1] / joint.sum(axis=1) - chance).mean() < 0.06
