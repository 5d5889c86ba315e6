"""A client's socket, which notices when there is no server."""

import zmq
from zmq.utils.monitor import recv_monitor_message

from stream_sba.errors import SbaError

TIMEOUT = 5.0


class Connection:
    """ZeroMQ would queue for an absent server for ever. This waits for a handshake, and then watches for its loss."""

    def __init__(self, kind: int, endpoint: str, timeout: float | None, topics: tuple[bytes, ...] = ()) -> None:
        self.endpoint = endpoint
        self.socket: zmq.Socket[bytes] = zmq.Socket(zmq.Context.instance(), kind)
        self.socket.linger, self.socket.ipv6 = 0, "[" in endpoint
        self._monitor = self.socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED)
        self._poller = zmq.Poller()
        self._poller.register(self.socket, zmq.POLLIN)
        self._poller.register(self._monitor, zmq.POLLIN)
        try:
            for topic in topics:
                self.socket.subscribe(topic)
            self._connect(timeout)
        except BaseException:
            self.close()
            raise

    def _connect(self, timeout: float | None) -> None:
        try:
            self.socket.connect(self.endpoint)
        except zmq.ZMQError as error:
            raise SbaError(f"{self.endpoint}: not an endpoint like tcp://127.0.0.1:5870 or ipc://PATH") from error
        if not self._monitor.poll(None if timeout is None else round(1000 * timeout)):
            raise SbaError(f"no server at {self.endpoint}; start one with 'stream-sba serve'")
        if self._dropped():
            raise SbaError(f"{self.endpoint} hung up: is it the right one of the server's two endpoints?")

    def _dropped(self) -> bool:
        return bool(recv_monitor_message(self._monitor)["event"] == zmq.EVENT_DISCONNECTED)

    def receive(self, timeout: float | None) -> list[bytes] | None:
        """The next message, or None when the time is up. Raises ConnectionError once each time the server goes."""
        while ready := dict(self._poller.poll(None if timeout is None else round(1000 * timeout))):
            if self.socket in ready:
                return self.socket.recv_multipart()
            if self._dropped():
                raise ConnectionError(f"the server at {self.endpoint} has gone")
        return None

    def close(self) -> None:
        if not self.socket.closed:
            self.socket.disable_monitor()
            self._monitor.close()
            self.socket.close()
