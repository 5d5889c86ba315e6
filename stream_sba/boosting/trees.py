"""The weak learner: an oblivious tree, grown on a sketch of the gradient."""

from functools import partial

import numpy as np

from stream_sba.boosting.binning import BINS
from stream_sba.kernel import CORES, Array, aligned, kernel, on_all_cores
from stream_sba.simd import fill, load, store, total

SKETCH = 16  # lane 0 holds a row's weight, and the others random mixtures of its gradient
_DIRECTIONS = np.array([0] + [1] * (SKETCH - 1), np.float32)
_WORTH_A_THREAD = 100_000  # rows times columns


def grow_tree(columns: Array, sketch: Array, depth: int, damping: float) -> tuple[Array, Array]:
    """The column and the bin (depth,) that each level splits above, for `columns` (k, n) and a `sketch` (n, SKETCH)."""
    parts = np.array_split(np.arange(len(columns)), CORES if columns.size > _WORTH_A_THREAD else 1)
    histograms = [aligned((2 ** (depth - 1), BINS, SKETCH), np.float32) for _ in parts]
    gains = np.zeros((len(columns), BINS - 1), np.float32)
    leaf = np.zeros(len(sketch), np.uint8)

    def search(level: int, part: int) -> None:
        _search(columns, parts[part], leaf, sketch, _DIRECTIONS, damping, histograms[part][: 2**level], gains)

    chosen, splits = np.empty(depth, int), np.empty(depth, np.uint8)
    for level in range(depth):
        on_all_cores(partial(search, level), range(len(parts)))
        chosen[level], splits[level] = divmod(int(gains.argmax()), BINS - 1)
        leaf += leaf + (columns[chosen[level]] > splits[level])
    return chosen, splits


@kernel
def _search(
    columns: Array,
    which: Array,
    leaf: Array,
    sketch: Array,
    directions: Array,
    damping: float,
    histogram: Array,
    gains: Array,
) -> None:
    """For each of the columns `which`, the gain (BINS - 1,) of splitting every leaf above each bin.

    A row's whole sketch is one vector, so a row costs one addition to `histogram` (leaves, BINS, SKETCH).
    """
    mask, zero, prior = load(directions, 0, SKETCH), fill(np.float32(0), SKETCH), np.float32(damping)
    for c in which:
        column, gain = columns[c], gains[c]
        for at in range(0, histogram.size, SKETCH):
            store(histogram, at, zero)
        for i in range(len(leaf)):
            at = (leaf[i] * BINS + column[i]) * SKETCH
            store(histogram, at, load(histogram, at, SKETCH) + load(sketch, i * SKETCH, SKETCH))
        gain[:] = 0
        for node in range(len(histogram)):
            whole = zero
            for b in range(BINS):
                whole += load(histogram, (node * BINS + b) * SKETCH, SKETCH)
                store(histogram, (node * BINS + b) * SKETCH, whole)
            weight = histogram[node, BINS - 1, 0]
            for b in range(BINS - 1 if weight > 0 else 0):
                left = load(histogram, (node * BINS + b) * SKETCH, SKETCH)
                right, below = whole - left, histogram[node, b, 0]
                merit = left * left * fill(np.float32(1) / (below + prior), SKETCH)
                merit += right * right * fill(np.float32(1) / (weight - below + prior), SKETCH)
                gain[b] += total(merit * mask)


@kernel
def find_leaves(bins: Array, start: int, features: Array, splits: Array, out: Array) -> None:
    """The leaf of one tree for the rows of `bins` (features, n) from `start`, as many as `out` (uint8) holds."""
    out[:] = 0
    for level in range(len(features)):
        column, split = bins[features[level], start:], splits[level]
        for i in range(len(out)):
            out[i] = 2 * out[i] + (column[i] > split)
