"""A client's socket, which notices when there is no server.

Clients are written once for blocking and asyncio callers, as *steps*: a generator that yields wherever it would wait.
`block` and `wait` run one to its result.
"""

import math
import time
from collections.abc import Generator
lazy import asyncio

import zmq
from zmq.utils.monitor import recv_monitor_message
lazy from zmq.asyncio import Poller as AsyncPoller

from stream_sba.errors import SbaError
from stream_sba.wire.keys import Secured

TIMEOUT = 5.0

type Steps[Result] = Generator[tuple[zmq.Poller, int | None], None, Result]  # what to wait for, and the milliseconds


class NoServerError(SbaError):
    """The server is not there, or has gone."""


def block[Result](steps: Steps[Result]) -> Result:
    try:
        while True:
            poller, milliseconds = next(steps)
            poller.poll(milliseconds)
    except StopIteration as done:
        result: Result = done.value
        return result


async def wait[Result](steps: Steps[Result]) -> Result:
    await asyncio.sleep(0)  # a client that never has to wait must still let other tasks run
    try:
        while True:
            poller, milliseconds = next(steps)
            waiter = AsyncPoller()
            for socket, flags in poller.sockets:
                waiter.register(socket, flags)
            await waiter.poll(-1 if milliseconds is None else milliseconds)
    except StopIteration as done:
        result: Result = done.value
        return result


class Connection:
    """ZeroMQ would queue for an absent server for ever. This watches for the handshake, and then for its loss."""

    def __init__(self, kind: int, endpoint: str, topics: tuple[bytes, ...] = ()) -> None:
        self.endpoint = endpoint
        self.socket: zmq.Socket[bytes] = zmq.Socket(zmq.Context.instance(), kind)
        self.socket.linger, self.socket.ipv6 = 0, "[" in endpoint
        self.socket.sndhwm = 0  # credit bounds the queue, and a send must never block
        if isinstance(endpoint, Secured):
            self.socket.curve_serverkey, self.socket.curve_secretkey = endpoint.server, endpoint.secret
            self.socket.curve_publickey = zmq.curve_public(endpoint.secret)
            self.socket.heartbeat_ivl, self.socket.heartbeat_timeout = 2000, 8000  # a network can fail in silence
        self._monitor = self.socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED)
        self._poller = zmq.Poller()
        self._poller.register(self.socket, zmq.POLLIN)
        self._poller.register(self._monitor, zmq.POLLIN)
        for topic in topics:
            self.socket.subscribe(topic)
        try:
            self.socket.connect(endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise SbaError(f"{endpoint}: not an endpoint like tcp://127.0.0.1:5870 or ipc://PATH") from error

    def ready(self, timeout: float | None) -> Steps[bool]:
        """Whether a server has answered within the time."""
        poller = zmq.Poller()
        poller.register(self._monitor, zmq.POLLIN)
        if not (yield from _readable(poller, timeout)):
            return False
        if self._dropped():
            key = "does it allow this key" if isinstance(self.endpoint, Secured) else "does it need a --key"
            raise NoServerError(
                f"{self.endpoint} hung up: {key}, and is it the right one of the server's two endpoints?"
            )
        return True

    def establish(self, timeout: float | None) -> Steps[None]:
        try:
            if not (yield from self.ready(timeout)):
                raise NoServerError(f"no server at {self.endpoint}; start one with 'stream-sba serve'")
        except BaseException:
            self.close()
            raise

    def _dropped(self) -> bool:
        return bool(recv_monitor_message(self._monitor)["event"] == zmq.EVENT_DISCONNECTED)

    def receive(self, timeout: float | None) -> Steps[list[bytes] | None]:
        """The next message, or None when the time is up. Raises NoServerError once each time the server goes."""
        while ready := (yield from _readable(self._poller, timeout)):
            if ready is self.socket:
                return self.socket.recv_multipart()
            if self._dropped():
                raise NoServerError(f"the server at {self.endpoint} has gone")
        return None

    def close(self) -> None:
        if not self.socket.closed:
            self.socket.disable_monitor()
            self._monitor.close()
            self.socket.close()


def _readable(poller: zmq.Poller, timeout: float | None) -> Steps[object]:
    """The first of the poller's sockets that has a message, or None when the time is up."""
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while not (ready := poller.poll(0)):
        if (left := deadline - time.monotonic()) <= 0:
            return None
        yield poller, None if timeout is None else math.ceil(1000 * left)
    return ready[0][0]
