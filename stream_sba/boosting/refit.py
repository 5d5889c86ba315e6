"""Fitting all trees' leaves again, together, as short codes that one matrix turns into any number of scores.

Boosting never revisits a leaf, and its leaves are as wide as there are states. Here a leaf stays one cache line
however many variants the states have, and all trees learn to work with those that came after them.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from stream_sba.boosting.ensemble import LANES, Ensemble
from stream_sba.boosting.trees import find_leaves
from stream_sba.exponentials import exponentials
from stream_sba.kernel import Array, aligned, kernel, on_all_cores
from stream_sba.simd import fill, load, store, total

RANK = LANES
BATCH = 1024
_PARTS = 2  # of the trees, for threads. Fixed, so that the model does not depend on the number of cores
_TOGETHER = 4  # trees whose leaves are added in one pass over a batch
_KEPT = 0.9  # the share of the trees that see a batch
_LEAF_RATE, _READOUT_RATE = 0.004, 0.002
_DAMPING = 0.3  # of a tree's mean squared gradient: it holds back the leaves of few frames
_LEVELS = 3.0  # steps in a typical leaf value


class Refit:
    """`parents` names the state that each score starts from. `heads` bounds the runs of scores that compete."""

    def __init__(self, ensemble: Ensemble, parents: Array, heads: Sequence[int], counts: Array) -> None:
        self._ensemble, self._heads = ensemble, np.array(heads)
        self._questions = ensemble.features.T.copy(), ensemble.thresholds.T.copy()
        leaves = ensemble.leaves.reshape(-1, ensemble.states).astype(np.float32) * np.float32(ensemble.step)
        leaves -= leaves.mean(axis=1, keepdims=True)
        directions = np.linalg.eigh(leaves.T @ leaves)[1][:, ::-1][:, :RANK]
        self._table = aligned((*ensemble.leaves.shape[:2], RANK), np.float32)
        self._table.reshape(-1, RANK)[:, : directions.shape[1]] = leaves @ directions
        self._squares = np.zeros(self._table.shape[:2], np.float32)
        self._priors = np.concatenate([np.log(c / c.sum()) for c in np.split(counts + 1, heads[1:-1])]).astype("f4")
        self._readout = np.zeros((RANK + 1, len(parents)), np.float32)
        self._readout[: directions.shape[1]] = directions.T[:, parents]
        self._moments, self._steps = np.zeros((2, *self._readout.shape), np.float32), np.zeros((), int)
        self.state = self._table, self._squares, self._readout, self._moments, self._steps  # all that changes

    def learn(self, columns: Array, start: int, targets: Array, pace: float, rng: np.random.Generator) -> float:
        """One step on frames from `start` of `columns` (features, all), with `targets` (n, heads). Returns the loss."""
        self._steps += 1
        trees, n = len(self._table), len(targets)
        leaves = np.empty((trees, n), np.uint8)
        chosen = np.sort(rng.permutation(trees)[: math.ceil(_KEPT * trees)])
        parts, gain = np.array_split(chosen, _PARTS), np.float32(trees / len(chosen))
        codes = np.ones((n, RANK + 1), np.float32)
        codes[:, :RANK] = gain * sum(
            on_all_cores(partial(_codes, self._table, columns, start, *self._questions, leaves), parts)
        )
        errors = codes @ self._readout + self._priors
        loss = _errors(errors, self._heads, targets)
        blame = np.matmul(errors, self._readout[:RANK].T, out=aligned((n, RANK), np.float32))
        blame -= blame.mean(axis=0)  # what all frames share is the bias's to mend, not a thousand trees' at once
        memory = max(0.01, 1 / (int(self._steps) * _KEPT + 1))
        update = partial(_update, self._table, self._squares, leaves, blame, pace * _LEAF_RATE, memory)
        on_all_cores(update, parts)
        gradient, (mean, square) = codes.T @ errors, self._moments
        mean += 0.1 * (gradient - mean)
        square += max(0.01, 1 / int(self._steps)) * (gradient * gradient - square)
        self._readout -= pace * _READOUT_RATE * mean / (np.sqrt(square) + 1e-6)
        return loss / n

    def ensemble(self) -> Ensemble:
        """Each lane of the codes is rounded to a step of its own."""
        steps = np.sqrt(np.mean(self._table**2, axis=(0, 1))) / _LEVELS + 1e-12
        leaves = np.clip(np.rint(self._table / steps), -127, 127).astype(np.int8)
        readout = self._readout * np.append(steps, 1)[:, None]
        return replace(self._ensemble, leaves=leaves, step=1.0, readout=readout.astype(np.float32))


@kernel
def _codes(
    table: Array, columns: Array, start: int, features: Array, thresholds: Array, leaves: Array, trees: Array
) -> Array:
    out, size = np.zeros((leaves.shape[1], RANK), np.float32), table.shape[1]
    for first in range(0, len(trees), _TOGETHER):
        some = trees[first : first + _TOGETHER]
        for tree in some:
            find_leaves(columns, start, features[tree], thresholds[tree], leaves[tree])
        for i in range(len(out)):
            running = load(out, i * RANK, RANK)
            for tree in some:
                running += load(table, (tree * size + leaves[np.uint32(tree), i]) * RANK, RANK)
            store(out, i * RANK, running)
    return out


@kernel
def _errors(scores: Array, heads: Array, targets: Array) -> float:
    """Turn `scores` (n, columns) into the softmax loss's gradient, and return that loss."""
    loss = 0.0
    for i in range(len(scores)):
        for head in range(len(heads) - 1):
            row = scores[i, heads[head] : heads[head + 1]]
            share = np.float32(1) / exponentials(row, np.float32(1), np.float32(-30), row)
            for k in range(len(row)):
                row[k] *= share
            loss -= math.log(scores[i, targets[i, head]])
            scores[i, targets[i, head]] -= 1
    return loss


@kernel
def _update(
    table: Array,
    squares: Array,
    leaves: Array,
    blame: Array,
    rate: float,
    memory: float,
    trees: Array,
) -> None:
    """RMSprop with one scale for each leaf."""
    size = table.shape[1]
    gradient, zero = np.empty((size, RANK), np.float32), fill(np.float32(0), RANK)
    for tree in trees:
        found, scales = leaves[tree], squares[tree]
        for leaf in range(size):
            store(gradient, leaf * RANK, zero)
        for i in range(len(found)):
            store(gradient, found[i] * RANK, load(gradient, found[i] * RANK, RANK) + load(blame, i * RANK, RANK))
        floor = _DAMPING * scales.mean() + 1e-12
        for leaf in range(size):
            slope, at = load(gradient, leaf * RANK, RANK), (tree * size + leaf) * RANK
            scales[leaf] += memory * (total(slope * slope) / RANK - scales[leaf]) + 1e-20
            step = fill(np.float32(rate / math.sqrt(scales[leaf] + floor)), RANK)
            store(table, at, load(table, at, RANK) - step * slope)
