"""The tables that motion capture programs export: TRC, Motive, Vicon, Qualisys, OpenSim and Live Link Face."""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice, takewhile
from pathlib import Path

import numpy as np

from stream_sba.errors import SbaError, reading, require
from stream_sba.formats.channels import on_the_clock, open_csv
from stream_sba.formats.motion import axes, without_subject
from stream_sba.formats.table import Row, read_rows
from stream_sba.recording import Input, Opened, Recording, Signal, as_rows, units_named

_HEAD = 40  # rows that show which program wrote a file
_VICON_SECTIONS = ("trajectories", "model outputs", "segments", "joints", "devices")  # the best first
_MOTIVE_KINDS = {"marker", "rigid body", "rigid body marker", "bone", "bone marker"}
_TIMECODE_RATES = (24, 25, 30, 50, 60)


def open_table(path: Path, rate: float | None) -> Opened:
    """One of these exports, or else a plain table."""
    rows: Iterator[Row] = (row for row in read_rows(path) if any(row.cells))
    head = list(islice(rows, _HEAD))
    keys, rows = [row.cells[0].casefold() for row in head] or [""], chain(head, rows)
    known = {"pathfiletype": _trc, "format version": _motive, "no_of_frames": _qualisys, "file_version": _qualisys}
    reader = known.get(keys[0])
    if any(key in _VICON_SECTIONS and row.is_number(row.cells[0]) for key, row in zip(keys, head[1:], strict=False)):
        reader = reader or _vicon
    if keys[0] == "timecode" and [cell.casefold() for cell in head[0].cells[1:2]] == ["blendshapecount"]:
        reader = _live_link_face
    if reader:
        with reading("a whole export"):
            try:
                return Opened.of(Recording(str(path), *reader(rows)))
            except StopIteration:
                raise SbaError("its header is incomplete, or no frames follow it") from None
    opened, count = open_csv(path, rate)
    for stated in (re.fullmatch(r"nrows=(\d+)", key) for key in keys):  # OpenSim
        _check_length(count, stated and stated[1])
    return opened


Read = tuple[np.ndarray, Input, Signal]


def _check_length(found: int, stated: str | None) -> None:
    require(not stated or found >= int(stated), f"cut off after {found} of {stated} frames")


def _numbers(rows: Iterable[Row], columns: Sequence[int]) -> np.ndarray:
    numbers, last = array("d"), max(columns)
    for row in rows:
        require(len(row.cells) > last, f"line {row.line} has {len(row.cells)} cells, not {last + 1}: is it cut off?")
        numbers.fromlist(row.numbers([row.cells[column] for column in columns]))
    return np.frombuffer(numbers).reshape(-1, len(columns))


def _points(
    rows: Iterable[Row], points: dict[int, str], rate: float, units: str | None, stated: str | None = None
) -> Read:
    """`points` has the name of each by its first column."""
    require(points, "it holds no markers")
    values = as_rows(_numbers(rows, [first + axis for first in points for axis in range(3)]), audio=False)
    _check_length(len(values), stated)
    return values, Input.of(rate, axes(without_subject(points.values())), units_named(units or "")), "points"


def _trc(rows: Iterator[Row]) -> Read:
    _, keys, values, names, _ = islice(rows, 5)
    facts = dict(zip(map(str.casefold, keys.cells), values.cells, strict=False))
    points = {2 + 3 * i: name for i, name in enumerate(filter(None, names.cells[2:]))}
    return _points(rows, points, values.number(facts["datarate"]), facts.get("units"), facts.get("numframes"))


def _motive(rows: Iterator[Row]) -> Read:
    """The positions of markers, rigid bodies and bones, without rotations and errors."""
    title = next(rows)
    facts = dict(zip(map(str.casefold, title.cells[::2]), title.cells[1::2], strict=False))
    header = [next(rows).cells]
    while header[-1][0].casefold() != "frame":
        header.append(next(rows).cells)
    kinds, names, *_, quantities, letters = dropwhile(
        lambda cells: _MOTIVE_KINDS.isdisjoint(map(str.lower, cells)), header
    )
    starts = [
        i for i, pair in enumerate(zip(quantities, letters, strict=False)) if "".join(pair).lower() == "positionx"
    ]
    seen = {names[i] for i in starts if kinds[i].lower() == "marker"}  # a fitted marker has the name of the one seen
    points = {
        i: f"{names[i]} fitted" if names[i] in seen and kinds[i].lower() != "marker" else names[i] for i in starts
    }
    rate = title.number(facts["export frame rate"])
    return _points(rows, points, rate, facts.get("length units"), facts.get("total exported frames"))


def _qualisys(rows: Iterator[Row]) -> Read:
    """The time columns and the row of column names are both optional."""
    facts: dict[str, Row] = {}
    for first in rows:
        if first.is_number(first.cells[0]) or first.cells[0].lower() == "null":
            break
        facts[first.cells[0].casefold()] = first
    names = list(filter(None, facts["marker_names"].cells[1:]))
    width = len(first.cells) - (len(first.cells) % 3 == 0 and "frame" in facts)  # a tab may end the line
    skipped = 2 if "frame" in facts or width - 3 * len(names) >= 2 else 0
    require(width - skipped - 3 * len(names) in (0, 1), "export it as 3D data alone, without residuals or types")
    rate, stated = first.number(facts["frequency"].cells[1]), facts["no_of_frames"].cells[1]
    return _points(chain([first], rows), {skipped + 3 * i: name for i, name in enumerate(names)}, rate, "mm", stated)


def _vicon(rows: Iterator[Row]) -> Read:
    """A file may have several sections. Its markers if it has them, and otherwise the best of the rest."""
    found: dict[str, Read] = {}
    row: Row | None = next(rows)
    while row:
        if (section := row.cells[0].casefold()) not in _VICON_SECTIONS:
            row = next(rows, None)
            continue
        rate, names, letters = islice(rows, 3)
        units: list[str] = []
        after: list[Row] = []

        def is_frame(row: Row, after: list[Row] = after) -> bool:
            after[:] = [] if row.is_number(row.cells[0]) else [row]
            return not after

        if not (first := next(rows)).cells[0]:
            units, first = first.cells, next(rows)
        frames, hertz = takewhile(is_frame, chain([first], rows)), rate.number(rate.cells[0])
        if section == "trajectories":
            points = {i: name for i, name in enumerate(names.cells) if name}
            laid_out = all([axis.upper() for axis in letters.cells[i : i + 3]] == ["X", "Y", "Z"] for i in points)
            require(laid_out, f"line {letters.line}: expected X, Y and Z below each marker's name")
            return _points(frames, points, hertz, units[min(points)] if units else None)
        owners = [*names.cells, *[""] * len(letters.cells)]
        for i in range(1, len(owners)):  # a name stands over the first of its columns only
            owners[i] = owners[i] or owners[i - 1]
        columns = [i for i, letter in enumerate(letters.cells) if letter and owners[i]]
        named = without_subject(f"{owners[i]}.{letters.cells[i]}" for i in columns)
        found[section] = as_rows(_numbers(frames, columns), audio=False), Input.of(hertz, named), "channels"
        row = after[0] if after else None
    return found[min(found, key=_VICON_SECTIONS.index)]


def _live_link_face(rows: Iterator[Row]) -> Read:
    """A timecode's last field counts frames, at a rate that only the highest count shows."""
    names, stamps = next(rows).cells[2:], list[list[float]]()

    def tracked() -> Iterator[Row]:
        for row in rows:
            if row.cells[1:2] != ["0"]:  # no face was seen
                stamps.append(row.numbers(row.cells[0].replace(";", ":").split(":")))
                yield row

    values = _numbers(tracked(), range(2, 2 + len(names)))
    if len(values) < 2:
        raise SbaError("it has fewer than two frames with a face")
    hours, minutes, seconds, frames = np.transpose(stamps)
    whole = 3600 * hours + 60 * minutes + seconds
    counted = next(n for n in _TIMECODE_RATES if n > frames.max()) if np.ptp(whole) > 1 else _TIMECODE_RATES[-1]
    rate, values = on_the_clock(values, (whole - whole[0]) % 86_400 + frames / counted, "s", None)
    return as_rows(values, audio=False), Input.of(rate or counted, names), "channels"
