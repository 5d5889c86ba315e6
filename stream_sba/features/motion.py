"""The front end for motion and other channels: rows in, frames of measurements out, at the model's rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stream_sba.errors import SbaError, listing, naming, require
from stream_sba.features.points import (
    CHANNEL,
    MEASURES,
    POSITION,
    choose_measures,
    likely_scale,
    measure,
    size_of,
    sizes_of,
    visible,
)
from stream_sba.kernel import Array, kernel
from stream_sba.recording import METRES, RATE_TOLERANCE, Input, Recording, channel_key

LARGEST = 1e15  # a value beyond this is a fault, not a measurement
MOST_OVERSAMPLING = 4
_CHECK_EVERY, _SIZE_MARGIN = 32, 1.6  # rows, and how far the size may leave its range before other units are tried
_MOST_RESAMPLING = 20  # times faster or slower than the model's rate

_STREAM = np.dtype(
    [
        ("rows", "i8"),
        ("frames", "i8"),
        ("step", "f8"),
        ("scale", "f8"),
        ("settled", "?"),
        ("mine", "f8"),
        ("theirs", "f8"),
    ]
)
_LAST, _NEW, _FRAME, _BEFORE = _ROWS = range(4)


@dataclass(frozen=True, eq=False)
class Motion:
    """What a model expects of its input, and what it measures there."""

    signal: str
    input: Input
    measures: Array  # (measurements, 4) int32, as in `points`
    anchors: tuple[int, ...] = ()  # the three points that fix the body's frame
    sizes: tuple[float, float, float] = (0, 0, 0)  # the body's least, usual and most: they tell unstated units
    oversampling: int = 1  # frames for each row at the usual rate: more give short labels enough for their states

    def __post_init__(self) -> None:
        require(self.signal in ("points", "channels"), f"unknown signal {self.signal!r}")
        require(self.oversampling in range(1, MOST_OVERSAMPLING + 1), "impossible oversampling")
        table, points = self.measures, self.signal == "points"
        require(table.dtype == np.int32 and table.shape[1:] == (4,) and len(table), "no measurements")
        require(np.isin(table[:, 0], MEASURES[1:] if points else CHANNEL).all(), "unknown measurements")
        require(self.input.channels % 3 == 0 or not points, "points need 3 columns each")
        require(len(self.sizes) == 3 and all(0 <= size < LARGEST for size in self.sizes), "impossible sizes")
        require(all(isinstance(anchor, int) for anchor in self.anchors), "impossible anchors")
        indices, count = np.append(table[:, 1:], self.anchors), self.input.channels // (3 if points else 1)
        fitting = len(self.anchors) in (0, 3) and (table[table[:, 0] == POSITION, 2] < 3).all()
        require(fitting and indices.min() >= 0 and indices.max() < count, "measurements of channels that do not exist")

    @property
    def rate(self) -> float:
        return self.input.rate * self.oversampling

    @property
    def width(self) -> int:
        return len(self.measures)

    @classmethod
    def of_channels(cls, source: Input) -> Motion:
        return cls("channels", source, np.array([(CHANNEL, a, 0, 0) for a in range(source.channels)], np.int32))

    @classmethod
    def fit(cls, recordings: Sequence[Recording], rng: np.random.Generator) -> Motion:
        """It takes the channels that all recordings have, in the first one's units and at the median rate."""
        first = recordings[0]
        source = replace(first.input, rate=sorted(r.input.rate for r in recordings)[(len(recordings) - 1) // 2])
        if source.names:
            everywhere = set.intersection(*(set(map(channel_key, r.input.names)) for r in recordings if r.input.names))
            shared = [name for name in source.names if channel_key(name) in everywhere]
            if 2 * len(shared) > np.median([r.input.channels for r in recordings]):  # else `open` names the stray
                source = Input.of(source.rate, shared, source.units)
        plain = cls.of_channels(source)
        if first.signal == "channels":
            return plain
        require(source.channels % 3 == 0, f"{first.name}: points need 3 columns each, but there are {source.channels}")
        takes = []
        for recording in recordings:
            with naming(recording.name):
                rows = recording.loaded().rows[:: 1 + len(recording.rows) * len(recordings) // 200_000]
                require(len(rows), "too short")
                takes.append(visible(rows[:, plain._columns(recording.input)]))
        sizes = sizes_of(takes, [METRES.get(r.input.units or "", 0.0) for r in recordings])
        return cls("points", source, *choose_measures(takes, rng), sizes)

    def keeping(self, columns: Array) -> Motion:
        return replace(self, measures=self.measures[columns])

    def open(self, source: Input) -> MotionStream:
        require(
            1 / _MOST_RESAMPLING <= source.rate / self.input.rate <= _MOST_RESAMPLING,
            f"the model takes {self.signal} at {self.input.rate:g} Hz, give or take a factor of {_MOST_RESAMPLING}, "
            f"but the input is at {source.rate:g} Hz",
        )
        return MotionStream(self, source, self._columns(source))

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
    """Input at another rate is interpolated. Units that either side leaves unsaid come from the body's size."""

    def __init__(self, front: Motion, source: Input, columns: Array) -> None:
        usual = abs(source.rate / front.input.rate - 1) <= RATE_TOLERANCE
        self.rate = source.rate * front.oversampling if usual else front.rate
        self.width, self.hop = front.width, source.rate / self.rate
        mine, theirs = (METRES.get(units or "", 0.0) for units in (front.input.units, source.units))
        stated = front.signal == "points" and mine and theirs
        stream = (0, 0, self.hop, theirs / mine if stated else 1.0, False, mine, theirs)
        sizes = np.array((0, 0, 0) if stated else front.sizes, float)
        self.arguments = (
            *(columns, front.measures, np.array(front.anchors or (0, 0, 0), np.int32), sizes),
            *(np.full((len(_ROWS), len(columns)), np.nan, np.float32), np.array([stream], _STREAM)),
        )

    def push(self, rows: Array) -> Array:
        out = np.empty((int(len(rows) / self.hop) + 2, self.width), np.float32)
        return out[: motion_frames(rows, self.arguments, out)]

    def finish(self) -> Array:
        """The frames after the last row, which repeat it."""
        *_, work, (stream,) = self.arguments
        owed = round(stream["rows"] / self.hop) - stream["frames"]
        last = np.zeros((1, self.arguments[0].max() + 1), np.float32)
        last[0, self.arguments[0]] = work[_NEW]
        return self.push(last)[: max(0, owed)]


@kernel
def motion_frames(rows: Array, arguments: tuple[Array, ...], out: Array) -> int:
    """Returns the number of frames written to `out`."""
    columns, measures, anchors, sizes, work, streams = arguments
    last, new, frame, before = work[_LAST], work[_NEW], work[_FRAME], work[_BEFORE]
    stream, count, points = streams[0], 0, measures[0, 0] != CHANNEL
    for t in range(len(rows)):
        for i in range(len(columns)):
            value = rows[t, np.uint32(columns[i])]
            last[i], new[i] = new[i], value if abs(value) < LARGEST else np.nan
        for i in range(0, len(new) if points else 0, 3):
            if math.isnan(new[i] + new[i + 1] + new[i + 2]) or (new[i] == 0 and new[i + 1] == 0 and new[i + 2] == 0):
                new[i] = new[i + 1] = new[i + 2] = np.nan
        if sizes[1] > 0 and (not stream["settled"] or stream["rows"] % _CHECK_EVERY == 0):
            size = size_of(new, 0.75 if stream["settled"] else 0.3)
            if size > 0:
                stream["settled"] = sizes[0] / _SIZE_MARGIN < size * stream["scale"] < sizes[2] * _SIZE_MARGIN
                if not stream["settled"]:
                    stream["scale"] = likely_scale(sizes[1] / size, stream["mine"], stream["theirs"])
        while stream["frames"] * stream["step"] < stream["rows"] + 1e-6:
            back, scale = np.float32(stream["rows"] - stream["frames"] * stream["step"]), np.float32(stream["scale"])
            for i in range(len(new)):
                value = new[i] + back * (last[i] - new[i]) if back > 1e-6 else new[i]
                before[i], frame[i] = frame[i], scale * value
            if points:
                measure(frame, before, measures, anchors, out[count])
            for i in range(len(measures)):
                value = out[count, i] if points else frame[measures[i, 1]]
                out[count, i] = value if abs(value) < LARGEST else np.nan
            stream["frames"] += 1
            count += 1
        stream["rows"] += 1
    return count
