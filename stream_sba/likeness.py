"""How far a frame lies from each class, in a metric that discounts how the takes of one class differ.

Frames are sorted into *poses*, such as the phases of a stride. Each pose has one covariance that all classes share,
so what varies with speed or mood is learnt from everyone at once. A distance is the mean size of the whitened
differences, which one slipped marker moves little. Distances do two jobs: they say when input is none of the classes,
and they give boosting a head start that, unlike a tree, holds beyond the training data.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stream_sba.errors import require
from stream_sba.features.linear import LANES, multiply
from stream_sba.kernel import Array, kernel, padded
from stream_sba.simd import fill, larger, load
from stream_sba.simd import total as lane_sum

_SHARPNESS = 8.0  # of the head start: in logs, for each factor of e in the squared distance
_DEEPEST = 8.0  # in logs below the nearest prototype
_NOISE = 0.02  # added to a distance, so that an exact match is not infinitely better than a near one
_STEEPNESS, _STRANGEST = 10.0, 0.5  # of the strangers' state in a loop of timed labels
IDLE = np.float32(0.25)  # the strangeness of stillness: little, so that a gesture outweighs the rests around it
_STILL_WORTH = 0.05  # of the scores of a frame too still for any class: a long rest must not outvote a gesture
_LEAST_KNOWN = 1 / 16  # of the features, below which a frame says nothing


@dataclass(frozen=True, eq=False)
class Likeness:
    """It reads the last `width` features, which are RAW: the same measurements at each of `taps` lags.

    A *prototype* stands for a whole class, or for one state where a class's states come in order.
    """

    taps: int
    gate: Array  # (width, poses) float32: with `bias`, the score of each pose
    bias: Array  # (poses,) float32
    whitening: Array  # (poses, width, width) float32
    means: Array  # (poses, prototypes, width) float32, whitened
    owners: Array  # (prototypes,) int32: the class
    standing: Array  # (states,) int32: the prototype of each state that gets a head start, or none of them
    limits: Array  # (classes,) float32: the log of the squared distance at which a frame turns strange
    calm: Array  # (classes,) float32: the log of the change among the taps below which it is too still for the class

    def __post_init__(self) -> None:
        floats, counts = (
            (self.gate, self.bias, self.whitening, self.means, self.limits, self.calm),
            (self.owners, self.standing),
        )
        require(all(a.dtype == np.float32 for a in floats) and all(a.dtype == np.int32 for a in counts), "malformed")
        poses, prototypes, width = self.means.shape
        shapes = self.gate.shape, self.bias.shape, self.whitening.shape, self.owners.shape, self.calm.shape
        expected = (width, poses), (poses,), (poses, width, width), (prototypes,), (len(self.limits),)
        require(
            shapes == expected and self.means.size and self.taps in range(1, width + 1) and width % self.taps == 0,
            "malformed poses",
        )
        known = np.isin(self.owners, range(len(self.limits))).all() and np.isin(self.standing, range(prototypes)).all()
        require(known and self.standing.ndim == self.limits.ndim == 1, "prototypes that do not exist")

    @property
    def width(self) -> int:
        return len(self.gate)

    def reliance(self) -> Array:
        """(width, states): how far each state's prototype stands from the others along each feature."""
        apart = self.means - self.means.mean(axis=1, keepdims=True)
        return np.asarray((apart**2).mean(axis=0)[self.standing].T)

    @cached_property
    def _tables(self) -> tuple[Any, ...]:
        matrices = (padded(part, LANES) for part in (self.gate, self.whitening, self.means))
        return self.taps, self.bias, *matrices, self.owners, self.standing, self.limits, self.calm

    def arguments(self, *, timed: bool) -> tuple[Any, ...]:
        """For `compare`, with scratch space of its own."""
        _, _, gate, whitening, *_ = self._tables
        longest = max(gate.shape[1], whitening.shape[2], len(self.owners))
        return *self._tables, timed, np.zeros((4, longest), np.float32)

    def compute(self, features: Array) -> Array:
        """For each frame the head start of every state, if any, and then the strangeness."""
        scores = np.zeros((len(features), len(self.standing) + 1), np.float32)
        compare(features, self.arguments(timed=False), scores)
        return scores


@kernel
def compare(features: Array, arguments: tuple[Any, ...], scores: Array) -> None:
    """Add any head start to `scores`, and write each frame's *strangeness* to their last column.

    It is positive where a frame fits no class, and 0 where too little is known. For timed labels it becomes the score
    of a state of its own, which beats the best of the others where it is positive.
    """
    taps, bias, gate, whitening, means, owners, standing, limits, calm, timed, work = arguments
    width, size = len(gate), whitening.shape[2]
    values, poses, white, distances = work[0, :width], work[1], work[2, :size], work[3, : len(owners)]
    for t in range(len(features)):
        raw = features[t, features.shape[1] - width :]
        known, change = survey(raw, taps, values)
        if known < _LEAST_KNOWN * width:
            scores[t, -1] = scores[t, :-1].min() if timed else 0
            continue
        multiply(values, gate, poses)
        pose = 0
        for k in range(len(bias)):
            pose = k if poses[k] + bias[k] > poses[pose] + bias[pose] else pose
        multiply(values, whitening[pose], white)
        if known < width:
            _marginal_distances(raw, whitening[pose], white, means[pose], distances)
        else:
            for p in range(len(owners)):
                at, sizes = (pose * len(owners) + p) * size, fill(np.float32(0), LANES)
                for i in range(0, size, LANES):
                    mine, theirs = load(white, i, LANES), load(means, at + i, LANES)
                    sizes += larger(mine - theirs, theirs - mine)
                distances[p] = lane_sum(sizes)
        share = np.float32(1.25 / math.sqrt(known * width))  # makes the distance of Gaussian noise 1
        stir = math.log(change + 1e-12)
        nearest = strangeness = own = np.float32(np.inf)
        for p in range(len(owners)):  # logarithms cost more than distances, so a class takes only one
            distances[p] = distances[p] * share + np.float32(_NOISE)
            own = min(own, distances[p])
            if p + 1 == len(owners) or owners[p + 1] != owners[p]:
                idle = min(np.float32(calm[owners[p]] - stir), IDLE)
                strangeness = min(strangeness, max(np.float32(2 * np.log(own) - limits[owners[p]]), idle))
                nearest, own = min(nearest, own), np.float32(np.inf)
        worth, far = _STILL_WORTH if stir < calm.min() else 1.0, nearest * math.exp(_DEEPEST / _SHARPNESS / 2)
        for s in range(len(standing)):
            distance = distances[standing[s]]
            scores[t, s] -= (
                (2 * _SHARPNESS * np.log(distance / nearest) if distance < far else _DEEPEST) * known / width
            )
            scores[t, s] *= worth
        scores[t, -1] = (
            scores[t, :-1].max() + _STEEPNESS * min(float(strangeness), _STRANGEST) if timed else strangeness
        )


@kernel
def survey(raw: Array, taps: int, values: Array) -> tuple[int, float]:
    """How many of a frame's features are known, and their mean squared change from the newest tap.

    `values` gets them with the gaps filled from the tap before, or with 0. No distance rests on those guesses.
    """
    known, change = 0, np.float32(0)
    for first in range(0, len(raw), taps):
        value = np.float32(0)
        for i in range(first, first + taps):
            known += not math.isnan(raw[i])
            values[i] = value = value if math.isnan(raw[i]) else raw[i]
            change += (value - values[first]) * (value - values[first])
    return known, float(change) / max(known, 1)


@kernel
def _marginal_distances(raw: Array, whitening: Array, white: Array, means: Array, out: Array) -> None:
    """The distances of the known features alone: what the missing ones could explain is taken out."""
    size, missing = len(white), 0
    basis, vector, explained = np.empty((len(raw), size), np.float32), np.empty_like(white), np.empty_like(white)
    across = np.zeros((size, -(-np.isnan(raw).sum() // LANES) * LANES), np.float32)  # the basis, transposed
    along = np.empty(across.shape[1], np.float32)
    for row in range(len(raw) + len(means)):
        if row < len(raw) and not math.isnan(raw[row]):
            continue
        for i in range(size):
            vector[i] = whitening[row, i] if row < len(raw) else white[i] - means[row - len(raw), i]
        for _ in range(2 if row < len(raw) else 1):  # once leaves too much rounding for a basis
            multiply(vector, across, along)
            multiply(along, basis[:missing], explained)
            total = sum_abs = np.float32(0)
            for i in range(size):
                vector[i] -= explained[i]
                total, sum_abs = total + vector[i] * vector[i], sum_abs + abs(vector[i])
        if row < len(raw):
            gain = np.float32(1) / np.sqrt(total + np.float32(1e-30))
            for i in range(size):
                basis[missing, i] = across[i, missing] = vector[i] * gain
            missing += 1
        else:
            out[row - len(raw)] = sum_abs
