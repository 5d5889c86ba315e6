"""Plain tables of numbers, one row per frame: CSV and npy."""

import math
import re
from array import array
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stream_sba.errors import SbaError, reading, require
from stream_sba.formats.table import Row, read_rows
from stream_sba.recording import Input, Recording, as_rows, guess_signal

_TIME = re.compile(r"(?:t|time|time[ _]?stamp|seconds)[ _]*[(\[]?(s|sec|seconds|ms)?[)\]]?", re.IGNORECASE)
_COUNTER = re.compile(r"|frame[ _]?(?:#|number|index)?|index|unnamed: 0", re.IGNORECASE)
_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
_MOST_MISSING = 10  # frames for each one that is there
_NO_RATE = "the file does not give its rate: pass --rate, or add a 'rate' column to the manifest"


def read_npy(path: Path, rate: float | None, *, audio: bool) -> Recording:
    with reading("an npy file"):
        values = np.lib.format.open_memmap(path, mode="r")
    if rate is None:
        raise SbaError(_NO_RATE)
    signal = "audio" if audio else guess_signal(values.shape, rate)
    rows = as_rows(np.asarray(values), audio=signal == "audio")
    return Recording(str(path), rows, Input(rate, rows.shape[1]), signal)


def read_csv(path: Path, rate: float | None) -> Recording:
    """An optional header names the channels. A time column gives the rate, and a frame counter is left out."""
    names, values = _read_numbers(path)
    channels: int | list[str] = values.shape[1]
    if names:
        clocks = {i: match for i, name in enumerate(names) if (match := _TIME.fullmatch(name))}
        kept = [i for i, name in enumerate(names) if i not in clocks and not _COUNTER.fullmatch(name)]
        for column, match in list(clocks.items())[:1]:
            values = values[~np.isnan(values).all(axis=1)]
            rate, values = _on_the_clock(values, values[:, column], match[1], rate)
        channels, values = [names[i] for i in kept], values[:, kept]
    if rate is None:
        raise SbaError(_NO_RATE)
    source = Input.of(rate, channels)
    return Recording(str(path), as_rows(values, audio=False), source, guess_signal(values.shape, rate, source.names))


def _read_numbers(path: Path) -> tuple[list[str] | None, NDArray[np.float64]]:
    rows, above = read_rows(path), []
    for first in rows:
        filled = [cell for cell in first.cells if cell.lower() not in _MISSING]
        if 2 * sum(map(first.is_number, filled)) > len(filled):
            break
        if filled:
            above.append(first)
        elif above and len(above[-1].cells) == len(first.cells) == sum(map(bool, above[-1].cells)):
            break  # a frame with every value missing, just below the header
    else:
        raise SbaError("no rows of numbers found")
    width = len(first.cells)
    numbers = array("d")
    texts: dict[int, SbaError] = {}  # the first cell of a column that is no number
    for row in chain([first], rows):
        if len(row.cells) != width:
            raise SbaError(f"line {row.line} has {len(row.cells)} cells, not {width}: is the file cut off?")
        try:
            numbers.fromlist(list(map(float, row.cells)))
        except ValueError:
            for column, cell in enumerate(row.cells):
                try:
                    numbers.append(math.nan if cell.lower() in _MISSING else row.number(cell))
                except SbaError as error:
                    numbers.append(math.nan)
                    texts.setdefault(column, error)
    values = np.frombuffer(numbers).reshape(-1, width)
    for column, complaint in texts.items():
        if not np.isnan(values[:, column]).all():
            raise complaint
    names = _header(above, values)
    kept = [column for column in range(width) if column not in texts]  # a column of remarks is no channel
    return names and [names[column] for column in kept], values[:, kept]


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


def _on_the_clock(
    values: NDArray[np.float64], times: NDArray[np.float64], unit: str | None, given: float | None
) -> tuple[float | None, NDArray[np.float64]]:
    """The rate that `times` show, and the rows with NaN for the frames that were dropped between them."""
    require(np.isfinite(times).all(), f"row {np.isfinite(times).argmin() + 1} of the numbers has no time")
    steps = np.diff(times)
    if (steps < 0).any():
        raise SbaError(f"the time after {times[steps.argmin()]:g} is earlier")
    usual = float(np.median(steps)) if len(steps) else 0.0
    if usual == 0 or (unit is None and usual >= 1):
        require(given, "the time column is too coarse, or not in seconds: name it 'time (ms)', or give the rate")
        return given, values
    dropped = steps > 1.75 * usual
    if (steps == 0).any() or np.count_nonzero(dropped) > len(steps) / 10:
        dropped = steps > 10 * usual  # a coarse or unsteady clock: only a long pause is sure to be a gap
    frames = np.cumsum([0, *np.where(dropped, np.rint(steps / steps[~dropped].mean()), 1)])
    require(frames[-1] < _MOST_MISSING * len(times), f"the time jumps after {times[steps.argmax()]:g}")
    rate = (1000 if (unit or "").lower() == "ms" else 1) / np.polyfit(frames, times - times[0], 1)[0]
    spread = np.full((int(frames[-1]) + 1, values.shape[1]), np.nan)
    spread[frames.astype(int)] = values
    # Time stamps are rounded, so prefer a whole rate that would stray less than a quarter frame over the file.
    return float(round(rate)) if abs(round(rate) / rate - 1) * frames[-1] < 0.25 else round(float(rate), 4), spread
