"""Some of the training frames and their scores so far, which answer a booster's two questions for each tree."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_sba.boosting.ensemble import LANES, add_leaves
from stream_sba.boosting.trees import SKETCH, find_leaves
from stream_sba.kernel import Array, aligned, kernel, on_all_cores, round_up
from stream_sba.simd import fill, floats, larger, load, store, total

STEP = 1 / 16  # leaves are whole multiples of this. Later trees mend the rounding, and the many zeros compress well.
_PART = 8192  # rows for one task. Fixed, so that sums, and so the model, do not depend on the number of cores.
_FLOATS = 16  # in a vector
_TILE = 1024  # rows that take their pending trees together


class News(NamedTuple):
    """The trees from number `first` on, the log priors, and which of how many blocks of frames is asked."""

    first: int
    features: Array
    splits: Array
    table: Array
    priors: Array
    block: int
    blocks: int


class Shard:
    """Binned features (features, n) and the state of each frame (n,), in random order if they are to be trained on.

    Scores start `handicaps` (states, n) steps below 0. A shard keeps no trees. If it has missed more than the news
    tell, as after a lost worker or a resumed training, it answers None and is asked again with them all.
    """

    def __init__(
        self,
        bins: Array,
        states: Array,
        count: int,
        handicaps: Array | None = None,
        zeros: Callable[..., Array] = aligned,
    ) -> None:
        self.bins, self.states, self.counts = bins, states, np.bincount(states, minlength=count)
        self._sums = zeros((len(states), round_up(count, LANES)), np.int16)
        if handicaps is not None:
            self._sums[:, : len(handicaps)] -= handicaps.T
        self._trees: dict[int, int] = {}  # that the part which starts at each row has taken in

    def __sizeof__(self) -> int:
        """A cluster would move a shard about if it took it to be small."""
        return self.bins.nbytes + self._sums.nbytes

    def _parts(self, news: News) -> list[slice]:
        start, stop = (len(self.states) * block // news.blocks for block in (news.block, news.block + 1))
        bounds = np.linspace(start, stop, 2 * -(-(stop - start) // (2 * _PART)) + 1).astype(int).tolist()
        return [slice(a, b) for a, b in pairwise(bounds) if b > a]

    def _is_behind(self, parts: list[slice], news: News) -> bool:
        return any(self._trees.get(part.start, 0) < news.first for part in parts)

    def _caught_up(self, part: slice, news: News) -> Array:
        new = slice(self._trees.get(part.start, 0) - news.first, None)
        if len(news.table[new]):
            _add_trees(self.bins, part.start, news.features[new], news.splits[new], news.table[new], self._sums[part])
            self._trees[part.start] = news.first + len(news.table)
        return self._sums[part]

    def scores(self, news: News) -> Array:
        """(n, states), from news of all trees."""
        on_all_cores(lambda part: self._caught_up(part, news), self._parts(news))
        return self._sums[:, : len(self.counts)] * np.float32(STEP)

    def sketch(self, news: News, candidates: Array, mixing: Array, rows: int, seed: int) -> tuple[Array, Array] | None:
        """For about so many `rows`, the bins (candidates, rows), and the gradient times `mixing` (rows, SKETCH).

        That is a fraction of the bytes that their histograms would take, and serves all levels of a tree at once.
        """
        if self._is_behind(parts := self._parts(news), news):
            return None
        rng = np.random.default_rng(seed)
        chosen = rng.permutation(len(parts))[: math.ceil(rows / (parts[0].stop - parts[0].start))]

        def sketched(job: tuple[slice, float]) -> tuple[Array, Array]:
            sums = self._caught_up(job[0], news)
            out = np.empty((min(rows // len(chosen), len(sums)), SKETCH), np.float32)
            skip = round(job[1] * (len(sums) - len(out)))
            here = slice(job[0].start + skip, job[0].start + skip + len(out))
            _sketch(self._sums[here], news.priors, self.states[here], mixing, out)
            return self.bins[candidates, here], out

        bins, sketches = zip(*on_all_cores(sketched, [(parts[i], rng.random()) for i in chosen]), strict=True)
        return np.hstack(bins), np.concatenate(sketches)

    def leaf_sums(self, news: News, features: Array, splits: Array) -> Array | None:
        """The loss's gradient and curvature (2, leaves, states) in each leaf of a new tree."""
        if self._is_behind(parts := self._parts(news), news):
            return None
        shape = 2, 2 ** len(features), len(news.priors)

        def derivatives(part: slice) -> Array:
            sums = self._caught_up(part, news)  # here, so that they are still in the cache below
            leaves, out = np.empty(len(sums), np.uint8), aligned(shape, np.float32)
            find_leaves(self.bins, part.start, features, splits, leaves)
            _derivatives(sums, news.priors, self.states[part], leaves, aligned(shape[2:], np.float32), out[0], out[1])
            return out

        return sum(on_all_cores(derivatives, parts), np.zeros(shape, np.float32))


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
