"""One page's subscription to the server, and the example that it is recording."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import zmq

from stream_sba.dashboard.lessons import check_label
from stream_sba.dashboard.views import View
from stream_sba.errors import SbaError, require
from stream_sba.recording import Recording, Rows
from stream_sba.wire import protocol
from stream_sba.wire.connection import Connection, NoServerError, block
from stream_sba.wire.protocol import NOW, Message

LONGEST_EXAMPLE, _SHORTEST_EXAMPLE = 60.0, 0.15  # seconds
_MOST_VALUES = 2**25  # of an example
_MOST_MESSAGES = 5000  # that are read at a time


@dataclass
class _Holding:
    view: View
    label: str
    pieces: list[Rows] = field(default_factory=list)
    first: int = 0
    next: int = 0

    @property
    def most(self) -> float:
        return min(LONGEST_EXAMPLE * self.view.input.rate, _MOST_VALUES / self.view.input.channels)


class Watcher:
    """An example is handed to `keep` on `release`, at its longest, and when its stream or the page closes."""

    def __init__(self, labels: str, keep: Callable[[View, Recording], None]) -> None:
        self._connection = Connection(zmq.SUB, labels, (b"",))
        self._keep, self._views = keep, dict[str, View]()
        self._holding: _Holding | None = None
        self._ended: dict[str, Message] = {}

    def close(self) -> None:
        try:
            self.release()
        finally:
            self._connection.close()

    def read(self) -> None:
        socket = self._connection.socket
        for _ in range(_MOST_MESSAGES):
            try:
                topic = socket.recv(NOW)
            except zmq.Again:
                break
            self._hear(topic, socket.recv())
        try:
            if parts := block(self._connection.receive(0)):
                self._hear(*parts)
        except NoServerError:
            for name in list(self._views):
                self._hear(b"status/", protocol.pack({"stream": name, "state": "closed"}))

    def _hear(self, topic: bytes, packed: bytes) -> None:
        kind, message = topic.partition(b"/")[0].decode(), protocol.unpack(packed)
        name, state, holding = message["stream"], message.get("state"), self._holding
        view = self._views.get(name)
        if state in ("opened", "running") and not (view and view.opened == message["time"]):
            self._views[name] = View(message)
        elif view:
            view.hear(kind, message)
            if state == "closed":
                self._ended[name] = self._views.pop(name).news()
        if holding and holding.view is view:
            if kind == "frames":
                self._record(holding, message)
            if self._views.get(name) is not view or holding.next - holding.first >= holding.most:
                self._finish()

    def _record(self, holding: _Holding, message: Message) -> None:
        rows = holding.view.rows_of(message)
        if not holding.pieces:
            holding.first = holding.next = message["first"]
        if message["first"] - holding.first < holding.most:
            holding.pieces += [np.full((message["first"] - holding.next, rows.shape[1]), np.nan, np.float32), rows]
        holding.next = message["first"] + len(rows)

    def hold(self, stream: str, label: str) -> None:
        self.release()
        require(stream in self._views, f"the stream {stream[:80]!r} is not open")
        self._holding = _Holding(self._views[stream], check_label(label))

    def release(self) -> None:
        self.read()
        self._finish()

    def _finish(self) -> None:
        holding, self._holding = self._holding, None
        if holding:
            view, rows = holding.view, sum(map(len, holding.pieces))
            if rows < max(4, _SHORTEST_EXAMPLE * view.input.rate):
                raise SbaError("that was too short: hold the button for as long as the example lasts")
            self._keep(
                view, Recording(view.name, np.concatenate(holding.pieces), view.input, view.signal, holding.label)
            )

    def describe(self, status: Message) -> None:
        for stream in status["streams"]:
            if view := self._views.get(stream["stream"]):
                view.describe(stream, status["models"])

    def news(self) -> list[tuple[str, Message]]:
        ended, self._ended = self._ended, {}
        return [*ended.items(), *((name, news) for name, view in self._views.items() if (news := view.news()))]
