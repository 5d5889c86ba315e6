import re
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import msgpack
import pytest
import zmq
from support import ANY_PORT, running


class Peer:
    """A client in plain pyzmq, which shares no code with ours."""

    def __init__(self, context, kind, endpoint):
        self.socket = context.socket(kind)
        self.socket.rcvtimeo, self.socket.linger = 15_000, 0
        self.socket.connect(endpoint)

    def send(self, kind, **fields):
        self.socket.send(msgpack.packb({"type": kind, **fields}))

    def open(self, stream, **fields):
        self.send("open", **{"version": 1, "stream": stream, "model": "gait", "rate": 120, "channels": 36} | fields)
        return self.reply()

    def reply(self):
        while (message := msgpack.unpackb(self.socket.recv()))["type"] == "credit":
            pass
        return message

    def until_closed(self):
        """What a subscriber gets up to a stream's end, by kind."""
        found = {}
        while found.get("status", [{}])[-1].get("state") != "closed":
            topic, body = self.socket.recv_multipart()
            found.setdefault(topic.decode().split("/")[0], []).append(msgpack.unpackb(body))
        return found


@pytest.fixture
def context():
    context = zmq.Context()
    yield context
    context.destroy(linger=0)


@pytest.fixture
def connect(server, context):
    return lambda: Peer(context, zmq.DEALER, server.frames)


@pytest.fixture
def listener(server, context, connect):
    """Subscribed to everything, and known to be heard."""
    peer, probe = Peer(context, zmq.SUB, server.labels), connect()
    peer.socket.subscribe(b"")
    while not peer.socket.poll(20):
        probe.open("probe")
        probe.send("close", stream="probe")
        probe.reply()
    while peer.socket.poll(100):
        peer.socket.recv_multipart()
    return peer


class Served:
    """`stream-sba serve` in a process of its own, with the models `gait` and `gestures`."""

    def __init__(self, process, ready, context, folder):
        self.process, self.folder, self._context = process, folder, context
        self.frames, self.labels = re.findall(r"tcp://\S+", ready)
        self.log = []
        threading.Thread(target=self._keep_log, daemon=True).start()

    def _keep_log(self):
        with suppress(ValueError):  # the pipe is closed under it at the end
            self.log.extend(self.process.stderr)

    def client(self):
        return Peer(self._context, zmq.DEALER, self.frames)

    def listener(self, *topics):
        """Known to be heard."""
        peer, probe = Peer(self._context, zmq.SUB, self.labels), self.client()
        for topic in (*topics, "status/probe/"):
            peer.socket.subscribe(topic)
        while not peer.socket.poll(20):
            probe.open("probe", model=None)
            probe.send("close", stream="probe")
            probe.reply()
        while peer.socket.poll(50):
            peer.socket.recv_multipart()
        return peer

    def resident(self):
        return 4096 * int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])


@pytest.fixture
def serve(gait, gesture_model, context, tmp_path):
    gait.save(tmp_path / "gait.sba")
    gesture_model.save(tmp_path / "gestures.sba")

    def start(*options, **how):
        arguments = tmp_path / "gait.sba", tmp_path / "gestures.sba", "--frames", ANY_PORT, "--labels", ANY_PORT
        return Served(
            *stack.enter_context(running("serve", *arguments, *options, until="Ready", **how)), context, tmp_path
        )

    with ExitStack() as stack:
        yield start
