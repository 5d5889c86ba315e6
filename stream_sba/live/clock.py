"""Putting rows that come with jitter, with holes or at another rate on a steady clock."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from stream_sba.recording import Chunk

_BRIDGED = 0.25  # seconds: a shorter hole is interpolated, and a longer one is missing data
_EARLIEST = 0.1  # seconds that a source may run ahead of its stamps before that is taken for drift
_LATE = 0.75  # frames
_WITNESSES = 6  # rows that must all be late before frames are taken to have been dropped
_SURPRISE = 0.1  # seconds off the beat that show a pause or a change of pace
_MEMORY = 48  # rows that an unknown beat is estimated from


class Clock:
    """Rows with time stamps in, rows at `rate` out.

    With a `source_rate`, rows are taken to be consecutive. A late one is held until the next few show whether the
    source has caught up, or has dropped frames. Without one, the beat is estimated from the stamps.
    """

    def __init__(self, rate: float, source_rate: float | None = None, *, interpolate: bool = True) -> None:
        self._rate, self._source_rate, self._interpolate = rate, source_rate, interpolate
        self._period = 1 / source_rate if source_rate else 0.0
        self._origin = self._time = 0.0
        self._count = self._next = 0
        self._last: tuple[float, NDArray[np.float32]] | None = None
        self._held: list[tuple[float, NDArray[np.float32]]] = []
        self.offset = 0.0  # from the stream's time to the stamps'

    def place(self, stamp: float, row: NDArray[np.float32]) -> Iterator[Chunk]:
        """The rows of the steady clock that this one brings."""
        period = self._period
        if self._last is None:
            self._origin = stamp
        elif self._source_rate:
            self._held.append((stamp, row))
            yield from self._release(patient=True)
            return
        else:
            self._follow(stamp)
        yield self._advance(stamp, row, period)

    def flush(self) -> Iterator[Chunk]:
        """At the end, the rows that are still held."""
        return self._release(patient=False)

    def _release(self, *, patient: bool) -> Iterator[Chunk]:
        while self._held:
            late = [(held[0] - self._origin) / self._period - self._count - i for i, held in enumerate(self._held, 1)]
            undecided = len(late) < _WITNESSES or late[-1] < late[-_WITNESSES] - _WITNESSES / 3  # still catching up
            if min(late) >= _LATE and undecided and patient:
                return
            self._count += 1 + max(0, math.floor(min(late) + 1 - _LATE))
            self._origin += min(0, late[0] * self._period + _EARLIEST)
            self._time = self._count * self._period
            yield self._advance(*self._held.pop(0), self._period)

    def _advance(self, stamp: float, row: NDArray[np.float32], period: float) -> Chunk:
        bridged = max(_BRIDGED, 2.5 * period) if self._interpolate else 1.5 * period
        self.offset = stamp - self._time
        position = round(self._time * self._rate, 5)
        first, stop = self._next, math.floor(position) + 1
        last, self._last, self._next = self._last, (position, row), stop
        if stop == first:
            return Chunk(0, row[None][:0])
        if last is None or position == first or position - last[0] > bridged * self._rate:
            return Chunk(stop - 1 - first, row[None])
        weights = np.float32((np.arange(first, stop)[:, None] - last[0]) / (position - last[0]))
        return Chunk(0, np.where(weights == 1, row, last[1] + weights * (row - last[1])))

    def _follow(self, stamp: float) -> None:
        """A straight line through the recent stamps, by an alpha-beta filter."""
        error = stamp - self._origin - self._time - self._period
        if self._count and abs(error) > _SURPRISE + self._period:
            self._count, step = 0, self._period + error
        else:
            self._count = min(self._count + 1, _MEMORY)
            n = self._count + 1
            step = self._period + error * 2 * (2 * n - 1) / (n * (n + 1))
            self._period = max(0, self._period + error * 6 / (n * (n + 1)))
        self._time += max(0, step)
