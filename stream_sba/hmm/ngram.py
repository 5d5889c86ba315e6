"""An n-gram over labels, compiled to two tables so that the decoder never backs off."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from stream_sba.errors import require
from stream_sba.kernel import Array

_ORDER = 4
_LEAST_VISITS = 20  # for a history of two labels or more to be kept
_MOST_CELLS = 200_000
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
    def fit(cls, sequences: Iterable[Sequence[int]], labels: int) -> "NGram":
        """Interpolate each history with the next shorter one, by Witten and Bell's rule."""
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
        probabilities = np.full((len(index), labels), 1 / labels)
        successors = np.zeros((len(index), labels), np.int32)
        for history, row in index.items():
            shorter, seen = index[history[1:]], followers[history]
            counts = probabilities[shorter] * max(len(seen), 1)
            counts[list(seen)] += list(seen.values())
            probabilities[row] = counts / counts.sum()
            successors[row] = [index.get((*history, k), fallback) for k, fallback in enumerate(successors[shorter])]
        mixed = (1 - _ANY_ORDER) * probabilities + _ANY_ORDER / labels
        return cls(mixed.astype(np.float16).astype(np.float32), successors)  # the zeroed bits compress away
