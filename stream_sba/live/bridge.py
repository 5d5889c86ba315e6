"""What the OSC and LSL bridges share: rows from a port go to the server, and its labels go back out."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from stream_sba.errors import SbaError
from stream_sba.events import Event
from stream_sba.live.clock import Clock
from stream_sba.live.feed import TICK, pour
from stream_sba.recording import RATE_TOLERANCE, Chunk, Input, guess_signal
from stream_sba.wire.connection import TIMEOUT, NoServerError, block
from stream_sba.wire.link import choose_model, server_status
from stream_sba.wire.sender import Sender
from stream_sba.wire.subscriber import Published, Topics

_IDLE_SECONDS = 2.0  # of silence, or five of the source's frames, end a take
_STALE_SECONDS = 0.5
_USUAL_RATE = 120.0  # where neither the source nor a model gives one

Arrival = tuple[Sequence[float], NDArray[np.float32]]  # time stamps (n,), and rows (n, channels)

log = logging.getLogger(__name__)


class Port(Protocol):
    """Where rows come in. `rate` is None for a source that keeps to none."""

    rate: float | None
    names: tuple[str, ...] | None
    units: str | None
    ended: bool

    def read(self, timeout: float) -> Arrival | None: ...


@dataclass
class Inflow:
    """Streams a port to the server. Each time that its source starts is a new take, timed from 0."""

    stream: str
    frames: str
    model: str | None = None
    recognize: bool = True
    options: dict[str, Any] = field(default_factory=dict)  # for decoding
    offset: float | None = None  # from the take's time to the source's stamps
    _worked: bool = False

    def run(self, port: Port, stop: threading.Event) -> Iterator[list[Event]]:
        """A first take that the server refuses is an error. Otherwise the bridge stays up, and tries again."""
        complaint = ""
        while not stop.is_set() and not port.ended:
            if arrival := port.read(TICK):
                try:
                    for events in self._take(port, arrival, stop):
                        self._worked, complaint = True, ""
                        yield events
                except SbaError as error:
                    if not self._worked and not isinstance(error, NoServerError):
                        raise
                    if complaint != (complaint := str(error)):
                        log.warning("%s", complaint)
                    while port.read(0):  # what has queued up meanwhile is no longer live
                        pass

    def _take(self, port: Port, first: Arrival, stop: threading.Event) -> Iterator[list[Event]]:
        width = first[1].shape[1]
        source = Input(port.rate or _USUAL_RATE, width, port.names, port.units)
        signal = guess_signal((0, width), source.rate, source.names)
        asked, served = time.monotonic(), server_status(self.frames)["models"]
        if time.monotonic() - asked > _STALE_SECONDS:
            raise NoServerError(f"the server at {self.frames} was away; the rows sent meanwhile are lost")
        if model := choose_model(served, self.model, signal, source) if self.recognize else None:
            signal = model["signal"]
            if signal != "audio" and not (port.rate and abs(port.rate / model["rate"] - 1) <= RATE_TOLERANCE):
                source = replace(source, rate=model["rate"])
        with Sender(
            self.stream,
            source.rate,
            source.names or width,
            model=model["name"] if model else None,
            frames=self.frames,
            units=source.units,
            recognize=model is not None,
            reconnect=True,
            **self.options,
        ) as sender:
            log.info("%r started: %d channels at %g Hz", self.stream, width, source.rate)
            yield from pour(self._chunks(port, first, source.rate, signal), sender, stop)
        log.info("%r ended", self.stream)

    def _chunks(self, port: Port, first: Arrival, rate: float, signal: str) -> Iterator[Chunk]:
        clock, nothing = Clock(rate, port.rate), first[1][:0]
        idle = max(_IDLE_SECONDS, 5 / (port.rate or rate))
        arrival: Arrival | None = first
        heard, warned, self.offset = time.monotonic(), False, first[0][0]
        while arrival or (time.monotonic() - heard < idle and not port.ended):
            if not arrival:
                yield Chunk(0, nothing)
            elif arrival[1].shape[1] != nothing.shape[1]:
                if time.monotonic() - heard >= idle:
                    break
                if not warned:
                    log.warning("ignoring rows of %d values among rows of %d", arrival[1].shape[1], nothing.shape[1])
                warned = True
            elif signal == "audio":
                heard = time.monotonic()
                yield Chunk(0, arrival[1])
            else:
                heard, rows = time.monotonic(), np.where(np.isfinite(arrival[1]), arrival[1], np.float32("nan"))
                if signal == "points" and rows.shape[1] % 3 == 0:  # a hidden marker must not be interpolated
                    rows[np.repeat(~rows.reshape(len(rows), -1, 3).any(axis=2), 3, axis=1)] = np.nan
                for stamp, row in zip(arrival[0], rows, strict=True):
                    yield from clock.place(stamp, row)
                self.offset = clock.offset
            arrival = port.read(TICK)
        yield from clock.flush()


@contextmanager
def forwarding(
    labels: str, stream: str | None, kinds: Sequence[str], out: Callable[[Published], None]
) -> Iterator[None]:
    """Hand a stream's messages to `out` on another thread, up to the last that the block causes."""
    done = threading.Event()

    def forward() -> None:
        while (found := block(topics.read(2 * TICK))) or not done.is_set():
            if found:
                out(found)
            if done.is_set() and time.monotonic() > deadline:
                break

    with closing(Topics(labels, kinds, stream)) as topics, ThreadPoolExecutor(1) as thread:
        block(topics.establish(TIMEOUT))
        running = thread.submit(forward)
        try:
            yield
        finally:
            deadline = time.monotonic() + 10 * TICK
            done.set()
            running.result()
