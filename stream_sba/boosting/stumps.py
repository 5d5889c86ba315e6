"""Ensembles of stumps, summed into one table so that a frame's cost does not grow with their number."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream_sba.boosting.adaboost import Rounds
from stream_sba.boosting.binning import BINS
from stream_sba.errors import require
from stream_sba.kernel import Array, kernel, padded
from stream_sba.simd import fill, load, store

_LANES = 32


@dataclass(frozen=True, eq=False)
class Stumps:
    """A feature falls in one bin, and adds that bin's row of the table to all the ensembles' scores at once."""

    edges: Array  # (features, BINS - 1) float32
    table: Array  # (features, BINS, ensembles) float32

    def __post_init__(self) -> None:
        require(self.edges.dtype == self.table.dtype == np.float32 and self.table.ndim == 3, "malformed stumps")
        require(self.edges.shape == (len(self.table), BINS - 1) and self.table.shape[1] == BINS, "malformed stumps")

    @classmethod
    def of(cls, ensembles: Sequence[Rounds], rounds: int, edges: Array) -> Stumps:
        """The first `rounds` of each, doubled to give log-likelihood ratios."""
        table = np.zeros((len(edges), BINS, len(ensembles)), np.float32)
        for k, (features, splits, votes) in enumerate(ensembles):
            steps = np.where(np.arange(BINS) > splits[:rounds, None], votes[:rounds, 1:], votes[:rounds, :1])
            np.add.at(table[:, :, k], features[:rounds], 2 * steps)
        return cls(edges, table)

    @property
    def states(self) -> int:
        return int(self.table.shape[2])

    @property
    def width(self) -> int:
        return len(self.edges)

    def selection(self) -> tuple[Array, Stumps]:
        """The features that some stump asks about, and the same stumps over those features alone."""
        selected = np.union1d(np.flatnonzero(self.table.any(axis=(1, 2))), [0])
        return selected, Stumps(self.edges[selected], self.table[selected])

    def reliance(self) -> Array:
        """(features, ensembles): the variance that each feature gives each score."""
        return np.asarray(self.table.var(axis=1))

    @cached_property
    def _table(self) -> Array:
        return padded(self.table, _LANES)

    def score(self, features: Array) -> Array:
        """Scores (n, ensembles) of float32 `features` (n, width). A blank frame scores 0 in all."""
        out = np.zeros((len(features), self._table.shape[2]), np.float32)
        _score(features, self.edges, self._table, np.empty(self.width, np.uint32), out)
        return np.ascontiguousarray(out[:, : self.states])


@kernel
def _score(rows: Array, edges: Array, table: Array, places: Array, out: Array) -> None:
    width = table.shape[2]
    for t in range(len(rows)):
        if math.isnan(rows[t, 0]):
            continue
        for feature in range(len(edges)):
            found = 0
            for edge in range(BINS - 1):
                found += rows[t, feature] > edges[feature, edge]
            places[feature] = feature * BINS + found
        for column in range(0, width, _LANES):
            running = fill(np.float32(0), _LANES)
            for feature in range(len(edges)):
                running += load(table, places[feature] * width + column, _LANES)
            store(out, t * width + column, running)
