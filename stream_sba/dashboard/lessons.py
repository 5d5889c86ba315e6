"""The examples that a stream has been taught, kept as recordings and a manifest that `train` reads."""

import csv
import io
import re
import time
import zlib
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from stream_sba.errors import naming, require
from stream_sba.formats.atomic import write_atomically
from stream_sba.formats.manifest import COLUMNS, manifest_entries
from stream_sba.formats.recordings import read_recording
from stream_sba.formats.transcripts import inert
from stream_sba.formats.writing import writing
from stream_sba.recording import Recording
from stream_sba.wire.protocol import Message

_LONGEST_LABEL = 60
_SKETCH = 40, 3  # points and lines of an example's picture


def check_label(label: str) -> str:
    label = " ".join(label.split())
    require(label, "name the class first")
    require(len(label) <= _LONGEST_LABEL and label.isprintable(), f"a class's name has up to {_LONGEST_LABEL} letters")
    require(inert(label) == label, f"a class's name cannot start with {label[0]!r}: a spreadsheet would run it")
    return label


class Lesson:
    """A sub-folder for one stream's name. The manifest on disk is the only record, so it may be edited by hand."""

    def __init__(self, root: Path, stream: str) -> None:
        plain = re.sub(r"[^a-z0-9_-]+", "-", stream.lower())[:40].strip("-")
        name = plain if plain == stream else f"{plain or 'stream'}-{zlib.crc32(stream.encode()):08x}"
        self.stream, self.folder, self.model = stream, root / name, f"taught-{name}"
        self.manifest, self.model_file = self.folder / "train.csv", self.folder / f"{self.model}.sba"

    def entries(self) -> list[dict[str, str]]:
        with naming(self.manifest):
            return [entry for _, entry, _ in manifest_entries(self.manifest)] if self.manifest.exists() else []

    def describe(self) -> Message:
        entries = self.entries()
        examples = [{"file": e["file"], "label": e.get("label"), **_sketch(self.folder / e["file"])} for e in entries]
        return {"stream": self.stream, "examples": examples, "manifest": str(self.manifest), "model": self.model}

    def add(self, example: Recording, dtype: np.dtype[Any]) -> None:
        """The recording is whole on disk before the manifest names it."""
        entries, source, ending = self.entries(), example.input, "wav" if example.signal == "audio" else "csv"
        self.folder.mkdir(parents=True, exist_ok=True)
        names = (f"{time.strftime('%Y%m%d-%H%M%S')}-{n}.{ending}" for n in count(1))
        name = next(n for n in names if not (self.folder / n).exists() and not (self.folder / "deleted" / n).exists())
        with writing(self.folder / name, source, dtype, example.rows.nbytes) as write:
            write(example.rows)
        rate = {} if example.signal == "audio" else {"rate": repr(source.rate)}
        self._write([*entries, {"file": name, "label": str(example.label), "signal": example.signal, **rate}])

    def relabel(self, file: str, label: str) -> None:
        label = check_label(label)
        self._write([entry | {"label": label} if entry["file"] == file else entry for entry in self._holding(file)])

    def delete(self, file: str) -> None:
        """The recording moves to `deleted`, unless it lies elsewhere."""
        self._write([entry for entry in self._holding(file) if entry["file"] != file])
        if Path(file).name == file and (self.folder / file).is_file():
            (self.folder / "deleted").mkdir(exist_ok=True)
            (self.folder / file).rename(self.folder / "deleted" / file)

    def _holding(self, file: str) -> list[dict[str, str]]:
        entries = self.entries()
        require(any(entry["file"] == file for entry in entries), f"{self.manifest} has no example {file[:80]!r}")
        return entries

    def _write(self, entries: list[dict[str, str]]) -> None:
        if not entries:
            return self.manifest.unlink()
        text = io.StringIO()
        writer = csv.DictWriter(text, [column for column in COLUMNS if any(column in entry for entry in entries)])
        writer.writeheader()
        writer.writerows(entries)
        return write_atomically(self.manifest, text.getvalue().encode())


def _sketch(path: Path) -> Message:
    try:
        return _drawn(path, path.stat().st_mtime_ns)
    except OSError, ValueError:  # it stays on the list, where it can be deleted, and training names the cause
        return {"seconds": None, "sketch": []}


@lru_cache(maxsize=4096)
def _drawn(path: Path, _: int) -> Message:
    """The liveliest channels, or the loudness, from 0 to 100."""
    recording = read_recording(path)
    rows, points = np.nan_to_num(recording.rows, posinf=0, neginf=0).astype(float), min(_SKETCH[0], len(recording.rows))
    rows = abs(rows) if recording.signal == "audio" else rows[:, np.sort(np.argsort(-rows.std(axis=0))[: _SKETCH[1]])]
    lines = np.transpose([part.mean(axis=0) for part in np.array_split(rows, points)])
    lines -= lines.mean(axis=1, keepdims=True)
    return {
        "seconds": recording.seconds,
        "sketch": (100 * (lines - lines.min()) / (np.ptp(lines) or 1)).round().tolist(),
    }
