"""Joint boosting: all states under one softmax loss, with trees that they share."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_sba.boosting.ensemble import LANES, Ensemble, add_leaves
from stream_sba.boosting.trees import SKETCH, find_leaves, grow_tree
from stream_sba.kernel import Array, aligned, kernel, on_all_cores, round_up
from stream_sba.simd import fill, load, store

_PART = 8192  # rows for one task. Fixed, so that sums, and so the model, do not depend on the number of cores.
_TILE = 1024  # rows that take their pending trees together
_STEP = 1 / 16  # leaves are whole multiples of this. Later trees mend the rounding, and the many zeros compress well.
_LARGEST = 8  # in steps
_LEARNING_RATE = 0.3
_DAMPING = 10.0  # added to a leaf's curvature
_LEAF_FRAMES = 200_000  # that a tree's leaves are fitted to
_SPLIT_FRAMES = 16_384  # of those, that its splits are chosen on
_CANDIDATES = 48  # features that a tree may choose from
_DEPTHS = (3, 7)
_FRAMES_FOR_A_LEAF = 500
_MOST_BYTES = 2**28  # of leaves


class Frames(NamedTuple):
    """Binned features (features, n), and the state of each frame (n,). Training frames must be in random order."""

    bins: Array
    states: Array


class Booster:
    """Adds trees one at a time.

    Each tree is fitted to the next block of frames, and a block takes in the trees that it has missed only when its
    turn comes. That touches the frames-by-states scores once per pass over the data, not once per tree.
    """

    def __init__(self, frames: Frames, states: int, most_trees: int, rng: np.random.Generator) -> None:
        self._rng, self._states = rng, states
        n, width = len(frames.states), round_up(states, LANES)
        self._depth = int(np.clip(round(math.log2(n / _FRAMES_FOR_A_LEAF)), *_DEPTHS))
        self.most_trees = most_trees = min(most_trees, _MOST_BYTES // (width << self._depth))
        self._features = np.zeros((most_trees, self._depth), np.uint16)
        self._splits = np.zeros((most_trees, self._depth), np.uint8)
        self._table = aligned((most_trees, 2**self._depth, width), np.int8)
        self.trees = 0
        counts = np.bincount(frames.states, minlength=states) + 1
        self._priors = np.full(width, -np.inf, np.float32)
        self._priors[:states] = np.log(counts / counts.sum())
        self._frames = frames
        blocks = max(2, round(n / _LEAF_FRAMES)) if n > 1 else 1
        self._blocks = [self.follow(frames, n * b // blocks, n * (b + 1) // blocks) for b in range(blocks)]

    def follow(self, frames: Frames, start: int = 0, stop: int | None = None) -> list["_Part"]:
        """Scores of some frames, which `loss` brings up to date."""
        stop = len(frames.states) if stop is None else stop
        bounds = np.linspace(start, stop, 2 * -(-(stop - start) // (2 * _PART)) + 1).astype(int)
        return [_Part(frames, a, b, len(self._priors)) for a, b in pairwise(bounds)]

    def _catch_up(self, part: "_Part") -> None:
        pending = slice(part.trees, self.trees)
        _add_trees(
            part.bins, part.start, self._features[pending], self._splits[pending], self._table[pending], part.sums
        )
        part.trees = self.trees

    def loss(self, parts: list["_Part"], first: Array) -> float:
        """The Brier score of followed frames' classes, where class c owns the states `first[c] : first[c + 1]`.

        It is taken at the best of a few scales, as the decoder's will be. Otherwise growing overconfidence
        would stop training while errors are still falling.
        """

        def summed(part: _Part) -> list[float]:
            self._catch_up(part)
            return [_loss(part.sums, self._priors, scale * _STEP, part.states, first) for scale in (1.0, 0.7, 0.5)]

        return float(np.sum(on_all_cores(summed, parts), axis=0).min()) / sum(len(part.states) for part in parts)

    def add_tree(self) -> None:
        rng, width = self._rng, len(self._priors)
        block = self._blocks[self.trees % len(self._blocks)]
        mixing = np.zeros((width, SKETCH), np.float32)
        mixing[: self._states, 1:] = rng.standard_normal((self._states, SKETCH - 1))
        share = _SPLIT_FRAMES / sum(len(part.states) for part in block)
        luck = rng.random()

        def sample(part: _Part) -> tuple[Array, Array]:
            self._catch_up(part)
            rows, sketch = np.empty(len(part.states), np.uint32), np.empty((len(part.states), SKETCH), np.float32)
            count = _sample(part.sums, self._priors, _STEP, part.states, mixing, share, luck, rows, sketch)
            return rows[:count] + np.uint32(part.start), sketch[:count]

        rows, sketches = zip(*on_all_cores(sample, block), strict=True)
        bins = self._frames.bins
        sketch = np.concatenate(sketches, out=aligned((sum(map(len, rows)), SKETCH), np.float32))
        candidates = rng.permutation(len(bins))[: min(_CANDIDATES, -(-len(bins) // 2))]
        features, splits = grow_tree(bins, np.concatenate(rows), sketch, candidates, self._depth, _DAMPING)

        def derivatives(part: _Part) -> Array:
            leaves, out = np.empty(len(part.states), np.uint8), np.zeros((2, 2**self._depth, width), np.float32)
            find_leaves(bins, part.start, features, splits, leaves)
            _derivatives(part.sums, self._priors, _STEP, part.states, leaves, out[0], out[1])
            return out

        gradient, curvature = np.sum(on_all_cores(derivatives, block), axis=0)
        newton = _LEARNING_RATE * gradient / (curvature + _DAMPING)
        self._table[self.trees] = np.clip(np.rint(newton / _STEP), -_LARGEST, _LARGEST)
        self._features[self.trees], self._splits[self.trees] = features, splits
        self.trees += 1

    def ensemble(self, edges: Array, trees: int) -> Ensemble:
        """The first `trees`, with bins turned back into thresholds."""
        features, splits = self._features[:trees].T.copy(), self._splits[:trees].T.copy()
        return Ensemble(features, edges[features, splits], self._table[:trees, :, : self._states].copy(), _STEP)


class _Part:
    """A run of frames, and the sums of their leaves in the first `trees` trees."""

    def __init__(self, frames: Frames, start: int, stop: int, width: int) -> None:
        self.bins, self.start, self.states = frames.bins, int(start), frames.states[start:stop]
        self.sums = aligned((stop - start, width), np.int16)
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
def _softmax(sums: Array, priors: Array, step: float, out: Array) -> None:
    """State probabilities of one frame. A polynomial stands in for exp, which would not vectorize."""
    scale = np.float32(step)
    peak = np.int16(-32768)
    for k in range(len(out)):
        peak = max(peak, sums[k])
    mass = np.float32(0)
    for k in range(len(out)):
        x = max(np.float32(sums[k] - peak) * scale + priors[k], np.float32(-40)) * np.float32(1 / 128)
        x = np.float32(1) + x * (np.float32(1) + x * (np.float32(1 / 2) + x * np.float32(1 / 6)))
        for _ in range(7):
            x *= x
        out[k] = x
        mass += x
    mass = np.float32(1) / mass
    for k in range(len(out)):
        out[k] *= mass


@kernel
def _loss(sums: Array, priors: Array, step: float, states: Array, first: Array) -> float:
    p, loss = np.empty_like(priors), 0.0
    for i in range(len(states)):
        _softmax(sums[i], priors, step, p)
        for c in range(len(first) - 1):
            loss += (p[first[c] : first[c + 1]].sum() - (first[c] <= states[i] < first[c + 1])) ** 2
    return loss


@kernel
def _sample(
    sums: Array,
    priors: Array,
    step: float,
    states: Array,
    mixing: Array,
    share: float,
    luck: float,
    rows: Array,
    sketch: Array,
) -> int:
    """Draw about `share` of the frames, and sketch their gradients by `mixing` (states, SKETCH). Returns the count."""
    p, count = np.empty_like(priors), 0
    for i in range(len(states)):
        luck += share
        if luck < 1:
            continue
        luck %= 1
        _softmax(sums[i], priors, step, p)
        even, odd = load(mixing, states[i] * SKETCH, SKETCH), fill(np.float32(0), SKETCH)
        for k in range(0, len(p), 2):
            even -= fill(p[k], SKETCH) * load(mixing, k * SKETCH, SKETCH)
            odd -= fill(p[k + 1], SKETCH) * load(mixing, (k + 1) * SKETCH, SKETCH)
        store(sketch, count * SKETCH, even + odd)
        sketch[count, 0] = 1
        rows[count] = i
        count += 1
    return count


@kernel
def _derivatives(
    sums: Array, priors: Array, step: float, states: Array, leaves: Array, gradient: Array, curvature: Array
) -> None:
    """Sum the loss's first and second derivatives over the frames of each leaf, into arrays (leaves, states)."""
    p = np.empty_like(priors)
    for i in range(len(states)):
        _softmax(sums[i], priors, step, p)
        leaf = leaves[i]
        gradient[leaf, states[i]] += 1
        for k in range(len(p)):
            gradient[leaf, k] -= p[k]
        for k in range(len(p)):
            curvature[leaf, k] += p[k] - p[k] * p[k]
