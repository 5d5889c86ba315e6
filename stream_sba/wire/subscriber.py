"""The client that receives labels."""

import logging
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import NamedTuple, Self

import zmq

from stream_sba.events import Event
from stream_sba.wire import protocol
from stream_sba.wire.connection import TIMEOUT, Connection, NoServerError, Steps, block, wait
from stream_sba.wire.protocol import Message

_COUNTED = {"label": "final events", "frames": "messages of frames"}

log = logging.getLogger(__name__)


class Published(NamedTuple):
    kind: str  # the topic's first word
    message: Message
    packed: bytes


class Topics(Connection):
    """Some kinds of message, and `status`, of one stream or all. It outlives restarts, and logs what it missed."""

    def __init__(self, endpoint: str, kinds: Iterable[str], stream: str | None) -> None:
        self._kinds, name = tuple(kinds), stream if stream is None else protocol.check_name(stream)
        super().__init__(zmq.SUB, endpoint, tuple(protocol.topic(kind, name) for kind in (*self._kinds, "status")))
        self._expected: dict[tuple[str, str], int] = {}
        self.missed = 0

    def read(self, timeout: float | None) -> Steps[Published | None]:
        while True:
            try:
                parts = yield from self.receive(timeout)
                break
            except NoServerError as error:
                log.warning("%s; waiting for it to come back", error)
                self._expected.clear()
        if parts is None:
            return None
        kind, message = parts[0].partition(b"/")[0].decode(), protocol.unpack(parts[1])
        stream = message["stream"]
        if kind in _COUNTED:
            self._check(kind, stream, message["seq"])
            self._expected[kind, stream] = message["seq"] + 1
        elif message.get("state") == "opened":
            self._expected.update({(counted, stream): 0 for counted in _COUNTED if counted in self._kinds})
        elif message.get("state") == "closed":
            self._check("label", stream, message["events"])
            self._expected.pop(("frames", stream), None)
        return Published(kind, message, parts[1])

    def _check(self, kind: str, stream: str, published: int) -> None:
        """What a stream published before this subscriber joined is no loss."""
        if (missed := published - self._expected.pop((kind, stream), published)) > 0:
            self.missed += missed
            log.warning("missed %d %s of %r", missed, _COUNTED[kind], stream)


class _Subscribing:
    def __init__(
        self,
        labels: str = protocol.LABELS,
        stream: str | None = None,
        *,
        partial: bool = False,
        timeout: float | None = TIMEOUT,
    ) -> None:
        self._topics = Topics(labels, ("label", "partial") if partial else ("label",), stream)
        self._timeout = timeout
        self._partials: dict[str, Message] = {}
        self.current: dict[str, Event] = {}  # each open stream's latest event, even one from before subscribing
        self._created()

    def _created(self) -> None:
        """A blocking client connects now."""

    @property
    def missed(self) -> int:
        return self._topics.missed

    def close(self) -> None:
        self._topics.close()

    def _receive(self, timeout: float | None) -> Steps[tuple[str, Event] | None]:
        while found := (yield from self._topics.read(timeout)):
            stream, state = found.message["stream"], found.message.get("state")
            if found.kind == "status":
                if state == "running" and stream not in self.current and found.message["current"]:
                    self.current[stream] = Event.from_map(found.message["current"])
                    log.info("%r is running, and its label is now %r", stream, self.current[stream].label)
                elif state in ("opened", "closed"):
                    self._partials.pop(stream, None)
                    self.current.pop(stream, None)
            elif found.kind == "label" or self._partials.get(stream) != found.message:  # repeated for a newcomer
                self.current[stream] = Event.from_map(found.message)
                self._partials.update({stream: found.message} if found.kind == "partial" else {})
                return stream, self.current[stream]
        return None


class Subscriber(_Subscribing):
    """Iterates over (stream, event) for one stream or for all, and carries on when the server restarts.

    `partial` adds the partial events. `missed` counts final events that were lost on the way, which are also logged.
    """

    def _created(self) -> None:
        block(self._topics.establish(self._timeout))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[tuple[str, Event]]:
        while found := self.receive():
            yield found

    def receive(self, timeout: float | None = None) -> tuple[str, Event] | None:
        """The next event, or None after `timeout` seconds without a message."""
        return block(self._receive(timeout))


class AsyncSubscriber(_Subscribing):
    """`Subscriber` for asyncio. It waits for the server on entering `async with`."""

    async def __aenter__(self) -> Self:
        await wait(self._topics.establish(self._timeout))
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def __aiter__(self) -> AsyncIterator[tuple[str, Event]]:
        while found := await self.receive():
            yield found

    async def receive(self, timeout: float | None = None) -> tuple[str, Event] | None:
        return await wait(self._receive(timeout))
