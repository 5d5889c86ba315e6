"""The plain types that carry data through training, recognition and evaluation."""

import math
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

lazy import numpy as np
lazy from numpy.typing import ArrayLike, NDArray

from stream_sba.errors import SbaError, require

Signal = Literal["audio", "points", "channels"]
SIGNALS: tuple[Signal, ...] = get_args(Signal)
SILENCE = "sil"
METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
DTYPES = {"float32": "<f4", "int16": "<i2"}
MAX_CHANNELS = 4096
MAX_RATE = 384_000
MIN_AUDIO_RATE = 4000
RATE_TOLERANCE = 0.01  # passes 119.88 Hz for 120, and rates that come from rounded time stamps
BLOCK_VALUES = 2**20  # that are read from a file at a time
_LATE_LABELS = 0.5  # seconds that labels may run past the end of their recording


@dataclass(frozen=True)
class Input:
    """What the rows of a recording or stream are."""

    rate: float
    channels: int
    names: tuple[str, ...] | None = None
    units: str | None = None

    def __post_init__(self) -> None:
        require(0.01 <= self.rate <= MAX_RATE, f"the rate must be from 0.01 to {MAX_RATE} Hz, not {self.rate:g}")
        require(1 <= self.channels <= MAX_CHANNELS, f"there must be 1 to {MAX_CHANNELS} channels, not {self.channels}")
        require(self.names is None or len(self.names) == self.channels, "there must be one name for each channel")
        require(self.units in (None, *METRES), f"units must be one of {', '.join(METRES)}, not {self.units!r}")

    @classmethod
    def of(cls, rate: float, channels: int | Sequence[str], units: str | None = None) -> Input:
        """From a count of channels or from their names."""
        if isinstance(channels, int | np.integer):
            return cls(float(rate), int(channels), None, units)
        return cls(float(rate), len(channels), tuple(channels), units)


def channel_key(name: str) -> str:
    """'Left Knee.x' and 'left_knee_X' are the same channel."""
    return re.sub("[ .]", "_", name.casefold())


def units_named(text: str) -> str | None:
    """'Millimeters' is 'mm'. None for what is no unit of length."""
    word = re.sub("met(er|re)s?$", "m", text.strip(" \0").lower())
    word = {"millim": "mm", "centim": "cm", "inch": "in", "inches": "in"}.get(word, word)
    return word if word in METRES else None


def check_axis(up: str | None) -> None:
    require(up is None or re.fullmatch("[+-]?[xyz]", up.lower()), f"the vertical axis must be x, y or z, not {up!r}")


def check_stated(found: Input, rate: float | None, channels: int | None, units: str | None) -> Input:
    """What a user says of some input fills in for what it does not say, and must not contradict the rest."""
    if rate is not None:
        require(abs(rate / found.rate - 1) <= RATE_TOLERANCE, f"its rate is {found.rate:g} Hz, not {rate:g}")
    require(channels in (None, found.channels), f"it has {found.channels} channels, not {channels}")
    require(not units or found.units in (None, units), f"its units are {found.units}, not {units}")
    return replace(found, units=found.units or units)


type Rows = NDArray[np.float32]  # a class looks at its annotations at once, which would import numpy for `--help`


class Chunk(NamedTuple):
    """Rows (n, channels), after a count of rows that never came."""

    missing: int
    rows: Rows


class Segment(NamedTuple):
    """A label from `start` to `end`, in seconds."""

    start: float
    end: float
    label: str

    def frames(self, rate: float, count: int) -> tuple[int, int]:
        """The first of `count` frames and the one past the last. A segment shorter than a frame gets the nearest."""
        first, stop = round(self.start * rate), round(self.end * rate)
        first = max(0, min(first if first < stop else int((self.start + self.end) / 2 * rate), count - 1))
        return first, min(max(stop, first + 1), count)


def is_silence(label: str) -> bool:
    return label.lower() == SILENCE


@dataclass(frozen=True, eq=False)
class Recording:
    """Rows (n, channels) of float32, with one `label` or timed `segments` when they are known."""

    name: str
    rows: Rows
    input: Input
    signal: Signal
    label: str | None = None
    segments: tuple[Segment, ...] | None = None
    group: str | None = None
    offset: float = 0.0  # seconds of the file that come before `rows`
    gaps: tuple[tuple[int, int], ...] = ()  # where a live stream lost rows, which are NaN here: the first, and a count
    sequence: tuple[str, ...] | None = None  # timed labels whose times are not known
    origin: tuple[Callable[[], list[Recording]], int, int] | None = None  # of an outline: a reader, a place, a checksum

    def __post_init__(self) -> None:
        last, end = max((segment.end for segment in self.segments or ()), default=0), self.offset + self.seconds
        require(
            last <= end + _LATE_LABELS + 1 / self.input.rate,
            f"{self.name} ends at {end:g} s, but its labels go on to {last:g} s: is it cut off, or its rate wrong?",
        )

    @property
    def seconds(self) -> float:
        return len(self.rows) / self.input.rate

    @property
    def checksum(self) -> int:
        return self.origin[2] if self.origin else zlib.crc32(np.ascontiguousarray(self.rows).data)

    def outline(self, reader: Callable[[], list[Recording]], place: int) -> Recording:
        """With rows of no width, which take no memory. `reader()[place]` must give the recording again."""
        return replace(self, rows=np.empty((len(self.rows), 0), np.float32), origin=(reader, place, self.checksum))

    def loaded(self) -> Recording:
        """With its rows, if it is an outline."""
        if not self.origin:
            return self
        found = self.origin[0]()[self.origin[1] :]
        require(found and found[0].checksum == self.checksum, f"{self.name} changed while it was in use")
        return replace(self, rows=found[0].rows, origin=None)

    def chunks(self) -> Iterator[Chunk]:
        """As a live stream would bring it."""
        at = missing = 0
        for first, count in self.gaps:
            yield Chunk(missing, self.rows[at:first])
            at, missing = first + count, count
        yield Chunk(missing, self.rows[at:])

    @property
    def truth(self) -> tuple[Segment, ...]:
        """The labels as segments timed from the first row, for either kind of recording."""
        if self.label is not None:
            return (Segment(0, self.seconds, self.label),)
        shifted = (Segment(max(0, a - self.offset), b - self.offset, label) for a, b, label in self.segments or ())
        return tuple(segment for segment in shifted if segment.end > segment.start)


@dataclass(frozen=True)
class Opened:
    """A recording whose `chunks` are read as they are needed, once."""

    name: str
    input: Input
    signal: Signal
    chunks: Iterable[Chunk]
    label: str | None = None

    @classmethod
    def of(cls, recording: Recording) -> Opened:
        return cls(recording.name, recording.input, recording.signal, recording.chunks(), recording.label)

    def whole(self) -> Recording:
        parts, gaps, count = [], [], 0
        for missing, rows in self.chunks:
            if missing:
                gaps.append((count, missing))
                parts.append(np.full((missing, self.input.channels), np.nan, np.float32))
            parts.append(rows)
            count += missing + len(rows)
        rows = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return Recording(self.name, rows, self.input, self.signal, self.label, gaps=tuple(gaps))


def guess_signal(shape: tuple[int, ...], rate: float, names: Sequence[str] | None = None) -> Signal:
    """For data that does not say. Up to three sensors with x, y and z are more likely than so few markers."""
    if shape[2:] == (3,):
        return "points"
    if names and len(names) > 9 and "".join(channel_key(n)[-2:] for n in names) == "_x_y_z" * (len(names) // 3):
        return "points"
    return "audio" if rate >= 2 * MIN_AUDIO_RATE and shape[1:] in ((), (1,), (2,)) else "channels"


def as_rows(values: ArrayLike, *, audio: bool, channels: int | None = None) -> NDArray[np.float32]:
    """A copy in the one form that kernels are compiled for. Integer audio is scaled to a full scale of 1."""
    try:
        given: NDArray[Any] = np.asarray(values)
    except ValueError as error:
        raise SbaError(f"expected rows of equal length: {error}") from error
    kind = given.dtype.kind
    if kind not in "fiub" or not 1 <= given.ndim <= 3:
        raise SbaError(f"expected numbers in 1 to 3 dimensions, found {given.dtype} of shape {given.shape}")
    rows = given.astype(np.float32, order="C")
    if audio and kind == "i":
        rows *= np.float32(2.0**-31 if given.itemsize == 4 else 2.0**-15)
    if rows.ndim != 2:
        rows = rows.reshape(len(rows), math.prod(rows.shape[1:]))
    if channels is None or channels == rows.shape[1]:
        return rows
    if rows.size == 0 or (rows.size == channels and rows.shape[1] in (1, 3) and not audio):
        return rows.reshape(-1, channels)  # nothing, or one frame given as (channels,) or (points, 3)
    raise SbaError(f"expected {channels} channels, found {rows.shape[1]}")
