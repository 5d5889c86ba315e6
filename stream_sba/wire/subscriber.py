"""The client that receives labels."""

import logging
from collections.abc import Iterator
from typing import Self

import zmq

from stream_sba.events import Event
from stream_sba.wire import protocol
from stream_sba.wire.connection import TIMEOUT, Connection

log = logging.getLogger(__name__)


class Subscriber:
    """Iterates over (stream, event) for one stream or for all, and carries on when the server restarts.

    `partial` adds the partial events. `missed` counts final events that were lost on the way, which are also logged.
    """

    def __init__(
        self,
        labels: str = protocol.LABELS,
        stream: str | None = None,
        *,
        partial: bool = False,
        timeout: float | None = TIMEOUT,
    ) -> None:
        name = stream if stream is None else protocol.check_name(stream)
        kinds = ("status", "label", "partial") if partial else ("status", "label")
        self._connection = Connection(zmq.SUB, labels, timeout, tuple(protocol.topic(kind, name) for kind in kinds))
        self._expected: dict[str, int] = {}
        self.missed = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def __iter__(self) -> Iterator[tuple[str, Event]]:
        while found := self.receive():
            yield found

    def receive(self, timeout: float | None = None) -> tuple[str, Event] | None:
        """The next event, or None after `timeout` seconds without a message."""
        while True:
            try:
                parts = self._connection.receive(timeout)
            except ConnectionError as error:
                log.warning("%s; waiting for it to come back", error)
                self._expected.clear()
                continue
            if parts is None:
                return None
            message = protocol.unpack(parts[1])
            stream = message["stream"]
            match message:
                case {"state": "opened"}:
                    self._expected[stream] = 0
                case {"state": "closed", "events": events}:
                    self._check(stream, events)
                case {"final": final, "seq": seq}:
                    if final:
                        self._check(stream, seq)
                        self._expected[stream] = seq + 1
                    return stream, Event.from_map(message)

    def _check(self, stream: str, published: int) -> None:
        """What a stream published before this subscriber joined is no loss."""
        if (missed := published - self._expected.pop(stream, published)) > 0:
            self.missed += missed
            log.warning("missed %d final events of %r", missed, stream)
