"""Oblivious trees with a score for every state in each leaf, and the kernel that scores frames with them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from stream_sba.errors import require
from stream_sba.kernel import Array, kernel, padded
from stream_sba.simd import fill, load, store, widen

LANES = 64
MAX_DEPTH = 8


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Each level of a tree asks one question of all frames, and the answers are the bits of the leaf's number.

    Leaves are small integers in units of `step`. Their sums are exact, and 64 states share a cache line.
    """

    features: Array  # (depth, trees) uint16: the feature that a level asks about
    thresholds: Array  # (depth, trees) float32: a bit is set when the feature is above this
    leaves: Array  # (trees, 2 ** depth, states) int8
    step: float

    def __post_init__(self) -> None:
        require(self.features.ndim == 2 and self.features.shape == self.thresholds.shape, "trees of the wrong shape")
        depth, trees = self.features.shape
        require(1 <= depth <= MAX_DEPTH and trees > 0, "trees of the wrong shape")
        require(self.leaves.ndim == 3 and self.leaves.shape[:2] == (trees, 2**depth), "leaves of the wrong shape")
        types = self.features.dtype.name, self.thresholds.dtype.name, self.leaves.dtype.name
        require(types == ("uint16", "float32", "int8") and 0 < self.step <= 1, "trees of the wrong type")

    @property
    def states(self) -> int:
        return int(self.leaves.shape[2])

    @property
    def width(self) -> int:
        return int(self.features.max()) + 1

    def selection(self) -> tuple[Array, "Ensemble"]:
        """The features that the trees ask about, and the same trees over those features alone."""
        selected, renumbered = np.unique(self.features, return_inverse=True)
        return selected, replace(self, features=renumbered.reshape(self.features.shape).astype(np.uint16))

    def reliance(self) -> Array:
        """(features, states): how much each state's score varies along each feature, averaged over the others.

        The steps of all the questions about a feature are added up first, so that those that undo each other cancel.
        """
        halves = (
            self.leaves.reshape(len(self.leaves), 2**level, 2, -1, self.states) for level in range(len(self.features))
        )
        steps = np.array([np.diff(sides.mean(axis=(1, 3), dtype=np.float32), axis=1)[:, 0] for sides in halves])
        out = np.zeros((self.width, self.states))
        for feature in np.unique(self.features):
            asked = self.features == feature
            rising = steps[asked][np.argsort(self.thresholds[asked])]
            out[feature] = np.cumsum([np.zeros(self.states), *rising], axis=0).var(axis=0)
        return out

    @cached_property
    def arguments(self) -> tuple[Any, ...]:
        return self.features, self.thresholds, padded(self.leaves, LANES, np.int8), float(self.step), self.states

    def score(self, features: Array) -> Array:
        """Scores (n, states) of float32 `features` (n, width): log-likelihoods, up to a constant for each frame.

        Boosting starts from the log state priors, so the leaves alone sum to the log posterior less the log prior.
        A blank frame scores 0 in every state.
        """
        out = np.empty((len(features), self.leaves.shape[2]), np.float32)
        ensemble_scores(features, self.arguments, out)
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
    """One level of all trees at a time, which has no branches and reads `features` and `thresholds` in order."""
    features, thresholds, table, step, states = arguments
    depth, trees = features.shape
    places, sums = np.empty(trees, np.uint32), np.empty(table.shape[2], np.int16)
    for t in range(len(rows)):
        row = rows[t]
        sums[:] = 0
        if not math.isnan(row[0]):
            for tree in range(trees):
                places[tree] = tree
            for level in range(depth):
                for tree in range(trees):
                    places[tree] = 2 * places[tree] + (row[features[level, tree]] > thresholds[level, tree])
            add_leaves(table, places, sums)
        for state in range(states):
            out[t, state] = sums[state] * step
