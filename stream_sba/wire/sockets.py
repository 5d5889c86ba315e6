"""The server's two sockets, and who may reach them."""

import ipaddress
import socket
from contextlib import ExitStack
from typing import Any

import zmq
lazy from zmq.auth.thread import ThreadAuthenticator

from stream_sba.errors import SbaError, require
from stream_sba.wire import protocol
from stream_sba.wire.keys import Keys

_QUEUE = 50_000  # messages kept for one slow client or subscriber
_UNREAD = 256  # messages that ZeroMQ takes from one client before they are read
_LINGER_MS = 300
_LONGEST_SUBSCRIPTION = 4096


def bind_both(stack: ExitStack, frames: str, labels: str, keys: Keys | None) -> list[zmq.Socket[Any]]:
    """The ROUTER and the XPUB, which the `stack` will close."""
    frames, labels = (endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:") for endpoint in (frames, labels))
    for endpoint in frames, labels:
        require(
            keys or _is_local(endpoint),
            f"{endpoint}: without keys the server listens only on this machine, at an endpoint like {protocol.FRAMES} "
            "or ipc://PATH. For other addresses, make keys with 'stream-sba keys' and pass --keys",
        )
    context = stack.enter_context(zmq.Context())
    if keys:
        doorman = ThreadAuthenticator(context)
        doorman.configure_curve_callback(credentials_provider=keys)
        doorman.start()
        stack.callback(doorman.stop)
    router, outlet = (stack.enter_context(context.socket(kind)) for kind in (zmq.ROUTER, zmq.XPUB))
    router.router_mandatory = True  # so that a send says when its client has gone
    router.maxmsgsize, outlet.maxmsgsize = protocol.MAX_MESSAGE_BYTES, _LONGEST_SUBSCRIPTION
    for new, endpoint in (router, frames), (outlet, labels):
        new.linger, new.sndhwm, new.rcvhwm, new.backlog, new.ipv6 = _LINGER_MS, _QUEUE, _UNREAD, 4096, "[" in endpoint
        if keys:
            new.curve_server, new.curve_secretkey = True, keys.secret
        _bind(new, endpoint)
    return [router, outlet]


def _bind(new: zmq.Socket[Any], endpoint: str) -> None:
    if not _is_local(endpoint) and new.type == zmq.ROUTER:
        new.tcp_maxrt = 5000  # a client whose cable is pulled cannot say so: it has gone when its credit is not taken
    try:
        if endpoint.startswith("ipc://") and _answers(endpoint.removeprefix("ipc://")):
            raise zmq.ZMQError(zmq.EADDRINUSE)  # ZeroMQ would take the path from the other server in silence
        new.bind(endpoint)
    except zmq.ZMQError as error:
        advice = "; stop the other server, or choose other endpoints" if error.errno == zmq.EADDRINUSE else ""
        raise SbaError(f"cannot listen at {endpoint}: {zmq.strerror(error.errno or 0)}{advice}") from error


def _answers(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return len(path) <= zmq.IPC_PATH_MAX_LEN and probe.connect_ex(path) == 0


def _is_local(endpoint: str) -> bool:
    host = endpoint.removeprefix("tcp://").rpartition(":")[0].strip("[]")
    try:
        return endpoint.startswith("ipc://") or (
            endpoint.startswith("tcp://") and ipaddress.ip_address(host).is_loopback
        )
    except ValueError:
        return False
