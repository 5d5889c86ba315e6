"""Gaussian mixtures of any covariance in double precision, for HMMs that were fitted elsewhere."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream_sba.errors import require
from stream_sba.hmm.mixtures import check_mixtures, separation
from stream_sba.kernel import Array, kernel


@dataclass(frozen=True, eq=False)
class Gaussians:
    """State s owns the components `first[s] : first[s + 1]`."""

    first: Array  # (states + 1,) int32
    weights: Array  # (components,)
    means: Array  # (components, features)
    covariances: Array  # (components, features, features), or (components, features) if they are diagonal

    def __post_init__(self) -> None:
        check_mixtures(self.first, self.weights, self.means)
        require(all(a.dtype == np.float64 for a in (self.weights, self.means, self.covariances)), "malformed mixtures")
        require(self.covariances.shape in (self.means.shape, (*self.means.shape, self.width)), "malformed mixtures")
        spreads = self.covariances if self.covariances.ndim == 2 else np.linalg.eigvalsh(self.covariances)
        require((spreads > 0).all(), "impossible mixtures")

    @classmethod
    def of(cls, first: Array, weights: Array, means: Array, covariances: Array) -> Gaussians:
        diagonal = np.diagonal(covariances, axis1=1, axis2=2).copy()
        return cls(first, weights, means, covariances if np.tril(covariances, -1).any() else diagonal)

    @cached_property
    def _layout(self) -> tuple[Array, Array]:
        """Each component's log weight and density at its mean, and its inverse Cholesky factor or that's diagonal."""
        if self.covariances.ndim == 2:
            whitening = (diagonal := self.covariances**-0.5)[..., None].copy()
        else:
            whitening = np.tril(np.linalg.inv(np.linalg.cholesky(self.covariances)))
            diagonal = np.diagonal(whitening, axis1=1, axis2=2)
        return np.log(self.weights) + np.log(diagonal).sum(axis=1) - self.width / 2 * math.log(2 * math.pi), whitening

    @property
    def states(self) -> int:
        return len(self.first) - 1

    @property
    def width(self) -> int:
        return int(self.means.shape[1])

    def reliance(self) -> Array:
        return separation(self.first, self.weights, self.means, 1 / (self._layout[1] ** 2).sum(axis=2))

    def score(self, features: Array) -> Array:
        """As `exact`, in the float32 that decoders take."""
        return np.maximum(self.exact(features.astype(np.float64)), -1e30).astype(np.float32)

    def exact(self, features: Array) -> Array:
        """Log-likelihoods (n, states) of float64 `features` (n, width). A blank frame scores 0 in every state."""
        out = np.zeros((len(features), self.states))
        _score(features, self.first, self._layout[0], self.means, self._layout[1], out)
        return out


@kernel
def _score(features: Array, first: Array, constants: Array, means: Array, whitening: Array, out: Array) -> None:
    width = means.shape[1]
    centred = np.empty(width)
    for t in range(len(features)):
        for state in range(0 if math.isnan(features[t, 0]) else len(first) - 1):
            total = -np.inf
            for c in range(first[state], first[state + 1]):
                distance = 0.0
                for d in range(width):
                    centred[d] = features[t, d] - means[c, d]
                if whitening.shape[2] == 1:
                    for d in range(width):
                        distance += (whitening[c, d, 0] * centred[d]) ** 2
                else:
                    for d in range(width):
                        along = 0.0
                        for e in range(d + 1):
                            along += whitening[c, d, e] * centred[e]
                        distance += along * along
                total = np.logaddexp(total, constants[c] - distance / 2)
            out[t, state] = total
