"""The front end for motion and other channels, at their own rate: rows in, one frame of measurements for each out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stream_sba.errors import SbaError, listing, require
from stream_sba.kernel import Array, kernel
from stream_sba.recording import METRES, RATE_TOLERANCE, Input, Recording, channel_key

_MOST_PAIRS = 512
LARGEST = 1e15  # a value beyond this is a fault, not a measurement


@dataclass(frozen=True, eq=False)
class Motion:
    """What a model expects of its input, and what it measures there.

    For `channels`, a measurement is the channel `pairs[i, 0]`. For `points` it is the distance between two points,
    or a point's speed where both are the same point. Neither depends on where a person stands or faces.
    """

    signal: str
    input: Input
    pairs: Array  # (measurements, 2) int32

    def __post_init__(self) -> None:
        require(self.signal in ("points", "channels"), f"unknown signal {self.signal!r}")
        require(self.pairs.dtype == np.int32 and self.pairs.shape[1:] == (2,) and len(self.pairs), "no measurements")
        count = self.input.channels // self._axes
        require(self.pairs.min() >= 0 and self.pairs.max() < count, "measurements of channels that do not exist")

    @property
    def _axes(self) -> int:
        return 3 if self.signal == "points" else 1

    @property
    def rate(self) -> float:
        return self.input.rate

    @property
    def width(self) -> int:
        return len(self.pairs)

    @classmethod
    def of_channels(cls, source: Input) -> "Motion":
        return cls("channels", source, np.repeat(np.arange(source.channels, dtype=np.int32), 2).reshape(-1, 2))

    @classmethod
    def fit(cls, recordings: Sequence[Recording], rng: np.random.Generator) -> "Motion":
        first = recordings[0]
        source = first.input
        if source.names:
            everywhere = set.intersection(*(set(map(channel_key, r.input.names)) for r in recordings if r.input.names))
            shared = [name for name in source.names if channel_key(name) in everywhere]
            if 2 * len(shared) > source.channels:  # otherwise some file is a stray, and `open` will say which
                source = Input.of(source.rate, shared, source.units)
        if first.signal == "channels":
            return cls.of_channels(source)
        require(source.channels % 3 == 0, f"{first.name}: points need 3 columns each, but there are {source.channels}")
        points = np.arange(source.channels // 3)
        pairs = np.transpose(np.triu_indices(len(points), 1))
        pairs = pairs[np.sort(rng.permutation(len(pairs))[:_MOST_PAIRS])]
        return cls("points", source, np.concatenate([pairs, np.stack([points, points], 1)]).astype(np.int32))

    def keeping(self, columns: Array) -> "Motion":
        return replace(self, pairs=self.pairs[columns])

    def open(self, source: Input) -> "MotionStream":
        require(
            abs(source.rate / self.rate - 1) <= RATE_TOLERANCE,
            f"the model takes {self.signal} at {self.rate:g} Hz, but the input is at {source.rate:g} Hz",
        )
        columns = self._columns(source)[: self.input.channels // self._axes * self._axes].reshape(-1, self._axes)
        mine, theirs = self.input.units, source.units
        scale = METRES[theirs] / METRES[mine] if mine and theirs and self.signal == "points" else 1.0
        return MotionStream(np.ascontiguousarray(columns[self.pairs]), scale, source.rate)

    def _columns(self, source: Input) -> Array:
        """Where each of the model's channels is in `source`: by name when both have names, otherwise by position."""
        mine, theirs = self.input.names, source.names
        if mine and theirs and mine != theirs:
            where = {channel_key(name): column for column, name in enumerate(theirs)}
            if missing := [name for name in mine if channel_key(name) not in where]:
                raise SbaError(
                    f"the model takes {len(mine)} channels; the input has {len(theirs)} and lacks {listing(missing)}"
                )
            require(len(where) == len(theirs), "the input's channels cannot be matched, because their names repeat")
            return np.array([where[channel_key(name)] for name in mine], np.int32)
        require(
            source.channels == self.input.channels,
            f"the model takes {self.input.channels} channels, but the input has {source.channels}",
        )
        return np.arange(source.channels, dtype=np.int32)


class MotionStream:
    def __init__(self, columns: Array, scale: float, rate: float) -> None:
        self.rate = rate
        self._columns, self._scale = columns, scale
        self._before = np.full((len(columns), 3), np.nan, np.float32)

    def push(self, rows: Array) -> Array:
        out = np.empty((len(rows), len(self._columns)), np.float32)
        _measure(rows, self._columns, self._scale, self._before, out)
        return out

    def finish(self) -> Array:
        return np.empty((0, len(self._columns)), np.float32)


@kernel
def _point(row: Array, columns: Array, i: int, side: int) -> tuple[np.float32, np.float32, np.float32]:
    x, y, z = row[columns[i, side, 0]], row[columns[i, side, 1]], row[columns[i, side, 2]]
    return (np.float32(np.nan) if x == 0 and y == 0 and z == 0 else x), y, z


@kernel
def _measure(rows: Array, columns: Array, scale: float, before: Array, out: Array) -> None:
    """`columns` is (measurements, 2, axes). What rests on a missing value, or on a point at the origin, is NaN."""
    for t in range(len(rows)):
        row = rows[t]
        for i in range(len(columns)):
            if columns.shape[2] == 1:
                value = row[columns[i, 0, 0]]
            else:
                x, y, z = _point(row, columns, i, 0)
                if columns[i, 0, 0] == columns[i, 1, 0]:
                    u, v, w = before[i, 0], before[i, 1], before[i, 2]
                    before[i, 0], before[i, 1], before[i, 2] = x, y, z
                else:
                    u, v, w = _point(row, columns, i, 1)
                value = np.float32(scale) * math.sqrt((x - u) ** 2 + (y - v) ** 2 + (z - w) ** 2)
            out[t, i] = value if abs(value) < LARGEST else np.nan
