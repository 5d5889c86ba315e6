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
from stream_sba.hmm.gaussians import Gaussians
from stream_sba.hmm.ngram import NGram
from stream_sba.hmm.recursions import class_log_likelihoods
from stream_sba.hmm.topology import Topology
from stream_sba.kernel import Array
from stream_sba.observations import Observations, OnScores
from stream_sba.recording import Input, as_rows

MAX_LABELS = 2000
MAX_LAG_SECONDS = 60.0
_BLOCK = 256  # frames that go through the stages together: few enough to stay in the cache


@dataclass(frozen=True)
class Decoding:
    """How scores become labels. Training sets these."""

    lag: float  # seconds from the end of a segment to its final event, beyond the features' look-ahead
    scale: float  # of the scores: frames overlap, so each is worth less than an independent observation
    penalty: float = 0.0  # in logs, for each new segment

    def __post_init__(self) -> None:
        require(0 <= self.lag <= MAX_LAG_SECONDS, f"the lag must be 0 to {MAX_LAG_SECONDS:g} seconds, not {self.lag:g}")
        require(0 < self.scale <= 10 and abs(self.penalty) <= 50, "impossible decoding weights")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Rows pass through `front` and `pool` to become features, which `observations` scores for every state.

    A model of timed labels has an `ngram`. One with a label per recording has none.
    """

    labels: tuple[str, ...]
    front: Audio | Motion
    pool: Pool
    observations: Observations
    topology: Topology
    ngram: NGram | None
    decoding: Decoding
    training: dict[str, Any] = field(default_factory=dict)  # how it was made, for people to read

    def __post_init__(self) -> None:
        """Kernels check no bounds, so the parts must fit before a kernel sees them."""
        count = len(self.labels)
        require(1 <= count <= MAX_LABELS and len(set(self.labels)) == count, "impossible labels")
        require(self.front.width == len(self.pool.centre), "the features do not fit the front end")
        require(self.observations.width == len(self.pool.features), "the scores do not fit the features")
        require(self.observations.states == self.topology.states, "the scores do not fit the states")
        require(self.topology.classes == count, "the states do not fit the labels")
        require(self.ngram is None or self.ngram.successors.shape[1] == count, "the n-gram does not fit the labels")

    def __repr__(self) -> str:
        kind = "timed" if self.timed else "whole-recording"
        return f"<Model: {len(self.labels)} {kind} labels from {len(self.pool.features)} features of {self.signal}>"

    @property
    def timed(self) -> bool:
        return self.ngram is not None

    @property
    def signal(self) -> str:
        return self.front.signal

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, atomically."""
        from stream_sba.formats.model_file import save  # the one place where the core reaches out to files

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
        return class_log_likelihoods(self.topology, scores)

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
        return Scorer(self, source, score).whole(rows)

    def _given(
        self, frames: ArrayLike, rate: float | None, channels: int | Sequence[str] | None, units: str | None
    ) -> tuple[Input, Array]:
        rows = as_rows(frames, audio=self.signal == "audio")
        source = Input.of(rate or self.front.input.rate, channels or rows.shape[1], units)
        return source, as_rows(rows, audio=False, channels=source.channels)


class Scorer:
    """One stream's path from rows to state scores (frames, states), or to what another `score` makes of features."""

    def __init__(self, model: Model, source: Input, score: Callable[[Array], Array] | None = None) -> None:
        self._front, self._pool = model.front.open(source), PoolStream(model.pool)
        self._score = score or model.observations.score
        self.rate = self._front.rate
        self.block = round(_BLOCK * source.rate / self.rate)  # rows that are best pushed at once

    def push(self, rows: Array) -> Array:
        return self._score(self._pool.push(self._front.push(rows)))

    def finish(self) -> Array:
        return self._score(np.concatenate([self._pool.push(self._front.finish()), self._pool.finish()]))

    def whole(self, rows: Array) -> Array:
        blocks = [self.push(rows[at : at + self.block]) for at in range(0, len(rows), self.block)]
        return np.concatenate([*blocks, self.finish()])
