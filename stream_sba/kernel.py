"""How kernels are compiled, and how they are spread over cores."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, partial
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

CORES: int = numba.config.NUMBA_NUM_THREADS
CACHE_LINE = 64


def kernel[Function: Callable[..., Any]](function: Function, *, inner: bool = False) -> Function:
    """Compile a function of plain arrays. Sums may be reordered to vectorize, but NaN stays NaN."""
    fast = {"contract", "reassoc", "nsz"}
    compiler = partial(numba.njit, nogil=True, fastmath=fast, error_model="numpy", no_cfunc_wrapper=True)
    compiler = partial(compiler, no_cpython_wrapper=inner)
    try:
        return cast(Function, compiler(cache=True)(function))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written to
        return cast(Function, compiler()(function))


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that only other kernels may call. It compiles sooner, with no entrance from Python."""
    return kernel(function, inner=True)


class _Notice(event.Listener):
    """numba tells of compiling only when its cache has missed."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("stream_sba."):
            self.given = True
            logging.getLogger(__name__).warning("Compiling kernels, which takes some seconds. Later runs reuse them.")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Notice())


@cache
def _threads(process: int, count: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child inherits a pool but none of its threads."""
    return ThreadPoolExecutor(count, thread_name_prefix=f"sba-{process}")


def on_all_cores[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map in order. Kernels release the interpreter lock, so threads are enough. Calls must not nest."""
    items = list(items)
    return list(map(function, items) if len(items) < 2 else _threads(os.getpid(), CORES).map(function, items))


def in_threads[Item, Result](function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Map in order, for work so short that the caller had better do the first item than wait."""
    others = [_threads(os.getpid(), threads - 1).submit(function, item) for item in items[1:]]
    try:
        first = function(items[0])
    finally:
        wait(others)
    return [first, *(other.result() for other in others)]


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line, so that no vector load touches two lines."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(shape)


def padded(array: Array, multiple: int, dtype: DTypeLike = np.float32) -> Array:
    """An aligned copy whose last axis is filled with zeros up to whole vectors."""
    out = aligned((*array.shape[:-1], round_up(array.shape[-1], multiple)), dtype)
    out[..., : array.shape[-1]] = array
    return out
