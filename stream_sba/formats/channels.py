"""Plain tables of numbers, one row per frame: CSV, npy and raw samples."""

import math
import re
from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_sba.errors import SbaError, reading, require
from stream_sba.formats.spool import Spool
from stream_sba.formats.table import MISSING, Row, read_rows
from stream_sba.recording import BLOCK_VALUES, DTYPES, Chunk, Input, Opened, Signal, as_rows, guess_signal, units_named

_TIME = re.compile(r"(?:t|time|time[ _]?stamp|seconds)[ _]*[(\[]?(s|sec|seconds|ms)?[)\]]?", re.IGNORECASE)
_COUNTER = re.compile(r"|frame[ _]?(?:#|number|index)?|index|unnamed: 0", re.IGNORECASE)
_MEASURED = re.compile(r"(.+?) ?[(\[](\w+)[)\]]")  # as in 'LASI.x (mm)'
_MOST_MISSING = 10  # frames for each one that is there
_AROUND = 12  # rows on either side of a long step, that show whether frames were dropped
_GLIMPSE = 0.25  # seconds of a stream, to check a given rate against
_MOST_AWAITED = 10_000  # rows of a stream, to find its rate from
_NO_RATE = "the file does not give its rate: pass --rate, or add a 'rate' column to the manifest"


def open_npy(path: Path, rate: float | None, *, audio: bool) -> Opened:
    with reading("an npy file"):
        shape = np.lib.format.open_memmap(path, mode="r").shape
    if rate is None:
        raise SbaError(_NO_RATE)
    signal = "audio" if audio else guess_signal(shape, rate)
    require(shape, "expected rows, found one number")
    return _mapped(path, partial(np.lib.format.open_memmap, path, "r"), Input(rate, math.prod(shape[1:])), signal)


def open_raw(path: Path, rate: float | None, channels: int | None, dtype: str | None, signal: Signal | None) -> Opened:
    if rate is None or dtype not in DTYPES:
        raise SbaError("raw samples need --rate and --dtype, and --channels if there are several")
    source = Input(rate, channels or 1)
    rows, rest = divmod(path.stat().st_size, source.channels * np.dtype(DTYPES[dtype]).itemsize)
    require(not rest, "it ends in the middle of a row")
    shape, kind = (rows, source.channels), np.dtype(DTYPES[dtype])
    return _mapped(path, lambda: np.memmap(path, kind, "r", shape=shape), source, signal or guess_signal(shape, rate))


def _mapped(path: Path, mapping: Callable[[], NDArray[Any]], source: Input, signal: Signal) -> Opened:
    """Each block is mapped anew, or the pages that were read would count as the process's memory."""
    size = BLOCK_VALUES // source.channels
    blocks = (as_rows(mapping()[at : at + size], audio=signal == "audio") for at in range(0, len(mapping()), size))
    return Opened(str(path), source, signal, (Chunk(0, rows) for rows in blocks))


def unnamed(channels: int) -> list[str]:
    """The header for channels that have no names."""
    return [f"channel {i}" for i in range(1, channels + 1)]


class _Table:
    """Finds the header and the first row of numbers, and then reads on as far as it is asked to."""

    def __init__(self, rows: Iterator[Row]) -> None:
        self._above: list[Row] = []
        above = self._above
        for first in rows:
            filled = [cell for cell in first.cells if cell.lower() not in MISSING]
            if 2 * sum(map(first.is_number, filled)) > len(filled):
                break
            if filled:
                above.append(first)
            elif above and len(above[-1].cells) == len(first.cells) == sum(map(bool, above[-1].cells)):
                break  # a frame with every value missing, just below the header
        else:
            raise SbaError("no rows of numbers found")
        self._rows, self.width = chain([first], rows), len(first.cells)
        self._texts: dict[int, SbaError] = {}  # the first cell of a column that is no number

    def __iter__(self) -> Iterator[list[float]]:
        for row in self._rows:
            if len(row.cells) != self.width:
                raise SbaError(f"line {row.line} has {len(row.cells)} cells, not {self.width}: is the file cut off?")
            try:
                numbers = list(map(float, row.cells))
            except ValueError:
                numbers = [self._number(row, column) for column in range(self.width)]
            yield numbers

    def _number(self, row: Row, column: int) -> float:
        try:
            return row.numbers([row.cells[column]])[0]
        except SbaError as error:
            self._texts.setdefault(column, error)
            return math.nan

    def check(self, columns: Container[int]) -> None:
        for column, complaint in self._texts.items():
            if column in columns:
                raise complaint

    def layout(self, values: NDArray[np.float64]) -> _Layout:
        """From the `values` read so far. A column of remarks, or a frame counter, is no channel."""
        self.check(np.flatnonzero(~np.isnan(values).all(axis=0)).tolist())
        kept = [column for column in range(self.width) if column not in self._texts]
        if not (header := _header(self._above, values)):
            return _Layout(kept, len(kept), None, None, None)
        clocks = {column: match[1] for column in kept if (match := _TIME.fullmatch(header[column]))}
        kept = [column for column in kept if column not in clocks and not _COUNTER.fullmatch(header[column])]
        names, units = [header[column] for column in kept], None
        measured = [match for name in names if (match := _MEASURED.fullmatch(name))]
        if len(measured) == len(names) and len(stated := {units_named(match[2]) for match in measured}) == 1:
            units = stated.pop()
            names = [match[1] for match in measured] if units else names
        clock, unit = next(iter(clocks.items()), (None, None))
        return _Layout(kept, len(kept) if names == unnamed(len(kept)) else names, units, clock, unit)


class _Layout(NamedTuple):
    columns: list[int]
    channels: int | list[str]
    units: str | None
    clock: int | None  # the time column
    unit: str | None  # of time


def open_csv(path: Path, rate: float | None) -> tuple[Opened, int]:
    """And its count of frames. An optional header names the channels. A time column gives the rate.

    What the columns are shows only at the end, so the numbers wait in a spool. Only the times stay in memory.
    """
    table, spool, count = _Table(read_rows(path)), Spool(), 0
    seen, rest = np.full((1, table.width), np.nan), iter(table)
    while len(numbers := np.fromiter(chain.from_iterable(islice(rest, 1 + BLOCK_VALUES // table.width)), float)):
        spool.add(values := numbers.reshape(-1, table.width))
        seen, count = np.fmax(seen, np.fmax.reduce(values)), count + len(values)
    columns, channels, units, clock, unit = table.layout(seen)
    blocks: Iterator[NDArray[np.float64]] = iter(spool)
    if clock is not None:
        times = np.concatenate([_filled(block)[:, clock].copy() for block in spool])
        rate, frames = frames_at(times, unit, rate)
        blocks, count = _placed(map(_filled, spool), frames), int(frames[-1]) + 1
    if rate is None:
        raise SbaError(_NO_RATE)
    source, chunks = Input.of(rate, channels, units), (Chunk(0, as_rows(b[:, columns], audio=False)) for b in blocks)
    return Opened(str(path), source, guess_signal((count, source.channels), rate, source.names), chunks), count


def _filled(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return values[~np.isnan(values).all(axis=1)]


def _placed(blocks: Iterable[NDArray[np.float64]], frames: NDArray[np.int64]) -> Iterator[NDArray[np.float64]]:
    """Each row at its frame, with NaN between."""
    first = 0
    for block in filter(len, blocks):
        here, frames = frames[: len(block)], frames[len(block) :]
        spread = np.full((here[-1] + 1 - first, block.shape[1]), np.nan)
        spread[here - first], first = block, here[-1] + 1
        yield spread


def stream_csv(
    rows: Iterator[Row], rate: float | None
) -> tuple[Input, Iterator[tuple[float | None, NDArray[np.float32]]]]:
    """Each row as it comes, with any time in seconds. Without a `rate`, the first second's times give it."""
    table = _Table(rows)
    rest = iter(table)
    head = [next(rest)]
    columns, channels, units, clock, unit = table.layout(np.array(head))
    ticks = 1000 if (unit or "").lower() == "ms" else 1
    if clock is not None:
        for row in islice(rest, _MOST_AWAITED):
            head += [row] if not math.isnan(row[clock]) else []
            if row[clock] - head[0][clock] >= ticks * (1 if rate is None else _GLIMPSE):
                break
        times = np.array(head)[:, clock]
        found = frames_at(times, unit, rate)[0]
        if rate is not None and found is not None:
            require(abs(rate / found - 1) < 0.1, f"its times show a rate near {found:.0f} Hz, not {rate:g}")
        clock = clock if _usual_step(times, unit) else None
        rate = rate or found
    if rate is None:
        raise SbaError("the rows do not give their rate: pass --rate, or add a 'time' column")
    numeric = {column for column in (*columns, clock) if column is not None and not math.isnan(head[0][column])}
    blank = set(columns) - numeric  # so far: these may yet turn out to hold remarks

    def stamped() -> Iterator[tuple[float | None, NDArray[np.float32]]]:
        for row in chain(head, rest):
            numeric.update(column for column in blank if not math.isnan(row[column]))
            table.check(numeric)
            if clock is None or math.isfinite(row[clock]):
                yield None if clock is None else row[clock] / ticks, np.array(row, np.float32)[columns]

    return Input.of(rate, channels, units), stamped()


def _header(above: list[Row], values: NDArray[np.float64]) -> list[str] | None:
    """The nearest row above the numbers that names each column once. Others are titles or units."""
    needed = np.count_nonzero(~np.isnan(values), axis=0) > 0
    needed[0] &= values.shape[1] == 1  # an index column has no name
    for row in reversed(above):
        named = [cell.casefold() for cell in row.cells if cell]
        if len(row.cells) == values.shape[1] and len(set(named)) == len(named) and all(np.array(row.cells)[needed]):
            return row.cells
    for row in above[-1:]:
        title = sum(map(bool, row.cells)) == 1
        require(title, f"line {row.line}: the header must give each of the {values.shape[1]} columns its own name")
    return None


def _usual_step(times: NDArray[np.float64], unit: str | None) -> float:
    """0 where the times are too coarse to tell frames apart, or may not be seconds."""
    usual = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
    return 0.0 if unit is None and usual >= 1 else usual


def on_the_clock(
    values: NDArray[np.float64], times: NDArray[np.float64], unit: str | None, given: float | None
) -> tuple[float | None, NDArray[np.float64]]:
    """The rate that `times` show, and the rows with NaN for the frames that were dropped between them."""
    rate, frames = frames_at(times, unit, given)
    return rate, next(_placed([values], frames), values)


def frames_at(
    times: NDArray[np.float64], unit: str | None, given: float | None
) -> tuple[float | None, NDArray[np.int64]]:
    """The rate that `times` show, and the frame that each falls on."""
    require(np.isfinite(times).all(), f"row {np.isfinite(times).argmin() + 1} of the numbers has no time")
    steps = np.diff(times)
    if (steps < 0).any():
        raise SbaError(f"the time after {times[steps.argmin()]:g} is earlier")
    if not (usual := _usual_step(times, unit)):
        require(given, "the time column is too coarse, or not in seconds: name it 'time (ms)', or give the rate")
        return given, np.arange(len(times))
    dropped = steps > 1.75 * usual
    if (steps == 0).any() or np.count_nonzero(dropped) > len(steps) / 10:
        dropped = steps > 10 * usual  # a coarse or unsteady clock: only a long pause is sure to be a gap
    behind = times / steps[~dropped].mean() - np.arange(len(times))  # in frames: after jitter, it soon falls back
    around = np.flatnonzero(dropped)[:, None] + np.arange(1 - _AROUND, 1 + _AROUND)
    before, after = np.median(behind[around.clip(0, len(steps))].reshape(-1, 2, _AROUND), axis=2).T
    dropped[dropped] = after - before > 0.65
    frames = np.cumulative_sum(np.where(dropped, np.rint(steps / steps[~dropped].mean()), 1), include_initial=True)
    require(frames[-1] < _MOST_MISSING * len(times), f"the time jumps after {times[steps.argmax()]:g}")
    rate = (1000 if (unit or "").lower() == "ms" else 1) / np.polyfit(frames, times - times[0], 1)[0]
    # Time stamps are rounded, so prefer a whole rate that would stray less than a quarter frame over the file.
    whole = abs(round(rate) / rate - 1) * frames[-1] < 0.25
    return float(round(rate)) if whole else round(float(rate), 4), frames.astype(np.int64)
