"""The server's labels socket."""

from functools import partial
from typing import Any
from weakref import WeakSet

import msgpack
import zmq

from stream_sba.wire.protocol import MORE, Message, topic
lazy from stream_sba.formats.session import SessionWriter

_NOTICES = 1000  # that are read at a time


class Publisher:
    """An XPUB socket that knows what is subscribed to, so that other topics cost nothing."""

    def __init__(self, socket: zmq.Socket[Any], session: SessionWriter | None) -> None:
        self.socket, self.session = socket, session
        self.socket.xpub_verbose = True
        self.topics: WeakSet[Topic] = WeakSet()
        self.pack = msgpack.Packer().pack
        self.deferred: list[
            tuple[bytes, bytes]
        ] = []  # frames, which let scores go first, so that a viewer delays no one
        self._prefixes: set[bytes] = set()
        self._lengths: set[int] = set()

    def read_subscriptions(self) -> tuple[bytes, ...]:
        """Returns the new ones. ZeroMQ reports each with a leading 1, and the loss of a prefix's last with a 0."""
        notices: list[bytes] = []
        while len(notices) < _NOTICES and self.socket.poll(0):
            notices.append(notice := self.socket.recv())
            if notice[:1] == b"\1":
                self._prefixes.add(notice[1:])
            elif notice[:1] == b"\0":
                self._prefixes.discard(notice[1:])
        self._lengths, changed = set(map(len, self._prefixes)), tuple({notice[1:] for notice in notices})
        for each in self.topics:
            if each.name.startswith(changed):
                each.check()
        return tuple({notice[1:] for notice in notices if notice[:1] == b"\1"})

    def flush(self) -> None:
        for name, packed in self.deferred:
            self.socket.send(name, MORE)
            self.socket.send(packed)
        self.deferred.clear()

    def has_subscriber(self, name: bytes) -> bool:
        return any(name[:length] in self._prefixes for length in self._lengths)


class Topic:
    """One stream's messages of one kind. `count` counts them whether or not they are `wanted`."""

    def __init__(self, publisher: Publisher, kind: str, stream: str) -> None:
        self._publisher, self.name, self._stream, self.count = publisher, topic(kind, stream), stream, 0
        session = publisher.session
        self._record = partial(session.write, kind) if session and kind in session.kinds else None
        self._kind = kind
        publisher.topics.add(self)
        self.check()

    def check(self) -> None:
        self._subscribed = self._publisher.has_subscriber(self.name)
        self.wanted = self._subscribed or self._record is not None

    def send(self, message: Message, *, again: bool = False) -> None:
        """Send the message that was counted last."""
        packed = self._publisher.pack({"stream": self._stream, "seq": self.count - 1, **message})
        if self._subscribed and self._kind != "frames":
            if self._kind != "scores":
                self._publisher.flush()
            self._publisher.socket.send(self.name, MORE)
            self._publisher.socket.send(packed)
        elif self._subscribed:
            self._publisher.deferred.append((self.name, packed))
        if self._record and not again:
            self._record(packed)

    def publish(self, message: Message) -> None:
        self.count += 1
        if self.wanted:
            self.send(message)
