"""The paper's booster: AdaBoost on decision stumps, one ensemble for each target against the rest."""

import math
from typing import NamedTuple

import numpy as np

from stream_sba.boosting.binning import BINS
from stream_sba.kernel import Array, kernel

_SAMPLE = 4096  # frames of each side that the stumps of one stretch are fitted to
_STRETCH = 64  # rounds
_OFFERED = 128  # features in a stretch, of which each round sees a quarter
_SHRINKAGE = 0.5
_SMOOTHING = 2 / _SAMPLE  # keeps the vote of a pure side finite


class Rounds(NamedTuple):
    """Round r votes `votes[r, 0]` up to the bin `splits[r]` of `features[r]`, and `votes[r, 1]` above it."""

    features: Array
    splits: Array
    votes: Array


def adaboost(bins: Array, positive: Array, rounds: int, rng: np.random.Generator) -> Rounds:
    """Real AdaBoost (Schapire and Singer, 1999) on `bins` (features, n), with both sides weighted alike at first.

    The votes add up to half the log-likelihood ratio of `positive` (n,). Most frames soon weigh nothing, so each
    stretch of rounds works on a sample that is drawn by weight.
    """
    found = Rounds(np.zeros(rounds, np.int64), np.zeros(rounds, np.uint8), np.zeros((rounds, 2), np.float32))
    sides = np.flatnonzero(~positive), np.flatnonzero(positive)
    if not all(map(len, sides)):
        return found
    margins = np.zeros(len(positive), np.float32)
    for first in range(0, rounds, _STRETCH):
        rows, masses = [], []
        for sign, side in zip((1, -1), sides, strict=True):
            weights = np.cumsum(np.exp(np.clip(sign * margins[side], -60, 60)), dtype=np.float64)
            rows.append(side[np.searchsorted(weights, (np.arange(_SAMPLE) + rng.random()) / _SAMPLE * weights[-1])])
            masses.append(weights[-1] / len(side))
        offered, drawn = rng.permutation(len(bins))[:_OFFERED], np.concatenate(rows)
        stretch = Rounds(*(part[first : first + _STRETCH] for part in found))
        _fit(np.array([bins[feature].take(drawn) for feature in offered]), np.repeat(masses, _SAMPLE), *stretch)
        stretch.features[:] = offered[stretch.features]
        _vote(bins, *stretch, margins)
    return found


@kernel
def _fit(columns: Array, weights: Array, features: Array, splits: Array, votes: Array) -> None:
    """The first half of the frames in `columns` (features, n) are negative, and the second half positive."""
    half, window = len(weights) // 2, -(-len(columns) // 4)
    histogram = np.empty((2, BINS))
    for r in range(len(features)):
        weights /= weights.sum()
        least = np.inf
        for c in range(r * window, (r + 1) * window):
            feature = c % len(columns)
            histogram[:] = 0
            for i in range(half):
                histogram[0, columns[feature, i]] += weights[i]
                histogram[1, columns[feature, half + i]] += weights[half + i]
            against, favour, all_against, all_favour = 0.0, 0.0, histogram[0].sum(), histogram[1].sum()
            for b in range(BINS - 1):
                against, favour = against + histogram[0, b], favour + histogram[1, b]
                rest_against, rest_favour = max(0.0, all_against - against), max(0.0, all_favour - favour)
                loss = math.sqrt(against * favour) + math.sqrt(rest_against * rest_favour)
                if loss < least:
                    least, features[r], splits[r] = loss, feature, b
                    votes[r, 0] = _SHRINKAGE / 2 * math.log((favour + _SMOOTHING) / (against + _SMOOTHING))
                    votes[r, 1] = _SHRINKAGE / 2 * math.log((rest_favour + _SMOOTHING) / (rest_against + _SMOOTHING))
        column, low, high = columns[features[r]], math.exp(votes[r, 0]), math.exp(votes[r, 1])
        for i in range(half):
            weights[i] *= high if column[i] > splits[r] else low
            weights[half + i] /= high if column[half + i] > splits[r] else low


@kernel
def _vote(bins: Array, features: Array, splits: Array, votes: Array, margins: Array) -> None:
    for r in range(len(features)):
        column, split, low, high = bins[features[r]], splits[r], votes[r, 0], votes[r, 1]
        for i in range(len(margins)):
            margins[i] += high if column[i] > split else low
