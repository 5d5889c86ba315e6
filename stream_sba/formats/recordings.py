"""Any recording, by its file's ending."""

import os
from dataclasses import replace
from pathlib import Path

from stream_sba.errors import naming, require
from stream_sba.formats.channels import read_csv, read_npy
from stream_sba.formats.motion import read_bvh, read_c3d
from stream_sba.recording import RATE_TOLERANCE, Recording, Signal


def read_recording(
    path: str | os.PathLike[str],
    *,
    rate: float | None = None,
    channels: int | None = None,
    units: str | None = None,
    signal: Signal | None = None,
) -> Recording:
    """Read audio, C3D, BVH, CSV or npy. The options are for files that do not say, and must not contradict one."""
    file = Path(path)
    with naming(path):
        with file.open("rb") as opened:
            require(opened.read(1), "the file is empty")
        match file.suffix.lower():
            case ".c3d":
                recording = read_c3d(file)
            case ".bvh":
                recording = read_bvh(file)
            case ".csv" | ".tsv" | ".txt":
                recording = read_csv(file, rate)
            case ".npy":
                recording = read_npy(file, rate, audio=signal == "audio")
            case _:
                from stream_sba.formats.audio import read_audio

                recording = read_audio(file)
        found = recording.input
        require(len(recording.rows), "the recording is empty")
        if rate is not None:
            require(abs(rate / found.rate - 1) <= RATE_TOLERANCE, f"the file's rate is {found.rate:g} Hz, not {rate:g}")
        require(channels in (None, found.channels), f"the file has {found.channels} channels, not {channels}")
        require(not units or found.units in (None, units), f"the file's units are {found.units}, not {units}")
        source = replace(found, units=found.units or units)
        return replace(recording, name=os.fspath(path), input=source, signal=signal or recording.signal)
