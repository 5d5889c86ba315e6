"""Joint boosting: all states under one softmax loss, with trees that they share."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_sba.boosting.ensemble import LANES, Ensemble, add_leaves
from stream_sba.boosting.trees import SKETCH, find_leaves, grow_tree
from stream_sba.kernel import Array, aligned, kernel, on_all_cores, round_up
from stream_sba.simd import fill, floats, larger, load, store, total

_PART = 8192  # rows for one task. Fixed, so that sums, and so the model, do not depend on the number of cores.
_FLOATS = 16  # in a vector
_TILE = 1024  # rows that take their pending trees together
STEP = 1 / 16  # leaves are whole multiples of this. Later trees mend the rounding, and the many zeros compress well.
_LARGEST = 8  # in steps
_LEARNING_RATE = 0.3
_DAMPING = 10.0  # added to a leaf's curvature
_LEAF_FRAMES = 300_000  # that a tree's leaves are fitted to, as far as the count of blocks allows
_BLOCKS = (2, 6)
_SPLIT_FRAMES = 16_384  # of those, that its splits are chosen on
_CANDIDATES = 48  # features that a tree may choose from
_DEPTHS = (3, 7)
_FRAMES_FOR_A_LEAF = 500
_MOST_BYTES = 2**28  # of leaves


class Frames(NamedTuple):
    """Binned features (features, n), and the state of each frame (n,). Training frames must be in random order."""

    bins: Array
    states: Array
    handicaps: Array | None = None  # (states, n) uint8: scores start this many steps below 0


class Booster:
    """Adds trees one at a time.

    Each tree is fitted to the next block of frames, and a block takes in the trees that it has missed only when its
    turn comes. That touches the frames-by-states scores once per pass over the data, not once per tree.
    """

    def __init__(
        self, frames: Frames, states: int, most_trees: int, rng: np.random.Generator, most_leaves: float = math.inf
    ) -> None:
        self._rng, self._states = rng, states
        n, width = len(frames.states), round_up(states, LANES)
        self._depth = int(np.clip(round(math.log2(min(n / _FRAMES_FOR_A_LEAF, most_leaves))), *_DEPTHS))
        self.most_trees = most_trees = min(most_trees, _MOST_BYTES // (width << self._depth))
        self._features = np.zeros((most_trees, self._depth), np.uint16)
        self._splits = np.zeros((most_trees, self._depth), np.uint8)
        self._table = aligned((most_trees, 2**self._depth, width), np.int8)
        self.trees = 0
        counts = np.bincount(frames.states, minlength=states) + 1
        self._priors = np.full(width, -np.inf, np.float32)
        self._priors[:states] = np.log(counts / counts.sum())
        self._frames = frames
        blocks = int(np.clip(round(n / _LEAF_FRAMES), *_BLOCKS)) if n > 1 else 1
        self._blocks = [self.follow(frames, n * b // blocks, n * (b + 1) // blocks) for b in range(blocks)]

    def follow(self, frames: Frames, start: int = 0, stop: int | None = None) -> list[_Part]:
        """Scores of some frames, which `scores` brings up to date."""
        stop = len(frames.states) if stop is None else stop
        bounds = np.linspace(start, stop, 2 * -(-(stop - start) // (2 * _PART)) + 1).astype(int)
        return [_Part(frames, a, b, len(self._priors)) for a, b in pairwise(bounds) if b > a]

    def _catch_up(self, part: _Part) -> None:
        if part.trees == self.trees:
            return
        pending = slice(part.trees, self.trees)
        _add_trees(
            part.bins, part.start, self._features[pending], self._splits[pending], self._table[pending], part.sums
        )
        part.trees = self.trees

    def scores(self, parts: list[_Part]) -> Array:
        """The scores (n, states) of followed frames under the trees so far."""
        on_all_cores(self._catch_up, parts)
        return np.asarray(np.concatenate([part.sums[:, : self._states] for part in parts]) * np.float32(STEP))

    def add_tree(self) -> None:
        rng, width = self._rng, len(self._priors)
        block = self._blocks[self.trees % len(self._blocks)]
        mixing = np.zeros((width, SKETCH), np.float32)
        mixing[: self._states, 1:] = rng.standard_normal((self._states, SKETCH - 1))
        drawn = [block[i] for i in rng.permutation(len(block))[: round(_SPLIT_FRAMES / len(block[0].states) + 0.4)]]

        def sketched(part: _Part) -> Array:
            self._catch_up(part)
            out = np.empty((len(part.states), SKETCH), np.float32)
            _sketch(part.sums, self._priors, part.states, mixing, out)
            return out

        rows = np.concatenate([part.start + np.arange(len(part.states), dtype=np.uint32) for part in drawn])
        bins = self._frames.bins
        sketch = np.concatenate(on_all_cores(sketched, drawn), out=aligned((len(rows), SKETCH), np.float32))
        candidates = rng.permutation(len(bins))[: min(_CANDIDATES, -(-len(bins) // 2))]
        features, splits = grow_tree(bins, rows, sketch, candidates, self._depth, _DAMPING)

        def derivatives(part: _Part) -> Array:
            self._catch_up(part)  # here, so that the sums are still in the cache below
            leaves, out = np.empty(len(part.states), np.uint8), aligned((2, 2**self._depth, width), np.float32)
            find_leaves(bins, part.start, features, splits, leaves)
            _derivatives(part.sums, self._priors, part.states, leaves, aligned((width,), np.float32), out[0], out[1])
            return out

        gradient, curvature = np.sum(on_all_cores(derivatives, block), axis=0)
        newton = _LEARNING_RATE * gradient / (curvature + _DAMPING)
        self._table[self.trees] = np.clip(np.rint(newton / STEP), -_LARGEST, _LARGEST)
        self._features[self.trees], self._splits[self.trees] = features, splits
        self.trees += 1

    def ensemble(self, edges: Array, trees: int) -> Ensemble:
        """The first `trees`, with bins turned back into thresholds."""
        features, splits = self._features[:trees].T.copy(), self._splits[:trees].T.copy()
        return Ensemble(features, edges[features, splits], self._table[:trees, :, : self._states].copy(), STEP)


class _Part:
    """A run of frames, and the sums of their leaves in the first `trees` trees."""

    def __init__(self, frames: Frames, start: int, stop: int, width: int) -> None:
        self.bins, self.start, self.states = frames.bins, int(start), frames.states[start:stop]
        self.sums = aligned((stop - start, width), np.int16)
        if frames.handicaps is not None:
            self.sums[:, : len(frames.handicaps)] -= frames.handicaps[:, start:stop].T
        self.trees = 0


@kernel
def _add_trees(bins: Array, start: int, features: Array, splits: Array, table: Array, sums: Array) -> None:
    trees, leaves = table.shape[:2]
    found, places = np.empty((trees, _TILE + 64), np.uint8), np.empty(trees, np.uint32)
    for first in range(0, len(sums), _TILE):
        count = min(_TILE, len(sums) - first)
        for tree in range(trees):
            find_leaves(bins, start + first, features[tree], splits[tree], found[tree, :count])
        for i in range(count):
            for tree in range(trees):
                places[tree] = tree * leaves + found[tree, i]
            add_leaves(table, places, sums[first + i])


@kernel
def _odds(sums: Array, i: int, priors: Array, out: Array) -> np.float32:
    """Write frame i's unscaled state probabilities to `out`, and return the factor that makes them sum to 1.

    exp(x) is taken as (1 + y + y²/2 + y³/6) ** 128 with y = x / 128, which needs nothing but vector products.
    """
    width, peak = len(out), np.int16(-32768)
    for k in range(width):
        peak = max(peak, sums[i, k])
    one, half, sixth = fill(np.float32(1), _FLOATS), fill(np.float32(1 / 2), _FLOATS), fill(np.float32(1 / 6), _FLOATS)
    top, mass = fill(np.float32(peak), _FLOATS), fill(np.float32(0), _FLOATS)
    for k in range(0, width, _FLOATS):
        x = (floats(load(sums, i * width + k, _FLOATS)) - top) * fill(np.float32(STEP), _FLOATS)
        y = larger(x + load(priors, k, _FLOATS), fill(np.float32(-40), _FLOATS)) * fill(np.float32(1 / 128), _FLOATS)
        y = one + y * (one + y * (half + y * sixth))
        for _ in range(7):
            y *= y
        store(out, k, y)
        mass += y
    return np.float32(1) / np.float32(total(mass))


@kernel
def _sketch(sums: Array, priors: Array, states: Array, mixing: Array, sketch: Array) -> None:
    """Each frame's gradient times `mixing` (states, SKETCH), with a weight of 1 in the first lane."""
    odds = np.empty_like(priors)
    for i in range(len(states)):
        share = fill(_odds(sums, i, priors, odds), SKETCH)
        even = odd = fill(np.float32(0), SKETCH)
        for k in range(0, len(odds), 2):
            even += fill(odds[k], SKETCH) * load(mixing, k * SKETCH, SKETCH)
            odd += fill(odds[k + 1], SKETCH) * load(mixing, (k + 1) * SKETCH, SKETCH)
        store(sketch, i * SKETCH, load(mixing, states[i] * SKETCH, SKETCH) - share * (even + odd))
        sketch[i, 0] = 1


@kernel
def _derivatives(
    sums: Array, priors: Array, states: Array, leaves: Array, odds: Array, gradient: Array, curvature: Array
) -> None:
    """Sum the loss's first and second derivatives over the frames of each leaf, into arrays (leaves, states)."""
    width = len(odds)
    for i in range(len(states)):
        share = fill(_odds(sums, i, priors, odds), _FLOATS)
        for k in range(0, width, _FLOATS):
            at, p = leaves[i] * width + k, load(odds, k, _FLOATS) * share
            store(gradient, at, load(gradient, at, _FLOATS) - p)
            store(curvature, at, load(curvature, at, _FLOATS) + p - p * p)
        gradient[leaves[i], states[i]] += 1
