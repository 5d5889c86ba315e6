"""Rows to a WAV or CSV file that reads back as they were."""

import csv
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from stream_sba.formats.atomic import drafting
from stream_sba.formats.channels import unnamed
from stream_sba.formats.transcripts import inert
from stream_sba.recording import Input

_LONGEST_WAV = 2**32 - 2**10  # bytes


@contextmanager
def writing(target: Path, source: Input, dtype: np.dtype[Any], size: int) -> Iterator[Callable[[NDArray[Any]], object]]:
    """A function that adds float32 rows. `dtype` is a WAV's, of `size` bytes. NaN becomes silence, or an empty cell."""
    with drafting(target) as file:
        if target.suffix == ".wav":
            kind, scale = ("PCM_16", 2**15) if dtype.kind == "i" else ("FLOAT", 1)
            form, rate = "WAV" if size < _LONGEST_WAV else "RF64", round(source.rate)
            with soundfile.SoundFile(file.fileno(), "w", rate, source.channels, kind, None, form, False) as sound:
                yield lambda rows: sound.write((np.nan_to_num(rows) * scale).astype(dtype))
            return
        text, written = io.TextIOWrapper(file, "utf-8", newline=""), 0
        names, units = source.names or unnamed(source.channels), f" ({source.units})" if source.units else ""
        line = "%.6f" + ",%.9g" * source.channels + "\r\n"  # nine digits give a float32 back exactly

        def write(rows: NDArray[Any]) -> None:
            nonlocal written
            for at, row in enumerate(rows.tolist(), written):
                text.write((line % (at / source.rate, *row)).replace("nan", ""))
            written += len(rows)

        try:
            csv.writer(text).writerow(["time", *(inert(name) + units for name in names)])
            yield write
        finally:
            text.detach()
