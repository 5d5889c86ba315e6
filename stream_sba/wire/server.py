"""The server: frames in on a ROUTER socket, labels out on an XPUB socket."""

import logging
import os
import signal
import socket
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, Self

import msgpack
import zmq

from stream_sba.errors import SbaError, listing
from stream_sba.formats.session import SessionWriter
from stream_sba.model import Model
from stream_sba.recognition.recognizer import warm_up
from stream_sba.wire import protocol
from stream_sba.wire.protocol import Message, WireError, field
from stream_sba.wire.publisher import Publisher
from stream_sba.wire.stream import Stream

_QUEUE = 50_000  # messages kept for one slow client or subscriber
_QUIET_SECONDS = 2.0  # before the client of a silent stream is checked on
_LINGER_MS = 500

log = logging.getLogger(__name__)


class Server:
    """Serves `models` by name. It binds at once, and `run` answers until `stop` is called.

    A port of `*` takes any free one. `frames` and `labels` are the endpoints as bound.
    `record` names a session file for all streams' frames and labels, which must be new unless `overwrite`.
    """

    def __init__(
        self,
        models: Mapping[str, Model],
        frames: str = protocol.FRAMES,
        labels: str = protocol.LABELS,
        *,
        record: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
    ) -> None:
        self._models = dict(models)
        self._streams: dict[str, Stream] = {}
        self._pack = msgpack.Packer().pack
        with ExitStack() as stack:
            context = stack.enter_context(zmq.Context())
            self._router, self.frames = _bind(stack.enter_context(context.socket(zmq.ROUTER)), frames)
            outlet, self.labels = _bind(stack.enter_context(context.socket(zmq.XPUB)), labels)
            self._router.router_mandatory = True  # so that a send says when its client has gone
            session = (
                None if record is None else stack.enter_context(closing(SessionWriter(record, overwrite=overwrite)))
            )
            self._publisher = Publisher(outlet, session)
            self._alarm, self._bell = map(stack.enter_context, socket.socketpair())
            log.info("Loading kernels. The first run compiles them, which takes some seconds.")
            for model in self._models.values():
                warm_up(model)
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def stop(self) -> None:
        """Make `run` close all streams and return. Safe from another thread or a signal handler."""
        self._bell.send(b"!")

    def stop_on(self, *signals: int) -> None:
        """Python runs a handler only between calls, so the signal itself must wake a server that has begun to wait."""
        self._bell.setblocking(False)
        signal.set_wakeup_fd(self._bell.fileno())
        self._resources.callback(signal.set_wakeup_fd, -1)
        for number in signals:
            signal.signal(number, lambda *_: None)

    def run(self) -> None:
        poller = zmq.Poller()
        for source in (self._router, self._publisher.socket, self._alarm.fileno()):
            poller.register(source, zmq.POLLIN)
        checked, session = time.monotonic(), self._publisher.session
        while True:
            patience = session.patience if session and session.unsaved else _QUIET_SECONDS if self._streams else None
            ready = dict(poller.poll(round(1000 * patience) if patience else None))
            if self._alarm.fileno() in ready:
                break
            if self._publisher.socket in ready:
                self._greet(self._publisher.read_subscriptions())
            if self._router in ready:
                self._receive()
            if time.monotonic() - checked >= _QUIET_SECONDS:
                checked = time.monotonic()
                for stream in [s for s in self._streams.values() if checked - s.heard >= _QUIET_SECONDS]:
                    self._close_if_gone(stream)
            if session:
                session.flush()
        for stream in list(self._streams.values()):
            self._close(stream)

    def _greet(self, prefixes: tuple[bytes, ...]) -> None:
        """Tell new subscribers of the streams that are open already."""
        for stream in self._streams.values():
            if protocol.topic("status", stream.name).startswith(prefixes):
                stream.introduce("running")

    def _receive(self) -> None:
        client, data, *more = self._router.recv_multipart()
        name = None
        try:
            if more:
                raise WireError("bad_message", "a message must have one part: connect a DEALER socket")
            message = protocol.unpack(data)
            if isinstance(message.get("stream"), str):
                name = message["stream"][: protocol.MAX_NAME + 1]
            self._handle(client, message)
        except WireError as error:
            self._reply(client, {"type": "error", "stream": name, "code": error.code, "message": str(error)})
        except Exception as error:  # a fault of ours must not end the other streams
            log.exception("failed on a message of stream %r", name)
            self._reply(client, {"type": "error", "stream": name, "code": "internal", "message": repr(error)})

    def _handle(self, client: bytes, message: Message) -> None:
        match field(message, "type", str):
            case "frames":
                self._owned(client, message).take(message)
            case "open":
                self._open(client, message)
            case "close":
                self._close(self._owned(client, message))
            case "status":
                models = [_describe(name, model) for name, model in self._models.items()]
                streams = [stream.describe() for stream in self._streams.values()]
                self._reply(client, {"type": "status", "models": models, "streams": streams})
            case other:
                raise WireError("bad_message", f"unknown type {other[:40]!r}: expected open, frames, close or status")

    def _owned(self, client: bytes, message: Message) -> Stream:
        name = field(message, "stream", str)
        stream = self._streams.get(name)
        if stream is None or stream.client != client:
            raise WireError("unknown_stream", f"this client has no open stream {name[:80]!r}")
        return stream

    def _open(self, client: bytes, message: Message) -> None:
        name = protocol.check_name(field(message, "stream", str))
        if field(message, "version", int) != protocol.VERSION:
            raise WireError("bad_version", f"this server speaks version {protocol.VERSION}, not {message['version']}")
        if name in self._streams and not self._close_if_gone(self._streams[name]):
            raise WireError("name_in_use", f"a stream named {name!r} is open already")
        if len(self._streams) >= protocol.MAX_STREAMS:
            raise WireError("limit", f"at most {protocol.MAX_STREAMS} streams can be open")
        chosen = self._choose(message)
        model = None if chosen is None else self._models[chosen]
        self._streams[name] = Stream(message, chosen, model, client, partial(self._reply, client), self._publisher)
        log.info("%r opened, on model %s", name, chosen)

    def _choose(self, message: Message) -> str | None:
        if "model" not in message and len(self._models) <= 1:
            return next(iter(self._models), None)
        name: str | None = field(message, "model", str, optional=True)
        if name in self._models or (name is None and "model" in message):
            return name
        problem = "name a model" if name is None else f"no model {name[:80]!r}"
        raise WireError("unknown_model", f"{problem}; this server has {listing(self._models, 50)}")

    def _close(self, stream: Stream) -> None:
        del self._streams[stream.name]
        stream.close()
        log.info("%(stream)r closed: %(rows)d rows, %(lost)d lost, %(events)d events", stream.describe())

    def _close_if_gone(self, stream: Stream) -> bool:
        gone = not stream.grant()
        if gone:
            self._close(stream)
        return gone

    def _reply(self, client: bytes, message: Message) -> bool:
        """False if the client has gone. One that has let its queue fill misses the message."""
        try:
            self._router.send_multipart((client, self._pack(message)), zmq.DONTWAIT)
        except zmq.ZMQError as error:
            return error.errno != zmq.EHOSTUNREACH
        return True


def _describe(name: str, model: Model) -> Message:
    usual = model.front.input
    return {
        "name": name,
        "signal": model.signal,
        "labels": model.labels,
        "rate": usual.rate,
        "channels": usual.channels,
    }


def _bind(new: zmq.Socket[Any], endpoint: str) -> tuple[zmq.Socket[Any], str]:
    new.linger, new.sndhwm, new.maxmsgsize = _LINGER_MS, _QUEUE, protocol.MAX_MESSAGE_BYTES
    new.ipv6 = "[" in endpoint
    try:
        new.bind(protocol.local_only(endpoint))
    except zmq.ZMQError as error:
        advice = "; stop the other server, or choose other endpoints" if error.errno == zmq.EADDRINUSE else ""
        raise SbaError(f"cannot listen at {endpoint}: {zmq.strerror(error.errno or 0)}{advice}") from error
    return new, new.getsockopt_string(zmq.LAST_ENDPOINT)
