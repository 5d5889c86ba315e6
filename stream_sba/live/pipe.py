"""Standard input as it arrives: raw samples, a WAV, or rows of CSV."""

import io
import math
import os
import wave
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from stream_sba.errors import SbaError, naming, reading, require
from stream_sba.formats.channels import stream_csv
from stream_sba.formats.table import stream_rows
from stream_sba.live.clock import Clock
from stream_sba.live.feed import Feed, in_background
from stream_sba.recording import DTYPES, Chunk, Input, Signal, as_rows, check_stated, guess_signal

NAME = "standard input"
_MOST_BYTES = 2**16  # of one read
_UNKNOWN_LENGTH = 0x7F000000  # programs that write a WAV to a pipe claim a length near 2 or 4 GB


def read_pipe(
    *,
    rate: float | None = None,
    channels: int | None = None,
    dtype: str | None = None,
    units: str | None = None,
    signal: Signal | None = None,
) -> Feed:
    """Waits for enough of the input to know what it is. With `dtype` that is raw samples, unless it is a WAV."""
    pipe = os.fdopen(0, "rb", closefd=False)  # not sys.stdin, which Python cannot close at exit while a thread reads it
    with naming(NAME):
        require(not pipe.isatty(), "it is a terminal: pipe audio or CSV rows into this command")
        start = pipe.peek(4)
        require(start, "it is empty")
        if start.startswith(b"RIFF"):
            with reading("a WAV of 16-bit samples"), wave.open(pipe) as header:
                require(header.getsampwidth() == 2, "a WAV in a pipe must have 16-bit samples")
                source = Input(float(header.getframerate()), header.getnchannels())
                size = 2 * source.channels * header.getnframes()
            signal, chunks = (
                "audio",
                _raw(pipe, source, "int16", True, size if 0 < size < _UNKNOWN_LENGTH else math.inf),
            )
        elif dtype:
            if rate is None:
                raise SbaError("raw samples do not give their rate: pass --rate, and --channels if there are several")
            source = Input(rate, channels or 1, units=units)
            signal = signal or guess_signal((0, source.channels), rate)
            chunks = _raw(pipe, source, dtype, signal == "audio", math.inf)
        else:
            text = b"\0" not in start and "\ufffd" not in start.decode(errors="replace")[:-1]
            require(text, f"not UTF-8 text; for raw samples, pass --dtype {' or '.join(DTYPES)}")
            source, rows = stream_csv(stream_rows(io.TextIOWrapper(pipe, "utf-8-sig", newline="")), rate)
            signal = signal or guess_signal((0, source.channels), source.rate, source.names)
            chunks = _clocked(rows, source.rate)
        source = check_stated(source, rate, channels, units)
    return Feed(source, signal, in_background(_named(chunks), source.channels))


def _named(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    with naming(NAME):
        yield from chunks


def _clocked(rows: Iterator[tuple[float | None, NDArray[np.float32]]], rate: float) -> Iterator[Chunk]:
    clock = Clock(rate, rate, interpolate=False)
    for stamp, row in rows:
        yield from [Chunk(0, row[None])] if stamp is None else clock.place(stamp, row)
    yield from clock.flush()


def _raw(pipe: io.BufferedReader, source: Input, dtype: str, audio: bool, left: float) -> Iterator[Chunk]:
    size, data = source.channels * np.dtype(DTYPES[dtype]).itemsize, b""
    while more := pipe.read1(int(min(_MOST_BYTES, left))):
        data, left = data + more, left - len(more)
        if whole := len(data) // size * size:
            values, data = np.frombuffer(data[:whole], np.dtype(DTYPES[dtype])), data[whole:]
            yield Chunk(0, as_rows(values.reshape(-1, source.channels), audio=audio))
    require(not data, f"it ended {len(data)} bytes into a row of {size}: are --dtype and --channels right?")
