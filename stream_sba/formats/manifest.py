"""Manifests: CSV lists of recordings with their labels."""

import difflib
import os
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from stream_sba.errors import SbaError, naming, require
from stream_sba.executors import Executor
from stream_sba.formats.annotations import read_annotation
from stream_sba.formats.folders import folder_entries
from stream_sba.formats.recordings import read_recording, read_recordings
from stream_sba.formats.table import read_rows
from stream_sba.progress import Progress
from stream_sba.recording import SIGNALS, Recording, Signal

COLUMNS = ("file", "label", "annotation", "sequence", "tier", "signal", "group", "rate", "units", "start", "text")


Reader = Callable[[], list[Recording]]


def read_manifest(path: str | os.PathLike[str], signal: Signal | None = None) -> Iterator[Recording]:
    """The labelled recordings, one at a time."""
    return (recording for reader in manifest_readers(path, signal) for recording in reader())


def manifest_readers(path: str | os.PathLike[str], signal: Signal | None = None) -> list[Reader]:
    """One for each line, to call anywhere. A folder or a `.ts` file does too. `signal` overrules the manifest's."""
    file = Path(path)
    if file.suffix.lower() == ".ts":
        return [partial(_series, path, signal)]
    folder, numbers = file if file.is_dir() else file.parent, dict[str, float]()
    with naming(path):
        entries = [(0, entry, numbers) for entry in folder_entries(file)] if file.is_dir() else manifest_entries(file)
    return [partial(_line, line and f"{path}, line {line}", folder, *cells, signal) for line, *cells in entries]


def read_corpus(
    path: str | os.PathLike[str], signal: Signal | None, executor: Executor, progress: Progress
) -> list[Recording]:
    """All are read and checked. They become outlines on a cluster, or once they take a third of the memory."""
    readers, recordings, size = manifest_readers(path, signal), list[Recording](), 0
    read: Callable[[Reader], list[Recording]] = _outlines if executor.remote else lambda reader: reader()
    for done, found in enumerate(executor.map(read, readers), 1):
        size += sum(recording.rows.nbytes for recording in found)
        recordings += found if executor.has_room(3 * size) else _outlines(readers[done - 1], found)
        progress("Reading", done, len(readers))
    return recordings


def _outlines(reader: Reader, found: list[Recording] | None = None) -> list[Recording]:
    return [recording.outline(reader, place) for place, recording in enumerate(found or reader())]


def _series(path: str | os.PathLike[str], signal: Signal | None) -> list[Recording]:
    found = read_recordings(path, signal=signal)
    require(all(recording.label for recording in found), f"{path}: its series have no class labels")
    return found


def _line(name: str | int, *entry: Any) -> list[Recording]:
    with naming(name) if name else nullcontext():
        return list(_load(*entry))


def manifest_entries(path: Path) -> list[tuple[int, dict[str, str], dict[str, float]]]:
    """For each recording: its line, its cells by column, and those that are numbers."""
    rows = [row for row in read_rows(path) if any(row.cells)]
    require(rows, "the manifest is empty")
    at = next((i for i, row in enumerate(rows) if any(cell.lower() in COLUMNS for cell in row.cells)), 0)
    header = [cell.lower() for cell in rows[at].cells]
    for name in filter(None, header):
        if name not in COLUMNS:
            hint = "".join(f" (is it {near!r}?)" for near in difflib.get_close_matches(name, COLUMNS, 1))
            raise SbaError(f"unknown column {name[:40]!r}{hint}; the columns are {', '.join(COLUMNS)}")
        require(header.count(name) == 1, f"the column {name!r} is there twice")
    require("file" in header, "there is no 'file' column")
    kinds = {"label", "annotation", "sequence"}.intersection(header)
    require(len(kinds) == 1, "there must be either a 'label' or an 'annotation' column, or a 'sequence'")
    require(len(rows) > at + 1, "the manifest lists no recordings")
    entries = []
    for row in rows[at + 1 :]:
        entry = {name: cell for name, cell in zip(header, row.cells, strict=False) if name and cell}
        require(len(entry) == sum(map(bool, row.cells)), f"line {row.line} has a cell with no column name above it")
        for needed in ("file", *kinds):
            require(needed in entry, f"line {row.line} has no {needed}")
        numbers: dict[str, float] = {name: row.number(entry[name]) for name in ("rate", "start") if name in entry}
        entries.append((row.line, entry, numbers))
    return entries


def _load(folder: Path, entry: dict[str, str], numbers: dict[str, float], signal: Signal | None) -> Iterator[Recording]:
    """A `label` goes for every stream of a recorded session, but an annotation can describe only one."""

    def beside(name: str) -> Path:
        return folder / entry[name].replace("\\", "/")

    stated = signal or entry.get("signal", "").lower() or None
    require(stated in (None, *SIGNALS), f"the signal must be one of {', '.join(SIGNALS)}, not {stated!r}")
    given: dict[str, Any] = {
        "rate": numbers.get("rate"),
        "units": entry.get("units", "").lower() or None,
        "signal": stated,
    }
    file, timed = beside("file"), "label" not in entry
    for recording in [read_recording(file, **given)] if timed else read_recordings(file, **given):
        rate, start = recording.input.rate, numbers.get("start", 0)
        require(0 <= start * rate < len(recording.rows) - 0.5, f"the start, {start:g} s, is outside the recording")
        skipped = round(start * rate)
        yield replace(
            recording,
            rows=recording.rows[skipped:],
            offset=skipped / rate,
            gaps=tuple((first - skipped, count) for first, count in recording.gaps if first >= skipped),
            label=entry.get("label"),
            segments=read_annotation(beside("annotation"), entry.get("tier")) if "annotation" in entry else None,
            sequence=tuple(entry["sequence"].split()) if "sequence" in entry else None,
            group=entry.get("group"),
        )
