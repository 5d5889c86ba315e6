"""The client that sends a stream."""

import logging
from collections.abc import Sequence
from contextlib import closing
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from stream_sba.errors import require
from stream_sba.events import Event
from stream_sba.recording import DTYPES, Input, as_rows
from stream_sba.wire import protocol
from stream_sba.wire.connection import TIMEOUT, NoServerError, Steps, block, wait
from stream_sba.wire.link import Link, Outgoing
from stream_sba.wire.protocol import Message

log = logging.getLogger(__name__)


class _Sending:
    def __init__(
        self,
        stream: str,
        rate: float,
        channels: int | Sequence[str] = 1,
        *,
        model: str | None = None,
        frames: str = protocol.FRAMES,
        dtype: str = "float32",
        units: str | None = None,
        up: str | None = None,
        lag: float | None = None,
        window: float | None = None,
        reject: bool | None = None,
        label_set: str | None = None,
        recognize: bool = True,
        signal: str | None = None,
        reconnect: bool = False,
        timeout: float | None = TIMEOUT,
    ) -> None:
        require(dtype in DTYPES, f"dtype must be {' or '.join(DTYPES)}, not {dtype!r}")
        self.stream = protocol.check_name(stream)
        self.labels: list[str] = []
        self.closed: Message | None = None  # the server's last word: rows, lost, events
        self.lost = 0.0  # seconds that have no labels because the server was away
        self._input = source = Input.of(rate, channels, units)
        options = {
            "model": model,
            "units": units,
            "up": up,
            "lag": lag,
            "window": window,
            "reject": reject,
            "label_set": label_set,
            "signal": signal,
        }
        self._opening: Message = {
            **{"stream": stream, "rate": source.rate, "channels": source.names or source.channels, "dtype": dtype},
            **{key: value for key, value in options.items() if value is not None},
            **({} if recognize else {"model": None}),
        }
        self._frames, self._dtype, self._reconnect, self._timeout = frames, np.dtype(DTYPES[dtype]), reconnect, timeout
        self._events: list[Event] = []
        self._rows, self._labelled, self._audio = 0, 0.0, False
        self._outgoing: Outgoing | None = None  # None while the server is away
        self._created()

    def _created(self) -> None:
        """A blocking client connects now."""

    def _connect(self) -> Steps[None]:
        self._link = Link(self._frames)
        try:
            yield from self._link.establish(self._timeout)
            yield from self._open()
        except BaseException:
            self._link.close()
            raise

    def _open(self) -> Steps[None]:
        outgoing = Outgoing(self._link, self._opening | {"first": self._rows}, self._events)
        yield from outgoing.open()
        self._outgoing = outgoing
        self.labels, self._audio = outgoing.opened["labels"], outgoing.opened["signal"] == "audio"

    def _bytes(self, chunk: ArrayLike | bytes) -> bytes:
        if isinstance(chunk, bytes):
            return chunk
        whole = self._dtype.kind == "i"
        rows = as_rows(chunk, audio=self._audio and not whole, channels=self._input.channels)
        require(not whole or not len(rows) or np.asarray(chunk).dtype == np.int16, "this stream takes int16 rows")
        return rows.astype(self._dtype, copy=False).tobytes()

    def _send(self, data: bytes, missing: int = 0) -> Steps[list[Event]]:
        require(not self._link.socket.closed, f"the stream {self.stream!r} is closed")
        require(missing >= 0, f"cannot skip {missing} rows")
        try:
            if not self._outgoing and (yield from self._link.ready(0)):
                yield from self._open()
                log.warning("%r is back on the server; %s", self.stream, self._count_loss())
            if self._outgoing:
                if missing:
                    self._outgoing.skip(missing)
                yield from self._outgoing.push(data)
                yield from self._link.catch_up()
        except NoServerError as error:
            self._link.close()  # with whatever it had queued for the old server
            if not self._reconnect:
                raise
            if self._outgoing:
                log.warning("%s; waiting for it to come back", error)
            self._link, self._outgoing = Link(self._frames), None
        self._rows += missing + len(data) // (self._dtype.itemsize * self._input.channels)
        return self._collect()

    def _switch(self, model: str | None) -> Steps[list[Event]]:
        if not self._outgoing or self._link.socket.closed:
            raise NoServerError(f"the stream {self.stream!r} is not open")
        yield from self._outgoing.switch(model)
        self._opening["model"] = self._outgoing.opened["model"]
        return self._collect()

    def _finish(self) -> Steps[list[Event]]:
        if not self._link.socket.closed:
            with closing(self._link):
                if not self._outgoing:
                    raise NoServerError(f"the server at {self._frames} did not come back; {self._count_loss()}")
                yield from self._outgoing.close()
                self.closed = self._outgoing.closed
        return self._collect()

    def _count_loss(self) -> str:
        start, self._labelled = self._labelled, self._rows / self._input.rate
        self.lost += max(0, self._labelled - start)
        return f"its labels from {start:.2f} to {self._labelled:.2f} s are lost"

    def _collect(self) -> list[Event]:
        if self._outgoing:
            self.labels = self._outgoing.opened["labels"]  # anyone may switch the stream
        events, self._events[:] = self._events.copy(), []
        if events:
            self._labelled = events[-1].end
        return events


class Sender(_Sending):
    """One stream to a server, used like a `Recognizer`. It keeps within its credit, so nothing is lost.

    model: may be left out when the server has one. `recognize=False` asks for none, to record only.
    signal: what a stream without a model holds, where its rate and channels do not show it.
    reconnect: for live sources. While the server is away rows are dropped, and `lost` counts the seconds.
    timeout: seconds to wait for a server at first.

    The other options are those of `Recognizer`.
    """

    def _created(self) -> None:
        block(self._connect())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with closing(self._link):
            if not failure:
                self.finish()

    def push(self, chunk: ArrayLike | bytes) -> list[Event]:
        """Send rows, waiting for credit if need be. Returns the final events that have come back meanwhile."""
        return block(self._send(self._bytes(chunk)))

    def skip(self, rows: int) -> list[Event]:
        """Let the time of `rows` missing rows pass."""
        return block(self._send(b"", int(rows)))

    def switch(self, model: str | None = None) -> list[Event]:
        """Go on with the newest version of this or another model. Returns the old one's last events."""
        return block(self._switch(model))

    def finish(self) -> list[Event]:
        """Close the stream, and return its remaining final events."""
        return block(self._finish())


class AsyncSender(_Sending):
    """`Sender` for asyncio. It connects on entering `async with`."""

    async def __aenter__(self) -> Self:
        await wait(self._connect())
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with closing(self._link):
            if not failure:
                await self.finish()

    async def push(self, chunk: ArrayLike | bytes) -> list[Event]:
        return await wait(self._send(self._bytes(chunk)))

    async def skip(self, rows: int) -> list[Event]:
        return await wait(self._send(b"", int(rows)))

    async def switch(self, model: str | None = None) -> list[Event]:
        return await wait(self._switch(model))

    async def finish(self) -> list[Event]:
        return await wait(self._finish())
