"""The takes of a session as ordinary recordings: opened, or as WAV or CSV files with a TextGrid."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stream_sba.errors import listing, naming, require
from stream_sba.events import Event
from stream_sba.formats.atomic import write_atomically
from stream_sba.formats.session import Take, read_session
from stream_sba.formats.spool import Spool
from stream_sba.formats.transcripts import FORMATS
from stream_sba.formats.writing import writing
from stream_sba.recording import BLOCK_VALUES, Chunk, Opened, as_rows

_MOST_MISSING = 2**28  # values that stand in for gaps, beyond ten for each that is there
_BLOCK = 2**16  # values


def _rows(take: Take, data: bytes | bytearray) -> NDArray[np.float32]:
    return as_rows(np.frombuffer(data, take.dtype).reshape(-1, take.input.channels), audio=take.signal == "audio")


def _check_gaps(take: Take, present: int) -> None:
    missing = (take.next - take.first - 11 * present) * take.input.channels
    require(missing <= _MOST_MISSING, f"the stream {take.name!r} is nearly all gaps")


def open_takes(path: Path, name: str | None) -> list[Opened]:
    """All takes that have rows, or the one of that name. Each is timed from its first row."""
    gathering, names, found = defaultdict[Take, _Gathered](_Gathered), [], []
    for _, take, item in read_session(path):
        if item is None:
            names.append(take.name)
        if name not in (None, take.name) or isinstance(item, Event):
            continue
        gathering[take].add(take, item)
        if item is None and (done := gathering.pop(take)).rows:
            with naming(path):
                _check_gaps(take, done.rows)
            chunks = map(Chunk, done.gaps, done.spool, strict=False)
            found.append(Opened(f"{path}#{take.name}", take.input, take.signal, chunks))
    problem = "no frames were recorded" if name is None else f"no frames of {name!r}; its streams are {listing(names)}"
    require(found, f"{path}: {problem}")
    return found


class _Gathered:
    """A take's blocks of rows, and the gap before each."""

    def __init__(self) -> None:
        self.spool, self.gaps, self.rows, self._data = Spool(), [0], 0, bytearray()

    def add(self, take: Take, item: bytes | int | None) -> None:
        if isinstance(item, bytes):
            self._data += item
            if len(self._data) < BLOCK_VALUES:
                return
        self.spool.add(rows := _rows(take, self._data))
        self.gaps.append(item if isinstance(item, int) else 0)
        self.rows, self._data = self.rows + len(rows), bytearray()


def export(path: Path, folder: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Write each take to files in `folder`, in flat memory, and yield their paths."""
    sizes: dict[str, int] = defaultdict(int)
    labelled, targets, taken = set[str](), dict[str, Path](), set[str]()
    for _, take, item in read_session(path):  # a first pass, so that nothing is written unless all can be
        if isinstance(item, bytes):
            sizes[take.name] += len(item) // (take.input.channels * take.dtype.itemsize)
        elif isinstance(item, Event):
            labelled.add(take.name)
        elif item is None and sizes[take.name]:
            with naming(path):
                _check_gaps(take, sizes[take.name])
            stem = path.stem + "-" + re.sub(r"[^\w-]+", "-", take.name)[:50]
            while stem.casefold() in taken:
                stem += "_"
            taken.add(stem.casefold())
            targets[take.name] = folder / (stem + (".wav" if take.signal == "audio" else ".csv"))
            sizes[take.name] = (take.next - take.first) * take.input.channels * take.dtype.itemsize
    require(targets, f"{path}: no frames were recorded")
    grids = {name: target.with_suffix(".TextGrid") for name, target in targets.items() if name in labelled}
    for target in (*targets.values(), *grids.values()):
        require(overwrite or not target.exists(), f"{target}: it exists; choose another folder, or pass --overwrite")
    with naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as unfinished:
        exports: dict[Take, _Export] = {}
        for _, take, item in read_session(path):
            if take.name not in targets:
                continue
            if take not in exports:
                exports[take] = unfinished.enter_context(_Export(take, targets[take.name], sizes[take.name]))
            if item is not None:
                exports[take].add(item)
                continue
            events = exports.pop(take).finish()
            yield targets[take.name]
            if take.name in grids:
                write_atomically(grids[take.name], FORMATS["textgrid"](take.name, events).encode())
                yield grids[take.name]


class _Export(ExitStack):
    """One take's rows on their way to a file. Gaps become silence in audio, and empty cells in a table."""

    def __init__(self, take: Take, target: Path, size: int) -> None:
        super().__init__()
        self._take, self._events, self._data = take, list[Event](), bytearray()
        self._put = self.enter_context(writing(target, take.input, take.dtype, size))

    def add(self, item: bytes | int | Event) -> None:
        take = self._take
        if isinstance(item, Event):
            offset = take.first / take.input.rate
            if (end := round(item.end - offset, 6)) > 0:
                self._events.append(item._replace(start=max(0, round(item.start - offset, 6)), end=end))
        elif isinstance(item, bytes):
            self._data += item
            if len(self._data) > _BLOCK:
                self._drain()
        else:
            self._drain()
            blank = np.full((_BLOCK // take.input.channels, take.input.channels), np.nan, np.float32)
            for at in range(0, item, len(blank)):
                self._put(blank[: item - at])

    def finish(self) -> list[Event]:
        self._drain()
        self.close()
        return self._events

    def _drain(self) -> None:
        self._put(_rows(self._take, self._data))
        self._data = bytearray()
