"""Any recording, by its file's ending."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from stream_sba.errors import listing, naming, require
from stream_sba.formats.channels import open_npy, open_raw
from stream_sba.formats.exports import open_table
from stream_sba.formats.motion import open_c3d, read_bvh
from stream_sba.formats.series import read_ts, read_xdf
from stream_sba.recording import Chunk, Opened, Recording, Signal, check_stated
lazy from stream_sba.formats.audio import open_audio
lazy from stream_sba.formats.takes import open_takes

_STREAM = re.compile(r"(.*?\.(?:mcap|xdf|ts))#(.+)", re.IGNORECASE | re.DOTALL)
_MCAP = b"\x89MCAP"


def split_name(path: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """The file, and the name of any one series in it."""
    match = _STREAM.fullmatch(os.fspath(path))
    return (Path(match[1]), match[2].replace(os.sep, "/")) if match else (Path(path), None)


def read_recording(path: str | os.PathLike[str], **options: Any) -> Recording:
    """The one recording in a file. The options are those of `open_recordings`."""
    return _whole(only(open_recordings(path, **options), path))


def read_recordings(path: str | os.PathLike[str], **options: Any) -> list[Recording]:
    return list(map(_whole, open_recordings(path, **options)))


def _whole(opened: Opened) -> Recording:
    with naming(opened.name):
        return opened.whole()


def only(found: list[Opened], path: str | os.PathLike[str]) -> Opened:
    require(len(found) == 1, f"{path}: it holds {len(found)} recordings; name one of {listing(r.name for r in found)}")
    return found[0]


def open_recordings(
    path: str | os.PathLike[str],
    *,
    rate: float | None = None,
    channels: int | None = None,
    dtype: str | None = None,
    units: str | None = None,
    signal: Signal | None = None,
) -> list[Opened]:
    """The options are for files that do not say, and must not contradict one. `FILE#NAME` is one of a file's series."""
    file, part = split_name(path)
    with naming(file), file.open("rb") as raw:
        require(start := raw.read(len(_MCAP)), "the file is empty")
    if start == _MCAP or file.suffix.lower() == ".mcap":
        found = open_takes(file, part)
    elif reader := {".ts": read_ts, ".xdf": read_xdf}.get(file.suffix.lower()):
        with naming(file):
            every = reader(file, rate)
            found = [Opened.of(each) for each in every if part is None or each.name == f"{file}#{part}"]
            require(found, f"no series {part!r}; it has {listing(r.name.removeprefix(f'{file}#') for r in every)}")
    else:
        with naming(path):
            found = [_open(file, rate, channels, dtype, signal)]
    checked = []
    for opened in found:
        with naming(name := os.fspath(path) if len(found) == 1 else opened.name):
            source = check_stated(opened.input, rate, channels, units)
        checked.append(Opened(name, source, signal or opened.signal, _some(opened.chunks), opened.label))
    return checked


def _some(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    rows = 0
    for chunk in chunks:
        rows += len(chunk.rows)
        yield chunk
    require(rows, "the recording is empty")


def _open(file: Path, rate: float | None, channels: int | None, dtype: str | None, signal: Signal | None) -> Opened:
    match file.suffix.lower():
        case ".c3d":
            return open_c3d(file)
        case ".bvh":
            return Opened.of(read_bvh(file))
        case ".csv" | ".tsv" | ".txt" | ".trc" | ".mot" | ".sto":
            return open_table(file, rate)
        case ".npy":
            return open_npy(file, rate, audio=signal == "audio")
        case ".raw" | ".pcm":
            return open_raw(file, rate, channels, dtype, signal)
    return open_audio(file)
