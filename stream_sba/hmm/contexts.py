"""States whose score depends on the label before or after, as a phoneme's sound does."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stream_sba.errors import require
from stream_sba.hmm.topology import Topology
from stream_sba.kernel import Array


@dataclass(frozen=True, eq=False)
class Contexts:
    """A state's *neighbour* is the label before its own, or the one after if it looks `ahead`.

    The first columns of a model's scores are the states' own, whatever the neighbour. Their *variants* follow.
    """

    columns: Array  # (states, classes) int32: the variant of a state beside each neighbour
    ahead: Array  # (states,) int8. Such a state is the last of its class, and leads only to itself or out

    def __post_init__(self) -> None:
        require(self.columns.dtype == np.int32 and self.ahead.dtype == np.int8, "contexts of the wrong type")
        require(self.columns.ndim == 2 and self.ahead.shape == self.columns.shape[:1], "contexts of the wrong shape")
        require(self.columns.min() >= 0, "impossible contexts")

    @property
    def width(self) -> int:
        return int(self.columns.max()) + 1

    @property
    def parents(self) -> Array:
        """The state of each column of scores."""
        parents = np.arange(self.width)
        parents[self.columns] = np.arange(len(self.columns))[:, None]
        return parents

    def fit(self, topology: Topology, width: int) -> bool:
        """Whether they suit the `topology`, and scores of this `width`."""
        if self.columns.shape != (topology.states, topology.classes) or not topology.states <= self.width == width:
            return False
        return bool(np.isin(self.ahead, (0, 1)).all() and (self.ahead <= can_look_ahead(topology)).all())

    @classmethod
    def tied(cls, counts: Array, sums: Array, ahead: Array, variants: int) -> Contexts:
        """Share `variants` among the states, where they explain the most variance.

        `counts` (states, classes) and `sums` (states, classes, features) are of the frames beside each neighbour.
        A neighbour that was never seen gets the state's commonest variant.
        """
        states = len(counts)
        merges = [list(_ward(counts[s].astype(float), sums[s].astype(float))) for s in range(states)]
        costs = [np.inf, *sorted((cost for state in merges for cost, _, _ in state), reverse=True)]
        dearest = costs[np.clip(variants - states, 0, len(costs) - 1)]
        columns, first = np.zeros(counts.shape, np.int32), states
        for s in range(states):
            group = np.arange(counts.shape[1])
            for cost, kept, merged in merges[s]:
                group[group == merged] = kept if cost < dearest else merged
            group[counts[s] == 0] = np.bincount(group, counts[s]).argmax()
            columns[s] = first + np.unique(group, return_inverse=True)[1]
            first = columns[s].max() + 1
        return cls(columns, ahead.astype(np.int8))


def can_look_ahead(topology: Topology) -> Array:
    """For each state, whether it is the last of its class, no segment starts in it, and it leads to no other."""
    last, able = topology.first[1:] - 1, np.zeros(topology.states, bool)
    onward = topology.transitions[last].sum(axis=1) - topology.transitions[last, np.diff(topology.first) - 1]
    able[last] = (topology.start[last] == 0) & (onward == 0)
    return able


def _ward(counts: Array, sums: Array) -> Iterator[tuple[float, int, int]]:
    """Merge groups two at a time, by Ward's rule. Yields the rising cost, the group that is kept and the other."""
    while len(left := np.flatnonzero(counts)) > 1:
        n, means = counts[left], sums[left] / counts[left, None]
        squares = (means**2).sum(axis=1)
        costs = (squares + squares[:, None] - 2 * means @ means.T) / (1 / n + 1 / n[:, None])
        np.fill_diagonal(costs, np.inf)
        kept, merged = left[list(divmod(costs.argmin(), len(left)))]
        counts[kept], sums[kept], counts[merged] = counts[kept] + counts[merged], sums[kept] + sums[merged], 0
        yield float(costs.min()), kept, merged
