"""Features with temporal context: measurements of one frame in, a row of features out."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from stream_sba.errors import require
from stream_sba.features.linear import LANES, multiply
from stream_sba.kernel import Array, inner, kernel, padded, round_up

VALUE, SLOPE, CURVE, MEAN, SPREAD, DRIFT, BAND, MISMATCH, RAW = KINDS = range(9)
MAX_LAG = 4096


@dataclass(frozen=True, eq=False)
class Pool:
    """A recipe for features. Training offers a wide one, and a model keeps the part that boosting selected.

    A frame has *columns*: its standardized measurements, then projections of the `inputs` among them at the lags
    `taps`. A `basis` first reduces many inputs to a few components. A feature is a row (kind, column, lag, span), in
    frames back from the newest one:

    - VALUE: the column at `lag`
    - SLOPE, CURVE: its first and second difference, back from `lag` in steps of `span`
    - MEAN, SPREAD: its running mean and standard deviation, which forget over `span`
    - DRIFT: the column less that mean
    - BAND: its amplitude at a period of `lag`, which forgets over `span`
    - MISMATCH: its running mean distance from its value `lag` earlier, which is small where it repeats at that period
    - RAW: a measurement at `lag`, or NaN where it is missing or before the first frame. These come last

    The features describe the frame `lookahead` frames before the newest. With a `stride`, they are computed for one
    frame in so many and repeated for the others, and running features count only the computed ones.
    """

    centre: Array  # (measurements,) float32
    scale: Array  # (measurements,) float32
    inputs: Array  # int32
    taps: Array  # int32
    projections: Array  # (taps x inputs, projections) float32
    features: Array  # (features, 4) int32
    lookahead: int
    outlier: float = 30.0  # standard deviations: a glitch is cut to this, so that running means soon forget it
    basis: Array = field(default_factory=lambda: np.zeros((0, 0), np.float32))  # (inputs, components), or empty
    stride: int = 1

    def __post_init__(self) -> None:
        require(all(a.dtype == np.int32 for a in (self.inputs, self.taps, self.features)), "features of the wrong type")
        require(self.centre.dtype == self.scale.dtype == np.float32, "features of the wrong type")
        require(self.centre.ndim == self.inputs.ndim == self.taps.ndim == 1, "features of the wrong shape")
        require(
            self.centre.shape == self.scale.shape and self.features.shape[1:] == (4,), "features of the wrong shape"
        )
        require(self.basis.ndim == 2 and len(self.basis) in (0, len(self.inputs)), "projections of the wrong shape")
        require(self.projections.shape[:-1] == (len(self.taps) * self.components,), "projections of the wrong shape")
        limits = len(KINDS), len(self.centre) + self.projections.shape[1], MAX_LAG, MAX_LAG
        ranges = (self.features, limits), (self.inputs, len(self.centre)), (self.taps, MAX_LAG)
        require(len(self.features) and all(((a >= 0) & (a < top)).all() for a, top in ranges), "impossible features")
        raw = self.features[self.features[:, 0] == RAW]
        require((raw[:, 1] < len(self.centre)).all(), "impossible features")
        require(self.features[:, 3].min() > 0 and 0 <= self.lookahead < MAX_LAG, "impossible features")
        require(1 <= self.stride < MAX_LAG and 0 < self.outlier <= 1e30, "impossible features")

    @property
    def components(self) -> int:
        return self.basis.shape[1] if len(self.basis) else len(self.inputs)

    @classmethod
    def plain(cls, centre: Array, scale: Array) -> Pool:
        """The standardized measurements and nothing else."""
        none, values = np.zeros(0, np.int32), np.array([(VALUE, i, 0, 1) for i in range(len(centre))], np.int32)
        return cls(centre.astype(np.float32), scale.astype(np.float32), none, none, np.zeros((0, 0), "f4"), values, 0)

    def trimmed(self, *, all_measurements: bool) -> tuple[Array, Pool]:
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
            projections=self.projections[: None if len(inputs) else 0, projected - count],
            basis=self.basis[: len(inputs)],
            features=features,
        )

    @cached_property
    def _matrices(self) -> tuple[Array, Array]:
        return padded(self.basis, LANES), padded(self.projections, LANES)

    def compute(self, frames: Array) -> Array:
        """The features (n, features) of a whole recording's frames."""
        stream = PoolStream(self)
        return np.concatenate([stream.push(frames), stream.finish()])


class PoolStream:
    """A missing measurement keeps its last value. A frame with none at all is *blank*: its features are NaN."""

    def __init__(self, pool: Pool) -> None:
        kind, _, lag, span = pool.features.T
        reach = (lag + span * np.where(kind <= CURVE, kind, 0)).max()
        basis, matrix = pool._matrices
        self._pool, self._width = pool, len(pool.features)
        history = np.zeros((1 << int(reach).bit_length(), len(pool.centre) + matrix.shape[1]), np.float32)
        recent = np.zeros((1 << int(pool.taps.max(initial=0)).bit_length(), round_up(pool.components, LANES)), "f4")
        present = np.zeros((1 << int(lag[kind == RAW].max(initial=0)).bit_length(), len(pool.centre)), np.bool_)
        turn = 2 * np.pi / np.maximum(lag[(kind >= MEAN) & (kind < RAW)], 1)
        running = np.column_stack([np.zeros((len(turn), 2)), np.cos(turn), np.sin(turn)]).astype(np.float32)
        self._held = pool.centre.copy()
        self._counters = np.array([0, pool.lookahead])  # frames so far, and the run of empty ones at their end
        self.arguments = (
            *(pool.centre, pool.scale, pool.inputs, pool.taps, basis, matrix, pool.features, pool.lookahead),
            *(np.float32(pool.outlier), pool.components, np.zeros(len(pool.inputs), np.float32), recent),
            *(self._held, history, present, np.zeros(len(pool.projections), np.float32), running, self._counters),
            *(pool.stride, np.zeros(self._width, np.float32)),
        )

    def push(self, frames: Array) -> Array:
        out = np.empty((len(frames), self._width), np.float32)
        count = pool_features(frames, self.arguments, out)
        return out if count == len(out) else out[:count]

    def finish(self) -> Array:
        """The features of the last `lookahead` frames, as if the last frame went on."""
        last = np.full_like(self._held, np.nan) if self._counters[1] else self._held
        return self.push(np.tile(last, (self._pool.lookahead, 1)))


@kernel
def pool_features(frames: Array, arguments: tuple[Any, ...], out: Array) -> int:
    """`history` is a ring of columns (a power of two, columns). Returns the number of rows written to `out`."""
    centre, scale, inputs, taps, basis, matrix, features, lookahead, outlier, components = arguments[:10]
    gathered, recent, held, history, present, stacked, running, counters, stride, row = arguments[10:]
    measurements, ring = len(centre), len(history) - 1
    now, blanks = counters[0], counters[1]
    count = 0
    for t in range(len(frames)):
        newest, there, seen = history[now & ring], present[now & (len(present) - 1)], 0
        for i in range(measurements):
            there[i] = not math.isnan(frames[t, i])
            held[i] = frames[t, i] if there[i] else held[i]
            seen += there[i]
        for i in range(measurements):
            newest[i] = min(max((held[i] - centre[i]) * scale[i], -outlier), outlier)
        blanks = 0 if seen else blanks + 1
        target = gathered if len(basis) else recent[now & (len(recent) - 1)]
        for i in range(len(inputs)):
            target[i] = newest[np.uint32(inputs[i])]
        if len(basis):
            multiply(gathered, basis, recent[now & (len(recent) - 1)])
        if now == 0 or (now - lookahead) % stride == 0:
            for tap in range(len(taps)):
                then, part = recent[max(now - taps[tap], 0) & (len(recent) - 1)], stacked[tap * components :]
                for i in range(components):
                    part[i] = then[i]
            multiply(stacked, matrix, newest[measurements:])
            _evaluate(features, history, present, now, running, row)
        for f in range(len(row)):
            out[count, f] = np.float32(np.nan) if blanks > lookahead else row[f]
        count += now >= lookahead
        now += 1
    counters[0], counters[1] = now, blanks
    return count


@inner
def _evaluate(features: Array, history: Array, present: Array, now: int, running: Array, out: Array) -> None:
    """Each feature costs the same whatever its span. Times before the first frame read the first frame."""
    ring, r = len(history) - 1, 0
    one, tiny = np.float32(1), np.float32(1e-15)  # keeps a still channel from decaying into slow subnormal numbers
    for f in range(len(features)):
        kind, column, then, span = features[f, 0], np.uint32(features[f, 1]), now - features[f, 2], features[f, 3]
        value = history[max(then, 0) & ring, column]
        if kind == VALUE:
            pass
        elif kind <= CURVE:
            before = history[max(then - span, 0) & ring, column]
            value -= before
            if kind == CURVE:
                value += history[max(then - 2 * span, 0) & ring, column] - before
        elif kind == RAW:
            value = value if then >= 0 and present[then & (len(present) - 1), column] else np.float32(np.nan)
        else:
            step, a, b = one / np.float32(min(now + 1, span)), running[r, 0], running[r, 1]
            if kind <= DRIFT:
                a, b = a + step * (value - a), (one - step) * (b + step * (value - a) * (value - a))
                value = a if kind == MEAN else math.sqrt(b) if kind == SPREAD else value - a
            elif kind == BAND:  # a resonator, on the change over half a period so that an offset does not ring it
                change = history[now & ring, column] - history[max((now + then) >> 1, 0) & ring, column]
                cosine, sine = (one - step) * running[r, 2], (one - step) * running[r, 3]
                a, b = cosine * a - sine * b + step * change, sine * a + cosine * b
                value = math.sqrt(a * a + b * b)
            else:
                value = a = a + step * (abs(history[now & ring, column] - value) - a)
            running[r, 0], running[r, 1] = a + tiny, b + tiny
            r += 1
        out[f] = value
