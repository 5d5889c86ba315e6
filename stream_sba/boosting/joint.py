"""Joint boosting: all states under one softmax loss, with trees that they share."""

import math
from collections.abc import Sequence
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

from stream_sba.boosting.ensemble import LANES, Ensemble
from stream_sba.boosting.shard import STEP, News
from stream_sba.boosting.trees import SKETCH, grow_tree
from stream_sba.executors import LOCAL, Executor
from stream_sba.kernel import Array, aligned, round_up

_LARGEST = 8  # in steps
_LEARNING_RATE = 0.3
_DAMPING = 10.0  # added to a leaf's curvature
_LEAF_FRAMES = 300_000  # that a tree's leaves are fitted to, as far as the count of blocks allows
_BLOCKS = (2, 6)
_SPLIT_FRAMES, _SPLIT_SHARDS = 16_384, 8  # of those, that its splits are chosen on, and from so many shards
_CANDIDATES = 48  # features that a tree may choose from
_DEPTHS = (3, 7)
_FRAMES_FOR_A_LEAF = 500
_MOST_BYTES = 2**28  # of leaves


class Booster:
    """Adds trees one at a time, to fit the frames of `shards` that the `executor` holds, of so many `features`.

    Each tree is fitted to the next block of frames, and a block takes in the trees that it has missed only when its
    turn comes. That touches the frames-by-states scores once per pass over the data, not once per tree.
    """

    def __init__(
        self,
        shards: Sequence[Any],
        features: int,
        most_trees: int,
        rng: np.random.Generator,
        most_leaves: float = math.inf,
        executor: Executor = LOCAL,
    ) -> None:
        self._executor, self._offered, self._seed = executor, features, int(rng.integers(2**63))
        counts = np.array(executor.ask([attrgetter("counts")] * len(shards), shards))
        sizes, self._states = counts.sum(axis=1), counts.shape[1]
        n, width = sizes.sum(), round_up(self._states, LANES)
        self._blocks = int(min(np.clip(round(n / _LEAF_FRAMES), *_BLOCKS), sizes.max()))
        self._shards = [shard for shard, size in zip(shards, sizes, strict=True) if size >= self._blocks]
        self._depth = int(np.clip(round(math.log2(min(n / _FRAMES_FOR_A_LEAF, most_leaves))), *_DEPTHS))
        self.most_trees = most_trees = min(most_trees, _MOST_BYTES // (width << self._depth))
        self._features = np.zeros((most_trees, self._depth), np.uint16)
        self._splits = np.zeros((most_trees, self._depth), np.uint8)
        self._table = aligned((most_trees, 2**self._depth, width), np.int8)
        self._count = np.zeros((), int)
        self.state = self._count, self._features, self._splits, self._table  # all that changes
        self._priors = np.full(width, -np.inf, np.float32)
        self._priors[: self._states] = np.log((counts.sum(axis=0) + 1) / (n + self._states))

    @property
    def trees(self) -> int:
        return int(self._count)

    def news(self, first: int = 0, blocks: int = 1) -> News:
        new = slice(first, self.trees)
        trees = self._features[new], self._splits[new], self._table[new]
        return News(first, *trees, self._priors, self.trees % blocks, blocks)

    def _ask(self, question: str, shards: Sequence[Any], *arguments: object) -> list[Any]:
        """Each shard with the trees since its block's last turn, and again with all trees if that was too few."""
        answers = [None] * len(shards)
        for first in max(0, self.trees - self._blocks), 0:
            if asked := [i for i, answer in enumerate(answers) if answer is None]:
                call = methodcaller(question, self.news(first, self._blocks), *arguments)
                found = self._executor.ask([call] * len(asked), [shards[i] for i in asked])
                for i, answer in zip(asked, found, strict=True):
                    answers[i] = answer
        return answers

    def add_tree(self) -> None:
        rng, tree = np.random.default_rng([self._seed, self.trees]), self.trees
        mixing = np.zeros((len(self._priors), SKETCH), np.float32)
        mixing[: self._states, 1:] = rng.standard_normal((self._states, SKETCH - 1))
        candidates = rng.permutation(self._offered)[: min(_CANDIDATES, -(-self._offered // 2))]
        some = [self._shards[i] for i in rng.permutation(len(self._shards))[:_SPLIT_SHARDS]]
        found = self._ask("sketch", some, candidates, mixing, _SPLIT_FRAMES // len(some), rng.integers(2**63))
        columns = np.ascontiguousarray(np.hstack([bins for bins, _ in found]))
        sketch = np.concatenate([part for _, part in found], out=aligned((columns.shape[1], SKETCH), np.float32))
        chosen, self._splits[tree] = grow_tree(columns, sketch, self._depth, _DAMPING)
        self._features[tree] = candidates[chosen]
        gradient, curvature = np.sum(self._ask("leaf_sums", self._shards, self._features[tree], self._splits[tree]), 0)
        newton = _LEARNING_RATE * gradient / (curvature + _DAMPING)
        self._table[tree] = np.clip(np.rint(newton / STEP), -_LARGEST, _LARGEST)
        self._count += 1

    def ensemble(self, edges: Array, trees: int) -> Ensemble:
        """The first `trees`, with bins turned back into thresholds."""
        features, splits = self._features[:trees].T.copy(), self._splits[:trees].T.copy()
        return Ensemble(features, edges[features, splits], self._table[:trees, :, : self._states].copy(), STEP)
