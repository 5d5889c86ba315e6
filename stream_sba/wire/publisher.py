"""The server's labels socket."""

from functools import partial
from typing import TYPE_CHECKING, Any

import msgpack
import zmq

from stream_sba.wire.protocol import Message, topic

if TYPE_CHECKING:
    from stream_sba.formats.session import SessionWriter


class Publisher:
    """An XPUB socket that knows what is subscribed to, so that other topics cost nothing."""

    def __init__(self, socket: zmq.Socket[Any], session: "SessionWriter | None") -> None:
        self.socket, self.session = socket, session
        self.socket.xpub_verbose = True
        self.prefixes: set[bytes] = set()
        self.changes = 0
        self.pack = msgpack.Packer().pack

    def read_subscriptions(self) -> tuple[bytes, ...]:
        """Returns the new ones. ZeroMQ reports each with a leading 1, and the loss of a prefix's last with a 0."""
        new = set()
        while self.socket.poll(0):
            notice = self.socket.recv()
            if notice[:1] == b"\1":
                self.prefixes.add(notice[1:])
                new.add(notice[1:])
            elif notice[:1] == b"\0":
                self.prefixes.discard(notice[1:])
            self.changes += 1
        return tuple(new)


class Topic:
    """One stream's messages of one kind. `seq` counts them whether or not anyone listens."""

    def __init__(self, publisher: Publisher, kind: str, stream: str) -> None:
        self._publisher, self._name, self._stream = publisher, topic(kind, stream), stream
        session = publisher.session
        self._record = partial(session.write, kind) if session and kind in session.kinds else None
        self._checked, self._wanted = -1, False
        self.count = 0

    def next(self) -> bool:
        """Count a message, and say whether to build and `send` it."""
        publisher = self._publisher
        if self._checked != publisher.changes:
            self._checked = publisher.changes
            self._wanted = any(self._name[:n] in publisher.prefixes for n in range(len(self._name) + 1))
        self.count += 1
        return self._wanted or self._record is not None

    def send(self, message: Message) -> None:
        packed = self._publisher.pack({"stream": self._stream, "seq": self.count - 1, **message})
        if self._wanted:
            self._publisher.socket.send(self._name, zmq.SNDMORE)
            self._publisher.socket.send(packed)
        if self._record:
            self._record(packed)

    def publish(self, message: Message) -> None:
        if self.next():
            self.send(message)
