"""What training produces and recognition needs."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_sba.errors import require
from stream_sba.features.audio import Audio
from stream_sba.features.motion import Motion
from stream_sba.features.pool import Pool, PoolStream
from stream_sba.hmm.contexts import Contexts
from stream_sba.hmm.gaussians import Gaussians
from stream_sba.hmm.ngram import NGram
from stream_sba.hmm.recursions import class_log_likelihoods
from stream_sba.hmm.topology import Topology
from stream_sba.kernel import Array
from stream_sba.likeness import Likeness, compare
from stream_sba.observations import Observations, OnScores
from stream_sba.recording import Input, as_rows
lazy from stream_sba.formats.model_file import save  # the one place where the core reaches out to files

MAX_LABELS = 2000
MAX_LAG_SECONDS = 60.0
_MOST_TIMED_STATES = 16  # of a class: the decoder counts states and paths in 16 bits
_BLOCK = 256  # frames that go through the stages together: few enough to stay in the cache


@dataclass(frozen=True)
class Decoding:
    """How scores become labels. Training sets these."""

    lag: float  # seconds from the end of a segment to its final event, beyond the features' look-ahead
    scale: float  # of the scores: frames overlap, so each is worth less than an independent observation
    penalty: float = 0.0  # in logs, for each new segment
    calibration: tuple[float, float] = (1.0, 0.0)  # slope and offset, on the log odds of a timed label's confidence

    def __post_init__(self) -> None:
        require(0 <= self.lag <= MAX_LAG_SECONDS, f"the lag must be 0 to {MAX_LAG_SECONDS:g} seconds, not {self.lag:g}")
        require(0 < self.scale <= 10 and abs(self.penalty) <= 50, "impossible decoding weights")
        require(len(self.calibration) == 2 and np.isfinite(self.calibration).all(), "impossible calibration")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Rows pass through `front` and `pool` to become features, which `observations` scores for every state.

    A model of timed labels has an `ngram`. One with a label per recording has none. Classes past the last of `labels`
    have a null label: a background that was trained like any other, and then one state for what `likeness` rejects.
    """

    labels: tuple[str, ...]
    front: Audio | Motion
    pool: Pool
    observations: Observations
    topology: Topology
    ngram: NGram | None
    decoding: Decoding
    training: dict[str, Any] = field(default_factory=dict)  # how it was made, for people to read
    likeness: Likeness | None = None
    contexts: Contexts | None = None

    def __post_init__(self) -> None:
        """Kernels check no bounds, so the parts must fit before a kernel sees them."""
        count = len(self.labels)
        require(1 <= count <= MAX_LABELS and len(set(self.labels)) == count, "impossible labels")
        require(self.front.width == len(self.pool.centre), "the features do not fit the front end")
        likeness, states, classes = self.likeness, self.observations.states, self.topology.classes
        width = self.observations.width + (likeness.width if likeness else 0)
        require(width == len(self.pool.features), "the scores do not fit the features")
        longest = self.topology.transitions.shape[1]
        require(not self.timed or longest <= _MOST_TIMED_STATES, f"a timed label has {longest} states")
        if self.contexts:
            require(self.timed and not likeness and self.contexts.fit(self.topology, states), "misfit contexts")
            states = self.topology.states
        require(states + (self.timed and bool(likeness)) == self.topology.states, "the scores do not fit the states")
        require(not likeness or len(likeness.standing) <= states, "the prototypes do not fit the states")
        require(count <= classes <= count + 2 * self.timed, "the states do not fit the labels")
        require(self.ngram is None or self.ngram.successors.shape[1] == classes, "the n-gram does not fit the labels")

    def __repr__(self) -> str:
        kind = "timed" if self.timed else "whole-recording"
        return f"<Model: {len(self.labels)} {kind} labels from {len(self.pool.features)} features of {self.signal}>"

    @property
    def timed(self) -> bool:
        return self.ngram is not None

    @property
    def signal(self) -> str:
        return self.front.signal

    @property
    def names(self) -> tuple[str | None, ...]:
        """The label of each class. The last is None, which is also the name of class -1."""
        return *self.labels, None, None

    def observed(self, features: Array) -> Array:
        """The part of the pool's features that `observations` reads."""
        return np.ascontiguousarray(features[:, : self.observations.width])

    def score(self, features: Array) -> Array:
        """The scores (n, states) of the pool's features. With a `likeness`, the last column is as `compare` says."""
        scores = self.observations.score(self.observed(features))
        if self.likeness:
            scores = np.column_stack([scores, np.zeros(len(scores), np.float32)])
            compare(features, self.likeness.arguments(timed=self.timed), scores)
        return scores

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, atomically."""
        save(self, path)

    def log_likelihoods(
        self,
        frames: ArrayLike,
        *,
        rate: float | None = None,
        channels: int | Sequence[str] | None = None,
        units: str | None = None,
    ) -> Array:
        """The log-likelihood of one whole sequence under each class, in the order of `labels`.

        `rate` defaults to that of the training data. Boosted models leave out a constant that all classes share.
        """
        source, rows = self._given(frames, rate, channels, units)
        if isinstance(self.observations, Gaussians) and not source.names and np.isfinite(rows).all():
            self.front.open(source)  # refuses other channels
            scores = self.observations.exact(np.array(frames, np.float64, order="C").reshape(rows.shape))
        else:
            scores = Scorer(self, source).whole(rows)
        return class_log_likelihoods(self.topology, scores)[: len(self.labels)]

    def features(
        self,
        frames: ArrayLike,
        *,
        rate: float | None = None,
        channels: int | Sequence[str] | None = None,
        units: str | None = None,
    ) -> Array:
        """What the model's Gaussians see of one whole sequence, or without Gaussians its trees or stumps: (n, d)."""
        source, rows = self._given(frames, rate, channels, units)
        score = self.observations.space.project if isinstance(self.observations, OnScores) else np.asarray
        return Scorer(self, source, lambda features: score(self.observed(features))).whole(rows)

    def _given(
        self, frames: ArrayLike, rate: float | None, channels: int | Sequence[str] | None, units: str | None
    ) -> tuple[Input, Array]:
        rows = as_rows(frames, audio=self.signal == "audio")
        source = Input.of(rate or self.front.input.rate, channels or rows.shape[1], units)
        return source, as_rows(rows, audio=False, channels=source.channels)


class Scorer:
    """One stream's path from rows to state scores (frames, states), or to what another `score` makes of features."""

    def __init__(self, model: Model, source: Input, score: Callable[[Array], Array] | None = None) -> None:
        self.front, self.pool = model.front.open(source), PoolStream(model.pool)
        self._score = score or model.score
        self.rate = self.front.rate
        self.block = round(_BLOCK * source.rate / self.rate)  # rows that are best pushed at once

    def push(self, rows: Array) -> Array:
        return self._score(self.pool.push(self.front.push(rows)))

    def finish(self) -> Array:
        return self._score(np.concatenate([self.pool.push(self.front.finish()), self.pool.finish()]))

    def whole(self, rows: Array) -> Array:
        blocks = [self.push(rows[at : at + self.block]) for at in range(0, len(rows), self.block)]
        return np.concatenate([*blocks, self.finish()])
