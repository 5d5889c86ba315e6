"""Each test has a server in a process of its own."""

import signal
import sys
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zmq
from support import finals, gestures, needs_linux, needs_signals

import stream_sba as sba


def rows_of(walk, count):
    return np.resize(walk.rows, (count, 36))


def until(client, kind, stream=None):
    """The replies up to one of a kind, which comes last."""
    replies = [client.reply()]
    while replies[-1]["type"] != kind or stream not in (None, replies[-1].get("stream")):
        replies.append(client.reply())
    return replies


def events_in(replies, stream):
    return [sba.Event.from_map(m) for m in replies if m["type"] == "event" and m["stream"] == stream]


@pytest.mark.parametrize("workers", [1, 3])
def test_streams_that_are_scored_together_get_their_own_events(serve, gesture_model, gait, walk, rng, workers):
    client = serve("--workers", workers).client()
    streams = {f"g{i}": (gesture_model, gestures(6, rng)[0]) for i in range(30)} | {"w": (gait, walk.rows)}
    for name, (model, rows) in streams.items():
        served = "gait" if model is gait else "gestures"
        client.open(name, model=served, rate=model.front.input.rate, channels=rows.shape[1], events=True)
    for first in range(0, len(walk.rows), 7):
        for name, (_, rows) in streams.items():
            client.send("frames", stream=name, seq=min(first, len(rows)), data=rows[first : first + 7].tobytes())
    for name in streams:
        client.send("close", stream=name)
    replies = [reply for _ in streams for reply in until(client, "closed")]
    for name, (model, rows) in streams.items():
        assert events_in(replies, name) == finals(sba.Recognizer(model), [rows])


def test_a_flood_is_cut_and_counted_while_others_lose_nothing(serve, gait, walk):
    server = serve()
    flooder, listener, block = server.client(), server.listener("status/flood/"), rows_of(walk, 20_000).tobytes()
    flooder.open("flood")
    with sba.Sender("polite", 120, 36, model="gait", frames=server.frames) as polite:
        for seq in range(0, 1_200_000, 20_000):
            flooder.send("frames", stream="flood", seq=seq, data=block)
        events = polite.push(rows_of(walk, 30_000)) + polite.finish()
    assert events == finals(sba.Recognizer(gait), [rows_of(walk, 30_000)]) and polite.closed["lost"] == 0
    flooder.send("close", stream="flood")
    closed, told = flooder.reply(), listener.until_closed()["status"]
    assert closed["rows"] + closed["lost"] == 1_200_000
    assert 0 < closed["lost"] == closed["dropped"] == sum(m["rows"] for m in told if m["state"] == "overrun")


def test_a_small_stream_overtakes_a_large_backlog_on_the_same_socket(serve, walk):
    client = serve().client()
    for name in "large", "small":
        client.open(name)
    for name, count in ("large", 50_000), ("small", 240):
        client.send("frames", stream=name, seq=0, data=rows_of(walk, count).tobytes())
        client.send("close", stream=name)
    assert [(m["stream"], m["lost"]) for m in (client.reply(), client.reply())] == [("small", 0), ("large", 0)]


@needs_signals
def test_a_frozen_subscriber_hurts_nobody_and_can_tell_what_it_missed(serve, context):
    server = serve()
    frozen, count = context.socket(zmq.SUB), 90_000
    frozen.rcvhwm, frozen.rcvbuf = 1, 4096
    frozen.connect(server.labels)
    frozen.subscribe("frames/")
    healthy, client = server.listener("status/a/"), server.client()
    client.open("a", model=None, channels=64)
    for seq in range(count):
        client.send("frames", stream="a", seq=seq, data=bytes(256))
    client.send("status")
    assert client.reply()["streams"][0]["rows"] == count
    seen = []
    while frozen.poll(300):
        seen.append(msgpack.unpackb(frozen.recv_multipart()[1])["seq"])
    client.send("frames", stream="a", seq=count, data=bytes(256))
    client.send("close", stream="a")
    assert msgpack.unpackb(frozen.recv_multipart()[1])["seq"] == count > len(seen) > 0
    assert healthy.until_closed()["status"][-1]["lost"] == 0


def test_a_late_subscriber_gets_the_current_label_and_an_early_one_no_repeat(serve, walk):
    server = serve()
    client = server.client()
    with sba.Subscriber(server.labels, partial=True) as early:
        server.listener()
        client.open("a")
        client.send("frames", stream="a", seq=0, data=walk.rows[:120].tobytes())
        current = early.receive(15)
        with sba.Subscriber(server.labels, partial=True) as late, sba.Subscriber(server.labels) as plain:
            assert late.receive(15) == current and current[1].label == "Otter"
            assert plain.receive(0.5) is None and plain.current == dict([current])
        assert early.receive(0.2) is None


def test_rows_in_any_order_are_each_taken_lost_or_repeated(serve, walk, rng):
    client, starts = serve().client(), np.arange(0, 480, 8)
    client.open("a", events=True)
    sent = starts[np.argsort(starts + rng.normal(0, 8, len(starts)))].repeat(rng.integers(1, 3, len(starts)))
    for seq in sent.tolist():
        client.send("frames", stream="a", seq=seq, data=walk.rows[seq : seq + 8].tobytes())
    client.send("close", stream="a")
    *events, closed = until(client, "closed")
    assert closed["rows"] + closed["lost"] == 480 and closed["rows"] + closed["repeated"] == 8 * len(sent)
    assert closed["lost"] > 0 and events[-1]["end"] == 4


def test_a_name_is_one_clients_until_its_last_row_is_done(serve, walk):
    server = serve()
    first, second = server.client(), server.client()
    first.open("a")
    assert second.open("a")["code"] == "name_in_use"
    first.send("frames", stream="a", seq=0, data=rows_of(walk, 20_000).tobytes())
    first.send("close", stream="a")
    assert first.open("a")["rows"] == 20_000 and first.reply()["type"] == "opened"


FAULTY = """
from stream_sba.cli.main import main
from stream_sba.recognition.fused import Fused
push_all = Fused.push_all
def fail(pushes):
    if threading.current_thread() is not threading.main_thread():
        raise MemoryError
    return push_all(pushes)
import threading
Fused.push_all = fail
main()
"""


def test_a_worker_that_fails_ends_its_streams_aloud_and_the_server_goes_on(serve, gait, walk):
    server = serve("--workers", 2, command=[sys.executable, "-c", FAULTY])
    client = server.client()
    for name in "abcd":
        client.open(name)
    for name in "abcd":
        client.send("frames", stream=name, seq=0, data=rows_of(walk, 50_000).tobytes())
    error, closed = until(client, "closed")
    assert error["code"] == "internal" and closed["lost"] > 0
    with sba.Sender("later", 120, 36, model="gait", frames=server.frames, window=1) as later:
        assert later.push(walk.rows) + later.finish() == finals(sba.Recognizer(gait, window=1), [walk.rows])


@needs_signals
def test_sigterm_publishes_the_last_events_and_counts_what_it_had_no_time_for(serve, walk):
    server = serve()
    listener, client = server.listener("label/", "status/a/"), server.client()
    for name, count in ("a", 120), *((f"busy{i}", 50_000) for i in range(10)):
        client.open(name)
        client.send("frames", stream=name, seq=0, data=rows_of(walk, count).tobytes())
    client.send("status")
    client.reply()
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(15) == 0
    assert [(m["label"], m["end"]) for m in listener.until_closed()["label"] if m["stream"] == "a"] == [("Otter", 1)]
    assert sorted((m := client.reply())["rows"] + m["lost"] for _ in range(11)) == [120] + [50_000] * 10


def test_a_socket_file_in_use_is_not_taken_over(tmp_path):
    frames, labels = f"ipc://{tmp_path}/f", f"ipc://{tmp_path}/l"
    with sba.Server({}, frames, labels), pytest.raises(sba.SbaError, match="in use"):
        sba.Server({}, frames, labels)


@needs_linux
def test_an_idle_server_never_wakes(serve):
    server = serve()
    status, idle = Path(f"/proc/{server.process.pid}/status"), server.listener()
    assert not idle.socket.poll(3000)
    switches = [status.read_text().split("ctxt_switches")[1] for _ in range(2) if not idle.socket.poll(2100)]
    assert switches[0] == switches[1]


@needs_linux
def test_a_message_that_would_swell_is_refused_in_little_memory(serve):
    server = serve()
    client, before = server.client(), server.resident()
    client.socket.send(msgpack.packb({"type": "status", "x": [[[]] * 8000] * 2000}))
    assert "lists" in client.reply()["message"]
    peak = Path(f"/proc/{server.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    assert 1024 * int(peak) - before < 200e6


@needs_linux
def test_a_day_of_stream_leaves_memory_flat_and_times_exact(serve, rng):
    server, minute = serve(), np.resize(gestures(200, rng)[0], (3000, 3))
    client, hour = server.client(), np.tile(minute, (60, 1))
    client.open("day", model="gestures", rate=50, channels=3, events=True)
    by_hour, sizes = [], []
    for h in range(24):
        for at in range(0, len(hour), 30_000):
            client.send("frames", stream="day", seq=h * len(hour) + at, data=hour[at : at + 30_000].tobytes())
            by_hour += [[]] if at == 0 else []
            while (m := msgpack.unpackb(client.socket.recv())).get("upto", 0) < h * len(hour) + at + 30_000:
                by_hour[-1] += [(m["label"], m["start"] - 3600 * h, m["confidence"])] if m["type"] == "event" else []
        sizes.append(server.resident())
    second, last = ([event for event in events if 1800 < event[1] < 3000] for events in (by_hour[1], by_hour[-1]))
    assert len(second) > 1000 and [e[0] for e in second] == [e[0] for e in last]
    np.testing.assert_allclose([e[1:] for e in second], [e[1:] for e in last], atol=1e-3)
    assert sizes[-1] - sizes[2] < 4e6
