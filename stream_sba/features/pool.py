"""Features with temporal context: measurements of one frame in, a row of features out."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stream_sba.errors import require
from stream_sba.features.linear import LANES, multiply
from stream_sba.kernel import Array, kernel, padded

VALUE, SLOPE, CURVE, MEAN, SPREAD = KINDS = range(5)
MAX_LAG = 4096


@dataclass(frozen=True, eq=False)
class Pool:
    """A recipe for features. Training offers a wide one, and a model keeps the part that boosting selected.

    A frame has *columns*: its standardized measurements, then projections of the `inputs` among them at the lags
    `taps`. A feature is a row (kind, column, lag, span), in frames back from the newest one:

    - VALUE: the column at `lag`
    - SLOPE, CURVE: its first and second difference, back from `lag` in steps of `span`
    - MEAN, SPREAD: its running mean and standard deviation, which forget over `span`

    The features describe the frame `lookahead` frames before the newest.
    """

    centre: Array  # (measurements,) float32
    scale: Array  # (measurements,) float32
    inputs: Array  # int32
    taps: Array  # int32
    projections: Array  # (taps x inputs, projections) float32
    features: Array  # (features, 4) int32
    lookahead: int
    outlier: float = 30.0  # standard deviations: a glitch is cut to this, so that running means soon forget it

    def __post_init__(self) -> None:
        require(all(a.dtype == np.int32 for a in (self.inputs, self.taps, self.features)), "features of the wrong type")
        require(self.centre.dtype == self.scale.dtype == np.float32, "features of the wrong type")
        require(self.centre.ndim == self.inputs.ndim == self.taps.ndim == 1, "features of the wrong shape")
        require(
            self.centre.shape == self.scale.shape and self.features.shape[1:] == (4,), "features of the wrong shape"
        )
        require(self.projections.shape[:-1] == (len(self.taps) * len(self.inputs),), "projections of the wrong shape")
        limits = len(KINDS), len(self.centre) + self.projections.shape[1], MAX_LAG, MAX_LAG
        ranges = (self.features, limits), (self.inputs, len(self.centre)), (self.taps, MAX_LAG)
        require(len(self.features) and all(((a >= 0) & (a < top)).all() for a, top in ranges), "impossible features")
        require(self.features[:, 3].min() > 0 and 0 <= self.lookahead < MAX_LAG, "impossible features")

    @classmethod
    def plain(cls, centre: Array, scale: Array) -> "Pool":
        """The standardized measurements and nothing else."""
        none, values = np.zeros(0, np.int32), np.array([(VALUE, i, 0, 1) for i in range(len(centre))], np.int32)
        return cls(centre.astype(np.float32), scale.astype(np.float32), none, none, np.zeros((0, 0), "f4"), values, 0)

    def trimmed(self, *, all_measurements: bool) -> tuple[Array, "Pool"]:
        """The measurements that the features need, and a pool that computes the features and nothing else from them."""
        count = len(self.centre)
        features = self.features.copy()
        used = np.unique(features[:, 1])
        projected = used[used >= count]
        inputs = self.inputs if len(projected) else self.inputs[:0]
        measured = np.arange(count) if all_measurements else np.union1d(used[used < count], inputs)
        features[:, 1] = np.searchsorted(np.concatenate([measured, projected]), features[:, 1])
        return measured, replace(
            self,
            centre=self.centre[measured],
            scale=self.scale[measured],
            inputs=np.searchsorted(measured, inputs).astype(np.int32),
            projections=self.projections[: len(self.taps) * len(inputs), projected - count],
            features=features,
        )

    @cached_property
    def _matrix(self) -> Array:
        return padded(self.projections, LANES)

    def compute(self, frames: Array) -> Array:
        """The features (n, features) of a whole recording's frames."""
        stream = PoolStream(self)
        return np.concatenate([stream.push(frames), stream.finish()])


class PoolStream:
    """A missing measurement keeps its last value. A frame with none at all is *blank*: its features are NaN."""

    def __init__(self, pool: Pool) -> None:
        kind, _, lag, span = pool.features.T
        reach = max((lag + span * np.where(kind <= CURVE, kind, 0)).max(), pool.taps.max(initial=0), 1)
        self._pool, self._width = pool, len(pool.features)
        history = np.zeros((1 << int(reach).bit_length(), len(pool.centre) + pool._matrix.shape[1]), np.float32)
        self._held = pool.centre.copy()
        self._counters = np.array([0, pool.lookahead])  # frames so far, and the run of empty ones at their end
        self._arrays = (
            *(pool.centre, pool.scale, pool.inputs, pool.taps, pool._matrix, pool.features, pool.lookahead),
            np.float32(pool.outlier),
            *(self._held, history, np.zeros(len(pool.projections), np.float32)),
            *(np.zeros((np.count_nonzero(kind >= MEAN), 2), np.float32), self._counters),
        )

    def push(self, frames: Array) -> Array:
        out = np.empty((len(frames), self._width), np.float32)
        count = _features(frames, *self._arrays, out)
        return out if count == len(out) else out[:count]

    def finish(self) -> Array:
        """The features of the last `lookahead` frames, as if the last frame went on."""
        last = np.full_like(self._held, np.nan) if self._counters[1] else self._held
        return self.push(np.tile(last, (self._pool.lookahead, 1)))


@kernel
def _features(
    frames: Array,
    centre: Array,
    scale: Array,
    inputs: Array,
    taps: Array,
    matrix: Array,
    features: Array,
    lookahead: int,
    outlier: np.float32,
    held: Array,
    history: Array,
    stacked: Array,
    moments: Array,
    counters: Array,
    out: Array,
) -> int:
    """`history` is a ring of columns (a power of two, columns). Returns the number of rows written to `out`."""
    measurements, ring = len(centre), len(history) - 1
    now, blanks = counters[0], counters[1]
    count = 0
    for t in range(len(frames)):
        newest, seen = history[now & ring], 0
        for i in range(measurements):
            present = not math.isnan(frames[t, i])
            held[i] = frames[t, i] if present else held[i]
            seen += present
        for i in range(measurements):
            newest[i] = min(max((held[i] - centre[i]) * scale[i], -outlier), outlier)
        blanks = 0 if seen else blanks + 1
        for tap in range(len(taps)):
            then, part = history[max(now - taps[tap], 0) & ring], stacked[tap * len(inputs) :]
            for i in range(len(inputs)):
                part[i] = then[np.uint32(inputs[i])]
        multiply(stacked, matrix, newest[measurements:])
        _evaluate(features, history, now, moments, out[count])
        if blanks > lookahead:
            out[count] = np.nan
        count += now >= lookahead
        now += 1
    counters[0], counters[1] = now, blanks
    return count


@kernel
def _evaluate(features: Array, history: Array, now: int, moments: Array, out: Array) -> None:
    """Each feature costs the same whatever its span. Times before the first frame read the first frame."""
    ring, running = len(history) - 1, 0
    for f in range(len(features)):
        kind, column, then, span = features[f, 0], np.uint32(features[f, 1]), now - features[f, 2], features[f, 3]
        value = history[max(then, 0) & ring, column]
        if kind >= MEAN:
            step = np.float32(1) / np.float32(min(now + 1, span))
            change = value - moments[running, 0]
            # The tiny terms keep a still channel from decaying into subnormal numbers, which are slow.
            mean = moments[running, 0] + step * change + np.float32(1e-15)
            variance = (np.float32(1) - step) * (moments[running, 1] + step * change * change) + np.float32(1e-15)
            moments[running, 0], moments[running, 1] = mean, variance
            value = mean if kind == MEAN else math.sqrt(variance)
            running += 1
        elif kind != VALUE:
            before = history[max(then - span, 0) & ring, column]
            value -= before
            if kind == CURVE:
                value += history[max(then - 2 * span, 0) & ring, column] - before
        out[f] = value
