"""Putting rows that come with jitter, with holes or at another rate on a steady clock."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_sba.recording import Chunk

_BRIDGED = 0.25  # seconds: a shorter hole is interpolated, and a longer one is missing data
_EARLIEST = 0.25  # seconds that a source may run ahead of its stamps before that is taken for drift
_SURPRISE = 0.1  # seconds off the beat that show a pause or a change of pace
_MEMORY = 48  # rows that an unknown beat is estimated from


class Clock:
    """Rows with time stamps in, rows at `rate` out, with no delay beyond one row.

    With a `source_rate`, rows are taken to be consecutive until a stamp is later than any before could explain. So
    jitter changes nothing, and dropped frames leave holes. Without one, the beat is estimated from the stamps.
    """

    def __init__(self, rate: float, source_rate: float | None = None, *, interpolate: bool = True) -> None:
        self._rate, self._source_rate, self._interpolate = rate, source_rate, interpolate
        self._period = 1 / source_rate if source_rate else 0.0
        self._origin = self._time = 0.0
        self._count = self._next = 0
        self._last: tuple[float, NDArray[np.float32]] | None = None
        self.offset = 0.0  # from the stream's time to the stamps'

    def place(self, stamp: float, row: NDArray[np.float32]) -> Chunk:
        """The rows of the steady clock up to this one."""
        bridged = max(_BRIDGED, 2.5 * self._period) if self._interpolate else 1.5 * self._period
        if self._last is None:
            self._origin = stamp
        elif self._source_rate:
            self._count_on(stamp)
        else:
            self._follow(stamp)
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

    def _count_on(self, stamp: float) -> None:
        self._count += 1
        late = stamp - self._origin - self._count * self._period
        self._count += max(0, math.floor(late / self._period + 0.25))
        self._origin += min(0, late + _EARLIEST)
        self._time = self._count * self._period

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
