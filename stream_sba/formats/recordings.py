"""Any recording, by its file's ending."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stream_sba.errors import SbaError, listing, naming, require
from stream_sba.formats.channels import read_npy
from stream_sba.formats.exports import read_table
from stream_sba.formats.motion import read_bvh, read_c3d
from stream_sba.formats.series import read_ts, read_xdf
from stream_sba.recording import DTYPES, Input, Recording, Signal, as_rows, check_stated, guess_signal
lazy from stream_sba.formats.audio import read_audio
lazy from stream_sba.formats.takes import read_takes

_STREAM = re.compile(r"(.*?\.(?:mcap|xdf|ts))#(.+)", re.IGNORECASE | re.DOTALL)
_MCAP = b"\x89MCAP"


def split_name(path: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """The file, and the name of any one series in it."""
    match = _STREAM.fullmatch(os.fspath(path))
    return (Path(match[1]), match[2].replace(os.sep, "/")) if match else (Path(path), None)


def read_recording(path: str | os.PathLike[str], **options: Any) -> Recording:
    """The one recording in a file. The options are those of `read_recordings`."""
    found = read_recordings(path, **options)
    names = listing(recording.name for recording in found)
    require(len(found) == 1, f"{path}: it holds {len(found)} recordings; name one of {names}")
    return found[0]


def read_recordings(
    path: str | os.PathLike[str],
    *,
    rate: float | None = None,
    channels: int | None = None,
    dtype: str | None = None,
    units: str | None = None,
    signal: Signal | None = None,
) -> list[Recording]:
    """The options are for files that do not say, and must not contradict one. `FILE#NAME` is one of a file's series."""
    file, part = split_name(path)
    with naming(file), file.open("rb") as opened:
        require(start := opened.read(len(_MCAP)), "the file is empty")
    if start == _MCAP or file.suffix.lower() == ".mcap":
        found = read_takes(file, part)
    elif reader := {".ts": read_ts, ".xdf": read_xdf}.get(file.suffix.lower()):
        with naming(file):
            every = reader(file, rate)
            found = [recording for recording in every if part is None or recording.name == f"{file}#{part}"]
            require(found, f"no series {part!r}; it has {listing(r.name.removeprefix(f'{file}#') for r in every)}")
    else:
        with naming(path):
            found = [_read(file, rate, channels, dtype, signal)]
    recordings = []
    for recording in found:
        with naming(name := os.fspath(path) if len(found) == 1 else recording.name):
            require(len(recording.rows), "the recording is empty")
            source = check_stated(recording.input, rate, channels, units)
        recordings.append(replace(recording, name=name, input=source, signal=signal or recording.signal))
    return recordings


def _read(file: Path, rate: float | None, channels: int | None, dtype: str | None, signal: Signal | None) -> Recording:
    match file.suffix.lower():
        case ".c3d":
            return read_c3d(file)
        case ".bvh":
            return read_bvh(file)
        case ".csv" | ".tsv" | ".txt" | ".trc" | ".mot" | ".sto":
            return read_table(file, rate)
        case ".npy":
            return read_npy(file, rate, audio=signal == "audio")
        case ".raw" | ".pcm":
            if rate is None or dtype not in DTYPES:
                raise SbaError("raw samples need --rate and --dtype, and --channels if there are several")
            source, values = Input(rate, channels or 1), np.fromfile(file, np.uint8)
            require(len(values) % (source.channels * DTYPES[dtype].itemsize) == 0, "it ends in the middle of a row")
            kind = signal or guess_signal((0, source.channels), rate)
            rows = as_rows(values.view(DTYPES[dtype]).reshape(-1, source.channels), audio=kind == "audio")
            return Recording(str(file), rows, source, kind)
    return read_audio(file)
