"""Arrays that wait their turn: in memory while they are few, and then in a temporary file."""

import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_IN_MEMORY = 2**24  # bytes


class Spool:
    def __init__(self) -> None:
        self._file, self._count = tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY), 0  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, array: NDArray[Any]) -> None:
        np.save(self._file, array)
        self._count += 1

    def __iter__(self) -> Iterator[NDArray[Any]]:
        """One reader at a time, after the last `add`."""
        self._file.seek(0)
        for _ in range(self._count):
            yield np.load(self._file)
