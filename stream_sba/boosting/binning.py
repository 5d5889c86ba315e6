"""Features as small integers, so that a split search is a histogram."""

import numpy as np

from stream_sba.kernel import Array, kernel

BINS = 32


def bin_edges(sample: Array) -> Array:
    """Edges (features, BINS - 1) that share the rows of `sample` (n, features) about equally among the bins.

    Each edge moves to the widest gap near its quantile. Where classes are far apart, it then falls between them
    and not at the rim of one.
    """
    ordered = np.sort(sample.T.astype(np.float32, order="C"), axis=1)
    ordered = np.concatenate([ordered, ordered[:, -1:]], axis=1)
    n = len(sample)
    edges = np.empty((len(ordered), BINS - 1), np.float32)
    every = np.arange(len(ordered))
    for edge in range(BINS - 1):
        low, high = (int(n * (edge + shift) / BINS) for shift in (0.5, 1.5))
        near = ordered[:, low : max(high, low + 1) + 1]
        gaps = np.diff(near, axis=1)
        widest = gaps.argmax(axis=1)
        clear = gaps[every, widest] > 0.1 * (near[:, -1] - near[:, 0])
        at = np.where(clear, widest, gaps.shape[1] // 2)
        edges[:, edge] = near[every, at] + gaps[every, at] / 2
    return edges


@kernel
def bin_rows(rows: Array, edges: Array) -> Array:
    """The count of edges below each value of `rows` (n, features), so that bin > b just when value > edges[b]."""
    out = np.empty(rows.shape, np.uint8)
    by_edge, below = np.ascontiguousarray(edges.T), np.empty(len(edges), np.int32)
    for t in range(len(rows)):
        below[:] = 0
        for edge in range(BINS - 1):
            for feature in range(len(edges)):
                below[feature] += rows[t, feature] > by_edge[edge, feature]
        for feature in range(len(edges)):
            out[t, feature] = below[feature]
    return out
