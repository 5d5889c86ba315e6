"""The server: frames in on a ROUTER socket, labels out on an XPUB socket."""

import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any, Self

import msgpack
import zmq

from stream_sba.errors import require
from stream_sba.formats.session import SessionWriter
from stream_sba.wire import protocol
from stream_sba.wire.engine import Engine
from stream_sba.wire.keys import Keys
from stream_sba.wire.opening import Opening
from stream_sba.wire.protocol import MORE, NOW, READABLE, Message, WireError, field, unpack
from stream_sba.wire.publisher import Publisher
from stream_sba.wire.shelf import Shelf, Source
from stream_sba.wire.sockets import bind_both
from stream_sba.wire.stream import Stream
lazy from stream_sba.wire.metrics import exporting

_REVIEW_SECONDS = 2.0  # between looks at the streams' pace, and at whether the clients of silent ones are there
_PARTING_SECONDS = 0.25  # for the rows that are waiting when the server is told to stop
_READ = 2**22  # bytes that are read before a round of work. A message counts for at least:
_FRAMES_COST, _OTHER_COST = _READ // 1024, _READ // 16
_MOST_WORKERS, _MOST_POSTPONED = 256, protocol.MAX_STREAMS
_NOTHING_TO_READ = 0, int(zmq.POLLOUT)
_STOP, _RELOADED = b"!", b"\0"  # on the bell. A signal rings it with its number

log = logging.getLogger(__name__)


class Server:
    """Serves `models`, or their files, by name. It binds at once, and `run` answers until `stop` is called.

    A port of `*` takes any free one. `frames` and `labels` are the endpoints as bound.
    workers: threads that recognize.
    keys: a folder made by `stream-sba keys`. Without it, only this machine can be served.
    metrics: a port on loopback for Prometheus.
    record: a session file for all streams' frames and labels, which must be new unless `overwrite`.
    """

    def __init__(
        self,
        models: Mapping[str, Source],
        frames: str = protocol.FRAMES,
        labels: str = protocol.LABELS,
        *,
        workers: int = 1,
        keys: str | os.PathLike[str] | None = None,
        metrics: int | None = None,
        record: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
    ) -> None:
        require(1 <= workers <= _MOST_WORKERS, f"there must be 1 to {_MOST_WORKERS} workers, not {workers}")
        self._engine, self._workers, self._pack = Engine(workers), workers, msgpack.Packer().pack
        self._postponed: list[tuple[bytes, Message]] = []
        self._began, self._metrics = time.monotonic(), None
        with ExitStack() as stack:
            self._router, outlet = bind_both(stack, frames, labels, None if keys is None else Keys(keys))
            self.frames, self.labels = (each.getsockopt_string(zmq.LAST_ENDPOINT) for each in (self._router, outlet))
            self._alarm, self._bell = map(stack.enter_context, socket.socketpair())
            log.info("Loading kernels.")
            self._shelf = stack.enter_context(closing(Shelf(models, partial(self._ring, _RELOADED))))
            if metrics is not None:
                self._metrics = stack.enter_context(exporting(metrics, self._status()))
            session = (
                None if record is None else stack.enter_context(closing(SessionWriter(record, overwrite=overwrite)))
            )
            self._publisher = Publisher(outlet, session)
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def stop(self) -> None:
        """Make `run` close all streams and return. Safe from another thread or a signal handler."""
        self._ring(_STOP)

    def _ring(self, why: bytes) -> None:
        with suppress(OSError):  # the server has been closed
            self._bell.send(why)

    def stop_on(self, *signals: int) -> None:
        """Python runs a handler only between calls, so the signal itself must wake a server that has begun to wait."""
        self._bell.setblocking(False)
        signal.set_wakeup_fd(self._bell.fileno())
        self._resources.callback(signal.set_wakeup_fd, -1)
        for number in signals:
            signal.signal(number, lambda *_: None)

    def run(self) -> None:
        engine, session, router, outlet = self._engine, self._publisher.session, self._router, self._publisher.socket
        poll: Callable[..., Any] = zmq.zmq_poll
        sources = [(source, READABLE) for source in (outlet, router, self._alarm.fileno())]
        reviewed, settled = time.monotonic(), True
        while True:
            patience = session.patience if session and session.unsaved else None if settled else _REVIEW_SECONDS
            for source, _ in poll(sources, 0 if engine.busy else round(1000 * patience) if patience else -1):
                if source is router:
                    self._read()
                elif source is outlet:
                    self._greet()
                elif self._alarm.recv(4096).strip(_RELOADED):
                    return self._part()
                else:
                    self._finish_reloads()
                settled = False
            engine.work()
            if self._publisher.deferred:
                self._publisher.flush()
            if (now := time.monotonic()) - reviewed >= _REVIEW_SECONDS:
                self._review(now)
                reviewed, settled = now, not engine.streams
            if session:
                session.flush()

    def _greet(self) -> None:
        if prefixes := self._publisher.read_subscriptions():
            for stream in self._engine.streams.values():
                stream.greet(prefixes)

    def _review(self, now: float) -> None:
        for stream in self._engine.streams.values():
            stream.review(now)
            if now - stream.heard >= _REVIEW_SECONDS:
                self._close_if_gone(stream)
        if self._metrics:
            self._metrics.status = self._status()

    def _part(self) -> None:
        deadline = time.monotonic() + _PARTING_SECONDS
        while time.monotonic() < deadline and ((unread := self._router.poll(0)) or self._engine.busy):
            if unread:
                self._read()
            self._engine.work()
        self._engine.abort_all()

    def _read(self) -> None:
        """Take the messages that are there, but not so many that the first of them waits long."""
        router, streams, busy, now, left = (
            self._router,
            self._engine.streams,
            self._engine.busy,
            time.monotonic(),
            _READ,
        )
        while left > 0:
            try:
                client = router.recv(NOW)
            except zmq.Again:
                return
            part, message, first = router.recv(0, False), {}, left == _READ
            try:
                if part.more:
                    while router.recv(0, False).more:
                        pass
                    raise WireError("bad_message", "a message must have one part: connect a DEALER socket")
                message = unpack(part, False)
                name = message.get("stream")
                stream = streams.get(name) if type(name) is str else None
                if stream and message.get("type") == "frames" and stream.client == client and not stream.closing:
                    stream.take(message, now)
                    if stream.backlog.entries:
                        busy[stream] = None
                    left -= _FRAMES_COST + len(part)
                else:
                    left -= _OTHER_COST + len(part)
                    self._handle(client, message)
            except Exception as error:
                left -= _OTHER_COST
                self._refuse(client, message, error)
            if first and router.get(zmq.EVENTS) in _NOTHING_TO_READ:  # quicker than the exception, for a lone message
                return

    def _refuse(self, client: bytes, message: Message, error: Exception) -> None:
        name = message["stream"][: protocol.MAX_NAME + 1] if isinstance(message.get("stream"), str) else None
        if not isinstance(error, WireError):  # a fault of ours must not end the other streams
            log.error("failed on a message of stream %r", name, exc_info=error)
            error = WireError("internal", repr(error))
        self._reply(client, {"type": "error", "stream": name, "code": error.code, "message": str(error)[:2000]})

    def _handle(self, client: bytes, message: Message) -> None:
        match field(message, "type", str):
            case "open":
                self._open(client, message)
            case "frames":
                self._owned(client, message)  # refuses it: those of open streams do not come here
            case "close":
                self._close(self._owned(client, message))
            case "switch":
                self._switch(client, message)
            case "reload":
                self._shelf.reload(self._shelf.choose(message)[0], client)
            case "load":
                name = protocol.check_name(field(message, "model", str), "model")
                self._shelf.load(name, field(message, "data", bytes), client)
            case "status":
                self._reply(client, self._status())
            case other:
                kinds = "open, frames, close, switch, reload, load or status"
                raise WireError("bad_message", f"unknown type {other[:40]!r}: expected {kinds}")

    def _status(self) -> Message:
        return {
            "type": "status",
            "models": [self._shelf.describe(name) for name in self._shelf],
            "streams": [stream.describe() for stream in self._engine.streams.values()],
            "totals": self._engine.totals(),
            "workers": self._workers,
            "uptime": time.monotonic() - self._began,
        }

    def _owned(self, client: bytes | None, message: Message) -> Stream:
        """With no `client`, anyone's."""
        name = field(message, "stream", str)
        stream = self._engine.streams.get(name)
        if stream is None or client not in (None, stream.client) or stream.closing:
            raise WireError(
                "unknown_stream", f"{'this client has' if client else 'there is'} no open stream {name[:80]!r}"
            )
        return stream

    def _open(self, client: bytes, message: Message) -> None:
        name, engine = protocol.check_name(field(message, "stream", str)), self._engine
        if field(message, "version", int) != protocol.VERSION:
            raise WireError("bad_version", f"this server speaks version {protocol.VERSION}, not {message['version']}")
        if other := engine.streams.get(name):
            self._close_if_gone(other)
            if not other.closing:
                raise WireError("name_in_use", f"a stream named {name!r} is open already")
            engine.drain(other)
        if len(engine.streams) >= protocol.MAX_STREAMS:
            raise WireError("limit", f"at most {protocol.MAX_STREAMS} streams can be open")
        model, reply = self._shelf.choose(message), partial(self._reply, client)
        engine.streams[name] = Stream(Opening(message), model, client, reply, self._publisher, engine.waiting)
        log.info("%r opened, on model %s", name, model[0])

    def _switch(self, client: bytes, message: Message) -> None:
        """One that follows a `reload` waits for it, so that it gets the new version."""
        stream = self._owned(None, message)
        name = message.get("model", stream.model)
        if not self._shelf.is_reading(name):
            asker = None if client == stream.client else partial(self._reply, client)
            stream.switch(*self._shelf.choose({"model": name}), asker)
            self._engine.busy[stream] = None
        elif len(self._postponed) < _MOST_POSTPONED:
            self._postponed.append((client, {"stream": stream.name, "model": name}))
        else:
            raise WireError("limit", "too many switches are waiting for a reload")

    def _finish_reloads(self) -> None:
        for client, name, error in self._shelf.reloaded():
            if error:
                log.warning("%s stays as it was: %s", name, error)
                self._refuse(client, {}, WireError("bad_model", f"{name} stays as it was: {error}"))
            else:
                log.info("model %r has a new version", name)
                self._reply(client, {"type": "reloaded", "model": name, **self._shelf.describe(name)})
        postponed, self._postponed = self._postponed, []
        for client, message in postponed:
            try:
                self._switch(client, message)
            except WireError as refusal:
                self._refuse(client, message, refusal)

    def _close(self, stream: Stream) -> None:
        stream.close()
        self._engine.busy[stream] = None

    def _close_if_gone(self, stream: Stream) -> None:
        if not stream.closing and not stream.grant():
            self._close(stream)

    def _reply(self, client: bytes, message: Message) -> bool:
        """False if the client has gone. One that has let its queue fill misses the message."""
        packed = self._pack(message)
        try:
            self._router.send(client, NOW | MORE)
            self._router.send(packed, NOW)
        except zmq.ZMQError as error:
            return error.errno != zmq.EHOSTUNREACH
        return True
