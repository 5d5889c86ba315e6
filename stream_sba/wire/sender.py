"""The client that sends a stream."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Self

import msgpack
import numpy as np
import zmq
from numpy.typing import ArrayLike

from stream_sba.errors import SbaError, require
from stream_sba.events import Event
from stream_sba.recording import Input, Recording, as_rows
from stream_sba.wire import protocol
from stream_sba.wire.connection import TIMEOUT, Connection
from stream_sba.wire.protocol import Message, WireError

_PATIENCE = 120.0  # seconds, for a server that is connected but silent: on its first run it is compiling
_PACED_SECONDS = 0.02


def _answer(connection: Connection, timeout: float) -> Message | None:
    parts = connection.receive(timeout)
    require(parts or not timeout, f"the server at {connection.endpoint} does not answer")
    message = protocol.unpack(parts[0]) if parts else None
    if message and message["type"] == "error":
        raise WireError(message["code"], message["message"])
    return message


def server_status(frames: str = protocol.FRAMES, timeout: float | None = TIMEOUT) -> Message:
    """The server's `models` and open `streams`."""
    with closing(Connection(zmq.DEALER, frames, timeout)) as connection:
        connection.socket.send(msgpack.packb({"type": "status"}))
        return _answer(connection, _PATIENCE) or {}


class Sender:
    """One stream to a server, used like a `Recognizer`. It keeps within its credit, so nothing is lost.

    `model` may be left out when the server has one. The other options are those of `Recognizer`.
    """

    def __init__(
        self,
        stream: str,
        rate: float,
        channels: int | Sequence[str] = 1,
        *,
        model: str | None = None,
        frames: str = protocol.FRAMES,
        units: str | None = None,
        lag: float | None = None,
        window: float | None = None,
        timeout: float | None = TIMEOUT,
    ) -> None:
        self.stream = protocol.check_name(stream)
        self.labels: list[str] = []
        self.closed: Message | None = None  # the server's last word: rows, lost, events
        self._input = source = Input.of(rate, channels, units)
        self._events: list[Event] = []
        self._sent = self._credit = 0
        self._audio = False
        self._connection = Connection(zmq.DEALER, frames, timeout)
        options = {"model": model, "units": units, "lag": lag, "window": window}
        try:
            self._send(
                "open",
                version=protocol.VERSION,
                rate=source.rate,
                channels=source.names or source.channels,
                dtype="float32",
                events=True,
                **{key: value for key, value in options.items() if value is not None},
            )
            self._read(_PATIENCE)
        except BaseException:
            self._connection.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with closing(self._connection):
            if failure is None:
                self.finish()

    def push(self, chunk: ArrayLike) -> list[Event]:
        """Send rows, waiting for credit if need be. Returns the final events that have come back meanwhile."""
        rows = as_rows(chunk, audio=self._audio, channels=self._input.channels).astype("<f4", copy=False)
        most = protocol.MAX_DATA_BYTES // (4 * self._input.channels)
        while len(rows):
            while self._sent >= self._credit and not self.closed:
                self._read(_PATIENCE)
            require(
                not self.closed, f"the stream {self.stream!r} is closed: it was finished, or the server has stopped"
            )
            part, rows = np.split(rows, [min(most, self._credit - self._sent)])
            self._send("frames", seq=self._sent, data=part.tobytes())
            self._sent += len(part)
        while not self.closed and self._read(0):
            pass
        return self._collect()

    def finish(self) -> list[Event]:
        """Close the stream, and return its remaining final events."""
        with closing(self._connection):
            if not self.closed:
                self._send("close")
            while not self.closed:
                self._read(_PATIENCE)
        if self.closed["rows"] != self._sent:
            raise SbaError(f"the server stopped after {self.closed['rows']} of the {self._sent} rows sent")
        return self._collect()

    def play(self, recording: Recording, speed: float = 1.0) -> Iterator[Event]:
        """Send a recording at `speed` times real time (0: at once), finish, and yield the final events as they come."""
        rate = recording.input.rate
        step = max(1, int(rate * (_PACED_SECONDS * max(speed, 1) if speed else 2)))
        began = time.monotonic()
        for at in range(0, len(recording.rows), step):
            rows = recording.rows[at : at + step]
            if speed:
                time.sleep(max(0, began + (at + len(rows)) / rate / speed - time.monotonic()))
            yield from self.push(rows)
        yield from self.finish()

    def _send(self, kind: str, **fields: object) -> None:
        self._connection.socket.send(msgpack.packb({"type": kind, "stream": self.stream, **fields}))

    def _read(self, timeout: float) -> bool:
        message = _answer(self._connection, timeout)
        match message:
            case {"type": "opened", "labels": labels, "upto": upto, "signal": signal}:
                self.labels, self._credit, self._audio = labels, upto, signal == "audio"
            case {"type": "credit", "upto": upto}:
                self._credit = upto
            case {"type": "event"} if message:
                self._events.append(Event.from_map(message))
            case {"type": "closed"}:
                self.closed = message
        return message is not None

    def _collect(self) -> list[Event]:
        events, self._events = self._events, []
        return events
