"""An n-gram over labels, compiled to two tables so that the decoder never backs off."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from stream_sba.errors import require
from stream_sba.kernel import Array

_ORDER = 7
_LEAST_VISITS = 5  # for a history of two labels or more to be kept
_MOST_CELLS = 1_200_000
_DROPPED = 2**19  # probabilities are kept to 3%, and the zeroed bits compress away
_ANY_ORDER = 0.01  # set aside for all labels alike: live input need not follow the script of the recordings


@dataclass(frozen=True, eq=False)
class NGram:
    """A *history* is a run of recent labels. History 0 is empty, and every other one ends in a label."""

    probabilities: Array  # (histories, labels) float32: of each label after a history
    successors: Array  # (histories, labels) int32: the history once that label has come

    def __post_init__(self) -> None:
        require(self.probabilities.dtype == np.float32 and self.successors.dtype == np.int32, "a malformed n-gram")
        require(self.successors.ndim == 2 and self.successors.shape == self.probabilities.shape, "a malformed n-gram")
        require(self.successors.min() >= 0 and self.successors.max() < len(self.successors), "a malformed n-gram")
        require(((self.probabilities > 0) & (self.probabilities <= 1)).all(), "a malformed n-gram")

    @classmethod
    def fit(cls, sequences: Iterable[Sequence[int]], labels: int) -> NGram:
        """Interpolate each history with the next shorter one, by Kneser and Ney's rule with three discounts."""
        followers: defaultdict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
        for sequence in sequences:
            for i, label in enumerate(sequence):
                for length in range(min(i + 1, _ORDER)):
                    followers[tuple(sequence[i - length : i])][label] += 1
        # A history is never more frequent than its parts, so this order keeps the parts of all that it keeps.
        frequent = sorted(followers, key=lambda history: (-followers[history].total(), len(history), history))
        longer = [h for h in frequent if len(h) > 1 and followers[h].total() >= _LEAST_VISITS][: _MOST_CELLS // labels]
        histories = [(), *((label,) for label in range(labels)), *sorted(longer, key=len)]
        index = {history: row for row, history in enumerate(histories)}
        counts = np.zeros((len(index), labels))
        for history, row in index.items():
            counts[row, list(followers[history])] = list(followers[history].values())
        shorter, lengths = np.array([index[h[1:]] for h in histories]), np.array(list(map(len, histories)))
        # A shorter history stands in only where a longer one has failed, so what those explain counts once each.
        np.subtract.at(counts, shorter[1:], np.maximum(counts[1:] - 1, 0))
        probabilities = np.full((len(index), labels), 1 / labels)
        successors = np.zeros((len(index), labels), np.int32)
        successors[[index[h[:-1]] for h in histories[1:]], [h[-1] for h in histories[1:]]] = np.arange(1, len(index))
        for length in range(lengths.max() + 1):
            rows = np.flatnonzero(lengths == length)
            discounts = _discounts(counts[rows])[np.minimum(counts[rows], 3).astype(int)]
            spare = discounts.sum(axis=1, keepdims=True) + 1e-9
            weights = counts[rows] - discounts + spare * probabilities[shorter[rows]]
            probabilities[rows] = weights / weights.sum(axis=1, keepdims=True)
            successors[rows] = np.where(successors[rows] > 0, successors[rows], successors[shorter[rows]])
        totals = np.array([followers[()][label] for label in range(labels)]) + 1
        probabilities[0] = totals / totals.sum()  # nothing backs off to it now, so it can say how common labels are
        mixed = (1 - _ANY_ORDER) * probabilities + _ANY_ORDER / labels
        rounded = (mixed.astype(np.float32).view(np.uint32) + _DROPPED // 2) & ~np.uint32(_DROPPED - 1)
        return cls(rounded.view(np.float32), successors)


def _discounts(counts: Array) -> Array:
    """What is taken from counts of 0, 1, 2 and more, estimated as by Chen and Goodman."""
    seen = np.array([np.sum(counts == times) + 1 for times in (1, 2, 3, 4)])
    found = np.arange(1, 4) - np.arange(2, 5) * seen[0] / (seen[0] + 2 * seen[1]) * seen[1:] / seen[:-1]
    return np.append(0, np.clip(found, 0.3, np.arange(1, 4) - 0.05))
