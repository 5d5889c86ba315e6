"""The states and transitions of one HMM per class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream_sba.errors import require
from stream_sba.kernel import Array

_RESTART, _LATE_START = 1e-3, 0.05


class Chain(NamedTuple):
    """One class's probabilities: of starting in a state (S,), moving (S, S), and ending in a state (S,)."""

    start: Array
    transitions: Array
    end: Array

    @property
    def is_ergodic(self) -> bool:
        """Whether any state may follow any other, as for repeating motion."""
        return bool(self.transitions.all())


def left_to_right(states: int) -> Chain:
    """Every state is visited in order, and the last one is left for the next label."""
    steps = np.eye(states)
    return Chain(steps[0], (steps + np.eye(states, k=1)) / 2, steps[-1] / 2)


def ergodic(states: int, leaving: float | None = None) -> Chain:
    """Any state may follow any other: for as long as the stream lasts, or with a chance of `leaving` on each frame."""
    moves = np.full((states, states), (1 - (leaving or 0)) / states)
    return Chain(np.full(states, 1 / states), moves, np.full(states, leaving or 1.0))


def looped(chain: Chain) -> Chain:
    """A left-to-right chain for an endless stream, where an example may be cut short, joined late or done again."""
    states = len(chain.start)
    moves = chain.transitions + np.outer(chain.end + _RESTART, chain.start)
    start = (1 - _LATE_START) * chain.start + _LATE_START / states
    return Chain(start, moves / moves.sum(axis=1, keepdims=True), np.ones(states))


def reestimate(chain: Chain, path: Array, bounds: Array) -> Chain:
    """Count the moves in `path`, whose segments run from one of `bounds` to the next.

    The old chain counts as one more visit, so that no allowed move is lost.
    """
    states = len(chain.start)
    inside = np.delete(path[:-1] * states + path[1:], bounds[1:-1] - 1)

    def counted(old: Array, seen: Array) -> Array:
        return np.where(old > 0, np.maximum(old, 0.01) + np.bincount(seen, minlength=old.size).reshape(old.shape), 0)

    start, moves = counted(chain.start, path[bounds[:-1]]), counted(chain.transitions, inside)
    if (chain.end == 1).all():
        return Chain(start / start.sum(), moves / moves.sum(axis=1, keepdims=True), chain.end)
    end = counted(chain.end, path[bounds[1:] - 1])
    visits = moves.sum(axis=1) + end
    return Chain(start / start.sum(), moves / visits[:, None], end / visits)


@dataclass(frozen=True, eq=False)
class Topology:
    """All classes' chains. States are numbered through all classes, and class c owns `first[c] : first[c + 1]`."""

    first: Array  # (classes + 1,) int32
    start: Array  # (states,)
    transitions: Array  # (states, most states in a class): to the states of the same class
    end: Array  # (states,)

    def __post_init__(self) -> None:
        require(self.first.dtype == np.int32 and self.first.ndim == 1 and len(self.first) > 1, "no classes")
        sizes = np.diff(self.first.astype(np.int64))
        require(self.first[0] == 0 and sizes.min() > 0, "a class without states")
        shapes = (self.states,), (self.states, sizes.max()), (self.states,)
        for part, shape in zip((self.start, self.transitions, self.end), shapes, strict=True):
            require(part.shape == shape and part.dtype == np.float64, "transitions of the wrong shape")
            require(((part >= 0) & (part <= 1)).all(), "transitions that are not probabilities")

    @classmethod
    def of(cls, chains: Sequence[Chain]) -> Topology:
        sizes = [len(chain.start) for chain in chains]
        return cls(
            np.cumsum([0, *sizes]).astype(np.int32),
            np.concatenate([chain.start for chain in chains]),
            np.concatenate([np.pad(c.transitions, ((0, 0), (0, max(sizes) - len(c.start)))) for c in chains]),
            np.concatenate([chain.end for chain in chains]),
        )

    def chain(self, c: int) -> Chain:
        a, b = self.first[c : c + 2]
        return Chain(self.start[a:b].copy(), self.transitions[a:b, : b - a].copy(), self.end[a:b].copy())

    @property
    def classes(self) -> int:
        return len(self.first) - 1

    @property
    def states(self) -> int:
        return int(self.first[-1])
