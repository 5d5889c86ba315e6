"""How features become a score for each state: the one thing in which the methods' models differ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stream_sba.boosting.ensemble import Ensemble
from stream_sba.boosting.stumps import Stumps
from stream_sba.errors import require
from stream_sba.features.linear import LANES, multiply_rows
from stream_sba.hmm.gaussians import Gaussians
from stream_sba.hmm.mixtures import Mixtures
from stream_sba.kernel import Array, padded

_VOTE = 8.0  # in logs: what one frame's vote is worth before the decoder scales it


@dataclass(frozen=True, eq=False)
class ScoreSpace:
    """The ensembles' scores as features for Gaussians. `directions` takes out the correlation that those cannot fit."""

    ensembles: Ensemble | Stumps
    directions: Array  # (ensembles, dimensions) float32

    def __post_init__(self) -> None:
        fitting = self.directions.ndim == 2 and len(self.directions) == self.ensembles.states
        require(fitting, "the directions do not fit the ensembles")

    @cached_property
    def _matrix(self) -> Array:
        return padded(self.directions, LANES)

    def project(self, features: Array) -> Array:
        """A blank frame stays blank."""
        out = np.empty((len(features), self._matrix.shape[1]), np.float32)
        multiply_rows(self.ensembles.score(features), self._matrix, out)
        out[np.isnan(features[:, 0])] = np.nan
        return np.ascontiguousarray(out[:, : self.directions.shape[1]])


@dataclass(frozen=True, eq=False)
class OnScores:
    """Gaussian mixtures in the space of ensemble scores."""

    space: ScoreSpace
    mixtures: Mixtures
    owners: tuple[int, ...]  # class c has the ensembles `owners[c] : owners[c + 1]`

    def __post_init__(self) -> None:
        require(self.space.directions.shape[1] == self.mixtures.width, "the mixtures do not fit the ensembles")

    @property
    def states(self) -> int:
        return self.mixtures.states

    @property
    def width(self) -> int:
        return self.space.ensembles.width

    def score(self, features: Array) -> Array:
        return self.mixtures.score(self.space.project(features))


@dataclass(frozen=True, eq=False)
class Votes:
    """Each frame votes for the class whose ensemble scores highest."""

    ensembles: Stumps

    @property
    def states(self) -> int:
        return self.ensembles.states

    @property
    def width(self) -> int:
        return self.ensembles.width

    def score(self, features: Array) -> Array:
        scores = self.ensembles.score(features)
        winners = (scores == scores.max(axis=1, keepdims=True)) & ~np.isnan(features[:, :1])
        return np.asarray(winners * np.float32(_VOTE))


Observations = Ensemble | Stumps | Mixtures | Gaussians | OnScores | Votes


def first_stage(observations: Observations) -> Ensemble | Stumps | Mixtures | Gaussians:
    """The part that reads the features."""
    if isinstance(observations, OnScores):
        return observations.space.ensembles
    return observations.ensembles if isinstance(observations, Votes) else observations
