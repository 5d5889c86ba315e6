"""Rows that arrive over time, from any source, on their way to a recognizer or a server."""

import math
import queue
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

lazy import numpy as np

from stream_sba.errors import SbaError, require
from stream_sba.events import Event
from stream_sba.recording import Chunk, Input, Signal

TICK = 0.05  # seconds
_PACED_SECONDS = 0.02
_READ_AHEAD = 256  # chunks


@dataclass(frozen=True)
class Feed:
    """A live source yields an empty chunk every TICK while it is idle, so that its reader is never stuck."""

    input: Input
    signal: Signal
    chunks: Iterable[Chunk]


class Target(Protocol):
    """A `Recognizer` or a `Sender`."""

    def push(self, chunk: Any) -> list[Event]: ...
    def skip(self, rows: int) -> list[Event]: ...
    def finish(self) -> list[Event]: ...


def pour(chunks: Iterable[Chunk], target: Target, stop: threading.Event | None = None) -> Iterator[list[Event]]:
    """The events of each chunk, and then of the end. A source that fails still gets the labels of what it gave."""
    source = iter(chunks)
    while not (stop and stop.is_set()):
        try:
            missing, rows = next(source)
        except StopIteration:
            break
        except SbaError:
            yield target.finish()
            raise
        yield target.skip(missing) + target.push(rows) if missing else target.push(rows)
    yield target.finish()


def check_speed(speed: float) -> None:
    require(speed == 0 or 0.001 <= speed < math.inf, f"the speed must be 0, or 0.001 or more, not {speed:g}")


def paced(chunks: Iterable[Chunk], rate: float, speed: float) -> Iterator[Chunk]:
    """Short chunks, at `speed` times real time. 0 is as fast as possible."""
    step = max(1, int(rate * (_PACED_SECONDS * max(speed, 1) if speed else 2)))
    began, count = time.monotonic(), 0
    for missing, rows in chunks:
        for at in range(0, max(len(rows), 1), step):
            chunk = Chunk(0 if at else missing, rows[at : at + step])
            count += chunk.missing + len(chunk.rows)
            while speed and (early := began + count / rate / speed - time.monotonic()) > 0:
                time.sleep(min(early, TICK))
                if early > TICK:
                    yield Chunk(0, rows[:0])
            yield chunk


def drained(arrivals: queue.Queue[Chunk | Exception | None], channels: int) -> Iterator[Chunk]:
    """What another thread puts in a queue, joined up where it has piled up, until None or an exception."""
    while True:
        try:
            items = [arrivals.get(timeout=TICK)]
        except queue.Empty:
            yield Chunk(0, np.empty((0, channels), np.float32))
            continue
        items += [arrivals.get() for _ in range(arrivals.qsize())]
        run: list[Chunk] = []
        for item in items:
            if run and not (isinstance(item, Chunk) and not item.missing):
                yield _joined(run)
                run = []
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            run.append(item)
        yield _joined(run)


def _joined(run: list[Chunk]) -> Chunk:
    return run[0] if len(run) == 1 else Chunk(run[0].missing, np.concatenate([chunk.rows for chunk in run]))


def in_background(chunks: Iterable[Chunk], channels: int) -> Iterator[Chunk]:
    """For a source that blocks while it is idle."""
    arrivals = queue.Queue[Chunk | Exception | None](_READ_AHEAD)

    def read() -> None:
        try:
            for chunk in chunks:
                arrivals.put(chunk)
            arrivals.put(None)
        except Exception as error:
            arrivals.put(error)

    threading.Thread(target=read, daemon=True).start()
    return drained(arrivals, channels)
