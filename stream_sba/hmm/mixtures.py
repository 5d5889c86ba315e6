"""Diagonal Gaussian mixtures, one per state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream_sba.errors import require
from stream_sba.kernel import Array, kernel, padded
from stream_sba.simd import fill, load, store

_LANES = 16
_NEGLIGIBLE = -16.0  # a component this far below the best, in logs, is lost in float32


def check_mixtures(first: Array, weights: Array, means: Array) -> None:
    require(first.dtype == np.int32 and first.ndim == 1 and len(first) > 1, "no mixtures")
    require(first[0] == 0 and np.diff(first.astype(np.int64)).min() > 0, "a state without a mixture")
    require(means.ndim == 2 and weights.shape == (first[-1],) == means.shape[:1], "mixtures of the wrong shape")
    require((weights > 0).all(), "impossible mixtures")


def separation(first: Array, weights: Array, means: Array, variances: Array) -> Array:
    """(features, states): how far each state lies from the others, in its own deviations, squared."""
    distances = weights[:, None] * (means - means.mean(axis=0)) ** 2 / variances
    return np.asarray(np.add.reduceat(distances, first[:-1]).T)


@dataclass(frozen=True, eq=False)
class Mixtures:
    """State s owns the components `first[s] : first[s + 1]`."""

    first: Array  # (states + 1,) int32
    weights: Array  # (components,)
    means: Array  # (components, features)
    variances: Array  # (components, features)

    def __post_init__(self) -> None:
        check_mixtures(self.first, self.weights, self.means)
        require(self.means.shape == self.variances.shape and (self.variances > 0).all(), "impossible mixtures")

    @classmethod
    def join(cls, parts: Sequence[Mixtures]) -> Mixtures:
        sizes = np.concatenate([np.diff(part.first) for part in parts])
        return cls(
            np.cumsum([0, *sizes]).astype(np.int32),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.means for part in parts]),
            np.concatenate([part.variances for part in parts]),
        )

    @property
    def states(self) -> int:
        return len(self.first) - 1

    @property
    def width(self) -> int:
        return int(self.means.shape[1])

    def reliance(self) -> Array:
        return separation(self.first, self.weights, self.means, self.variances)

    @cached_property
    def _layout(self) -> tuple[Array, Array, Array, Array]:
        constants = np.log(self.weights) - 0.5 * np.log(2 * np.pi * self.variances).sum(axis=1)
        scales = (2 * self.variances.T) ** -0.5
        return self.first, padded(constants, _LANES), padded(self.means.T, _LANES), padded(scales, _LANES)

    def score(self, features: Array) -> Array:
        """Log-likelihoods (n, states) of float32 `features` (n, width). A blank frame scores 0 in every state."""
        return self.score_components(features, np.empty((0, 0), np.int32))

    def score_components(self, features: Array, nearest: Array) -> Array:
        """As `score`, and fills `nearest` (n, states) with each state's likeliest component unless it is empty."""
        first, constants, means, scales = self._layout
        out = np.empty((len(features), self.states), np.float32)
        _score(features, first, constants, means, scales, np.empty_like(constants), out, nearest)
        return out


@kernel
def _score(
    features: Array,
    first: Array,
    constants: Array,
    means: Array,
    scales: Array,
    work: Array,
    out: Array,
    nearest: Array,
) -> None:
    """`means` and `scales` are (features, components), so that one vector serves 16 components."""
    width, components = means.shape
    for t in range(len(features)):
        if math.isnan(features[t, 0]):
            out[t] = 0
            continue
        for column in range(0, components, _LANES):
            density = load(constants, column, _LANES)
            for d in range(width):
                at = d * components + column
                distance = (fill(features[t, d], _LANES) - load(means, at, _LANES)) * load(scales, at, _LANES)
                density -= distance * distance
            store(work, column, density)
        for state in range(len(first) - 1):
            best = first[state]
            for component in range(first[state] + 1, first[state + 1]):
                if work[component] > work[best]:
                    best = component
            mass = np.float32(0)
            for component in range(first[state], first[state + 1]):
                if work[component] - work[best] > _NEGLIGIBLE:
                    mass += math.exp(work[component] - work[best])
            out[t, state] = work[best] + math.log(mass)
            if len(nearest):
                nearest[t, state] = best
