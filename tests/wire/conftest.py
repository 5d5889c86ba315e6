import msgpack
import pytest
import zmq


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
