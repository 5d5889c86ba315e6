"""The client's side of the frames socket: requests, credit and replies, for any number of streams."""

from collections.abc import Sequence
from contextlib import closing

import msgpack
import numpy as np
import zmq

from stream_sba.errors import SbaError, listing, require
from stream_sba.events import Event
from stream_sba.recording import DTYPES, Input
from stream_sba.wire import protocol
from stream_sba.wire.connection import TIMEOUT, Connection, NoServerError, Steps, block
from stream_sba.wire.protocol import Message, WireError

_PATIENCE = 120.0  # seconds, for a server that is connected but silent: on its first run it is compiling


class Link(Connection):
    def __init__(self, endpoint: str) -> None:
        super().__init__(zmq.DEALER, endpoint)
        self.streams: dict[str, Outgoing] = {}
        self._pack = msgpack.Packer().pack

    def send(self, message: Message) -> None:
        self.socket.send(self._pack(message))

    def read(self, timeout: float) -> Steps[Message | None]:
        """The next reply, after its stream has seen it."""
        parts = yield from self.receive(timeout)
        if parts is None:
            return None
        message = protocol.unpack(parts[0])
        if message["type"] == "error":
            raise WireError(message["code"], message["message"])
        if stream := self.streams.get(message.get("stream", "")):
            stream.hear(message)
        return message

    def answer(self) -> Steps[Message]:
        message = yield from self.read(_PATIENCE)
        if message is None:
            raise NoServerError(f"the server at {self.endpoint} does not answer")
        return message

    def catch_up(self) -> Steps[None]:
        while (yield from self.read(0)):
            pass


class Outgoing:
    """One stream, which keeps within its credit. `opening` is its `open` map, and `events` gathers what comes back."""

    def __init__(self, link: Link, opening: Message, events: list[Event]) -> None:
        self._link, self._opening, self._events = link, opening, events
        self._name, channels = opening["stream"], opening["channels"]
        self._row_bytes = np.dtype(DTYPES[opening["dtype"]]).itemsize * (
            channels if isinstance(channels, int) else len(channels)
        )
        self._next: int = opening.get("first", 0)
        self._credit = self._sent = 0
        self._closing = False
        self.opened: Message = {}
        self.closed: Message = {}

    def open(self) -> Steps[None]:
        self._link.streams[self._name] = self
        self._link.send({**self._opening, "type": "open", "version": protocol.VERSION, "events": True})
        while not self.opened:
            yield from self._link.answer()

    def push(self, data: bytes) -> Steps[None]:
        size, left = self._row_bytes, memoryview(data)
        require(len(data) % size == 0, f"{len(data)} bytes are not whole rows of {size} bytes each")
        while left:
            while self._next >= self._credit:
                yield from self._link.answer()
            rows = min(len(left) // size, protocol.MAX_DATA_BYTES // size, self._credit - self._next)
            self._frames(left[: rows * size])
            self._next, self._sent, left = self._next + rows, self._sent + rows, left[rows * size :]

    def skip(self, rows: int) -> None:
        self._next += rows
        self._frames(b"")

    def switch(self, model: str | None) -> Steps[None]:
        before = self.opened
        self._link.send({"type": "switch", "stream": self._name, **({} if model is None else {"model": model})})
        while self.opened is before:
            yield from self._link.answer()

    def close(self) -> Steps[None]:
        self._closing = True
        self._link.send({"type": "close", "stream": self._name})
        while not self.closed:
            yield from self._link.answer()

    def hear(self, message: Message) -> None:
        match message["type"]:
            case "opened" | "switched":
                self.opened, self._credit = message, message["upto"]
            case "credit":
                self._credit = message["upto"]
            case "event":
                self._events.append(Event.from_map(message))
            case "closed":
                self.closed = message
                del self._link.streams[self._name]
                if not self._closing or message["rows"] != self._sent:
                    raise NoServerError(f"the server at {self._link.endpoint} has stopped")

    def _frames(self, data: bytes | memoryview) -> None:
        self._link.send({"type": "frames", "stream": self._name, "seq": self._next, "data": data})


def ask(frames: str, request: Message, timeout: float | None = TIMEOUT) -> Message:
    with closing(Link(frames)) as link:
        block(link.establish(timeout))
        link.send(request)
        return block(link.answer())


def server_status(frames: str = protocol.FRAMES, timeout: float | None = TIMEOUT) -> Message:
    """The server's `models` and open `streams`."""
    return ask(frames, {"type": "status"}, timeout)


def choose_model(served: Sequence[Message], name: str | None, signal: str, source: Input) -> Message | None:
    """The model of that name, or else the one that suits the input best. None where the server has no models."""
    names = listing((model["name"] for model in served), 50) or "none"
    if name is not None:
        found = [model for model in served if model["name"] == name]
        require(found, f"no model {name!r}; this server has {names}")
        return found[0]
    best = suited_models(served, signal, source)
    if served and not best:
        raise SbaError(f"none of the server's models ({names}) takes {signal}; to record without one, pass --no-model")
    require(len(best) <= 1, f"the server has {names}: name one with --model")
    return best[0] if best else None


def suited_models(served: Sequence[Message], signal: str, source: Input) -> list[Message]:
    """Those that suit the input best. One that a client loaded comes after one that the server was started with."""

    def fit(model: Message) -> tuple[bool, ...]:
        return signal == "audio" or model["channels"] == source.channels, model["signal"] == signal, not model["loaded"]

    same_kind = [model for model in served if (model["signal"] == "audio") == (signal == "audio")]
    return [model for model in same_kind if fit(model) == max(map(fit, same_kind))]
