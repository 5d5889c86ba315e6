"""Manifests: CSV lists of recordings with their labels."""

import difflib
import os
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from stream_sba.errors import SbaError, naming, require
from stream_sba.formats.annotations import read_annotation
from stream_sba.formats.folders import folder_entries
from stream_sba.formats.recordings import read_recording, read_recordings
from stream_sba.formats.table import read_rows
from stream_sba.progress import Progress, quietly
from stream_sba.recording import SIGNALS, Recording, Signal

COLUMNS = ("file", "label", "annotation", "sequence", "tier", "signal", "group", "rate", "units", "start", "text")


def read_manifest(
    path: str | os.PathLike[str], signal: Signal | None = None, progress: Progress = quietly
) -> Iterator[Recording]:
    """The labelled recordings, one at a time. A folder or a `.ts` file does too. `signal` overrules the manifest's."""
    file = Path(path)
    if file.suffix.lower() == ".ts":
        for recording in read_recordings(path, signal=signal):
            require(recording.label, f"{path}: its series have no class labels")
            yield recording
        return
    folder, numbers = file if file.is_dir() else file.parent, dict[str, float]()
    with naming(path):
        entries = [(0, entry, numbers) for entry in folder_entries(file)] if file.is_dir() else manifest_entries(file)
    for done, (line, entry, numbers) in enumerate(entries, 1):
        with naming(f"{path}, line {line}") if line else nullcontext():
            recordings = list(_load(folder, entry, numbers, signal))
        progress("Reading", done, len(entries))
        yield from recordings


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
