"""Where long jobs run. They are written once, for an `Executor`, and this machine's cores are the default one."""

import operator
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike
lazy import psutil

from stream_sba.errors import naming, require
from stream_sba.kernel import CORES, Array


class Executor(Protocol):
    """Functions and items must survive pickling. Any call may be repeated, if the worker that made it is lost."""

    @property
    def remote(self) -> bool: ...

    def has_room(self, size: float) -> bool:
        """Whether so many bytes may stay in memory."""

    def map[Item, Result](self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """In order."""

    def hold(self, makers: Sequence[Callable[[], object]]) -> list[Any]:
        """Handles to what each makes, which stays where it was made."""

    def ask[Result](self, questions: Sequence[Callable[[Any], Result]], held: Sequence[Any]) -> list[Result]:
        """Call each question on the thing behind the handle in the same place."""


@dataclass(frozen=True)
class Local:
    """`memory` is in GB, and by default half of the machine's."""

    memory: float | None = None
    remote = False

    def __post_init__(self) -> None:
        require(self.memory is None or self.memory >= 0, f"the memory must not be negative, but is {self.memory}")

    def has_room(self, size: float) -> bool:
        return bool(size <= (psutil.virtual_memory().total / 2 if self.memory is None else 1e9 * self.memory))

    def map[Item, Result](self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        return (
            map(function, items) if len(items) < 2 else _threads(os.getpid()).map(function, items, buffersize=8 * CORES)
        )

    def hold(self, makers: Sequence[Callable[[], object]]) -> list[Any]:
        return list(self.map(operator.call, makers))

    def ask[Result](self, questions: Sequence[Callable[[Any], Result]], held: Sequence[Any]) -> list[Result]:
        return list(self.map(lambda i: questions[i](held[i]), range(len(held))))


LOCAL = Local()


def reachable(path: str | os.PathLike[str], executor: Executor) -> str:
    """Workers have the same files, but another working folder."""
    return os.fspath(Path(path).absolute() if executor.remote else path)


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """Not those of `on_all_cores`, so that a task may call that."""
    return ThreadPoolExecutor(CORES, thread_name_prefix=f"sba-tasks-{process}")


def on_disk(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros in a temporary file, which the system keeps in memory as far as it can.

    They are written out first, since a mapped file that finds the disk full would end the process.
    """
    size = max(1, int(np.prod(shape)) * np.dtype(dtype).itemsize)
    with naming(f"the temporary folder {tempfile.gettempdir()}"), tempfile.TemporaryFile() as file:
        for at in range(0, size, 2**22):
            file.write(bytes(min(2**22, size - at)))
        file.flush()
        return np.ndarray(shape, dtype, np.memmap(file, np.uint8, "r+"))
