"""Oblivious trees with a score for every state in each leaf, and the kernel that scores frames with them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from stream_sba.errors import require
from stream_sba.features import linear
from stream_sba.kernel import Array, kernel, padded
from stream_sba.simd import above, fill, gather, load, prefetch, store, widen

LANES = 64
MAX_DEPTH = 8


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Each level of a tree asks one question of all frames, and the answers are the bits of the leaf's number.

    Leaves are small integers in units of `step`. Their sums are exact, and 64 states share a cache line.
    With a `readout`, the sums are a code, which it turns into the scores.
    """

    features: Array  # (depth, trees) uint16: the feature that a level asks about
    thresholds: Array  # (depth, trees) float32: a bit is set when the feature is above this
    leaves: Array  # (trees, 2 ** depth, states) int8
    step: float
    readout: Array | None = None  # (leaves' width + 1, states) float32. The last row is added as it is

    def __post_init__(self) -> None:
        require(self.features.ndim == 2 and self.features.shape == self.thresholds.shape, "trees of the wrong shape")
        depth, trees = self.features.shape
        require(1 <= depth <= MAX_DEPTH and trees > 0, "trees of the wrong shape")
        require(self.leaves.ndim == 3 and self.leaves.shape[:2] == (trees, 2**depth), "leaves of the wrong shape")
        types = self.features.dtype.name, self.thresholds.dtype.name, self.leaves.dtype.name
        require(types == ("uint16", "float32", "int8") and 0 < self.step <= 1, "trees of the wrong type")
        if (readout := self.readout) is not None:
            fits = readout.ndim == 2 and len(readout) == self.leaves.shape[2] + 1 == LANES + 1
            require(fits and readout.dtype == np.float32, "a readout that does not fit the leaves")

    @property
    def states(self) -> int:
        return int((self.leaves if self.readout is None else self.readout).shape[-1])

    @property
    def width(self) -> int:
        return int(self.features.max()) + 1

    def selection(self) -> tuple[Array, Ensemble]:
        """The features that the trees ask about, and the same trees over those features alone."""
        selected, renumbered = np.unique(self.features, return_inverse=True)
        return selected, replace(self, features=renumbered.reshape(self.features.shape).astype(np.uint16))

    def reliance(self, first: Array | None = None) -> Array:
        """(features, states): how much each state's score varies along each feature, averaged over the others.

        The steps of all the questions about a feature are added up first, so that those that undo each other cancel.
        With the `first` state of each class, so do those that only tell a class's own states apart.
        """
        lanes = self.leaves.shape[2]
        halves = (self.leaves.reshape(len(self.leaves), 2**level, 2, -1, lanes) for level in range(len(self.features)))
        steps = np.array([np.diff(sides.mean(axis=(1, 3), dtype=np.float32), axis=1)[:, 0] for sides in halves])
        steps = steps if self.readout is None else steps @ self.readout[:-1]
        if first is not None:
            steps = np.repeat(np.add.reduceat(steps, first[:-1], axis=2) / np.diff(first), np.diff(first), axis=2)
        out = np.zeros((self.width, self.states))
        for feature in np.unique(self.features):
            asked = self.features == feature
            rising = steps[asked][np.argsort(self.thresholds[asked])]
            out[feature] = np.cumsum([np.zeros(self.states), *rising], axis=0).var(axis=0)
        return out

    @cached_property
    def _tables(self) -> tuple[Any, ...]:
        """A tree's questions lie side by side, last level first, and are padded with some that are never true."""
        thresholds = padded(self.thresholds[::-1].T, MAX_DEPTH)
        thresholds[:, len(self.thresholds) :] = np.inf
        features, table = padded(self.features[::-1].T, MAX_DEPTH, np.uint16), padded(self.leaves, LANES, np.int8)
        readout = padded(np.zeros((0, 0)) if self.readout is None else self.readout, linear.LANES)
        return features, thresholds, table, np.float32(self.step), readout, self.states

    def arguments(self) -> tuple[Any, ...]:
        """For `ensemble_scores`, with scratch space of its own."""
        _, _, table, _, readout, _ = self._tables
        lanes, latest = table.shape[2], np.full(self.width, np.nan, np.float32)
        work = np.zeros(len(table), np.uint32), np.zeros(lanes, np.int16), np.ones(lanes + 1, np.float32)
        return *self._tables, *work, latest, np.zeros(readout.shape[1], np.float32)

    def score(self, features: Array) -> Array:
        """Scores (n, states) of float32 `features` (n, width): log-likelihoods, up to a constant for each frame.

        Boosting starts from the log state priors, so the leaves alone sum to the log posterior less the log prior.
        A blank frame scores 0 in every state.
        """
        out = np.empty((len(features), self.states), np.float32)
        ensemble_scores(features, self.arguments(), out)
        return out


@kernel
def add_leaves(table: Array, places: Array, sums: Array) -> None:
    """Add the leaves `places` of `table` (trees, leaves, padded states), counted through all trees, to `sums`.

    The addresses are all known beforehand, so the processor overlaps the cache misses.
    """
    width = table.shape[2]
    for column in range(0, width, LANES):
        running = fill(np.int16(0), LANES)
        for tree in range(len(places)):
            running += widen(load(table, places[tree] * width + column, LANES))
        store(sums, column, load(sums, column, LANES) + running)


@kernel
def ensemble_scores(rows: Array, arguments: tuple[Any, ...], out: Array) -> None:
    """A tree is one vector comparison, and its leaf is fetched while the next trees are asked.

    A row that repeats the `latest` one, as under a pool's stride, costs nothing.
    """
    features, thresholds, table, step, readout, states, places, sums, code, latest, read = arguments
    size, lanes = table.shape[1:]
    scores = read if len(readout) else code
    for t in range(len(rows)):
        row, changes = rows[t], 0
        if math.isnan(row[0]):
            out[t, :states] = 0
            continue
        for f in range(len(latest)):
            changes += latest[f] != row[f]
            latest[f] = row[f]
        if changes:
            for tree in range(len(places)):
                asked = gather(row, features, tree * MAX_DEPTH, MAX_DEPTH)
                places[tree] = place = tree * size + above(asked, load(thresholds, tree * MAX_DEPTH, MAX_DEPTH))
                prefetch(table, place * lanes)
            sums[:] = 0
            add_leaves(table, places, sums)
            for k in range(lanes):
                code[k] = sums[k] * step
            linear.multiply(code, readout, read)
        for state in range(states):
            out[t, state] = scores[state]
