import msgpack
import numpy as np
import pytest
from support import ANY_PORT, finals

import stream_sba as sba


def test_every_topic_agrees_with_python(connect, listener, english, speech):
    samples = (speech.rows[:, 0] * 32768).astype("<i2")
    client, recognizer = connect(), sba.Recognizer(english, 16000)
    opened = client.open("alice", model="english", rate=16000, channels=1, dtype="int16", unknown_key=1)
    assert opened["labels"] == list(english.labels) and opened["upto"] > 0
    expected = []
    for seq in range(0, len(samples), 320):
        client.send("frames", stream="alice", seq=seq, data=samples[seq : seq + 320].tobytes())
        expected += recognizer.push(samples[seq : seq + 320])
    last_scores = recognizer.probabilities
    expected += recognizer.finish()
    client.send("close", stream="alice")
    found = listener.until_closed()
    for kind, final in ("label", True), ("partial", False):
        assert [sba.Event.from_map(m) for m in found[kind]] == [event for event in expected if event.final == final]
    for messages in found.values():
        assert [(m["stream"], m["seq"]) for m in messages] == [("alice", seq) for seq in range(len(messages))]
    assert b"".join(m["data"] for m in found["frames"]) == samples.tobytes()
    np.testing.assert_array_equal(np.frombuffer(found["scores"][-1]["scores"], "<f4"), last_scores)
    assert found["status"][0]["open"]["rate"] == 16000
    closed = client.reply()
    assert (closed["type"], closed["rows"], closed["lost"], closed["events"]) == (
        "closed",
        len(samples),
        0,
        len(found["label"]),
    )


def test_one_socket_carries_many_streams_on_several_models(connect, english, gait, speech, walk):
    client = connect()
    streams = {f"s{i}": ("english", english, speech) if i % 2 else ("gait", gait, walk) for i in range(20)}
    for name, (served, _, recording) in streams.items():
        client.open(name, model=served, rate=recording.input.rate, channels=recording.input.channels, events=True)
    for part in range(10):
        for name, (*_, recording) in streams.items():
            first, stop = (len(recording.rows) * n // 10 for n in (part, part + 1))
            client.send("frames", stream=name, seq=first, data=recording.rows[first:stop].tobytes())
    found = {name: [] for name in streams}
    for name, (_, model, recording) in streams.items():
        client.send("close", stream=name)
        while (message := client.reply())["type"] == "event":
            found[message["stream"]].append(sba.Event.from_map(message))
        assert found[name] == finals(sba.Recognizer(model, recording.input.rate), [recording.rows])


def test_gaps_advance_time_and_repeats_are_dropped(connect, listener, walk):
    client = connect()
    client.open("a")
    for first, stop in (0, 100), (50, 120), (0, 10), (150, 240):
        client.send("frames", stream="a", seq=first, data=walk.rows[first:stop].tobytes())
    client.send("close", stream="a")
    found = listener.until_closed()
    assert [(m["label"], m["end"]) for m in found["label"]] == [("Otter", 2)]
    _, gap, closed = found["status"]
    assert (gap["from"], gap["rows"], closed["rows"], closed["lost"], closed["repeated"]) == (120, 30, 210, 30, 60)


OPEN = {"type": "open", "version": 1, "stream": "new", "model": "gait", "rate": 120, "channels": 36}
FRAMES = {"type": "frames", "stream": "good", "seq": 0, "data": b""}
BAD = [
    (b"\xc1", "bad_message"),
    (b"", "bad_message"),
    (b"\x91" * 5000, "bad_message"),
    (b"\xdd\xff\xff\xff\xff", "bad_message"),
    ([1], "bad_message"),
    ({"type": "dance"}, "bad_message"),
    (OPEN | {"stream": "a/b"}, "bad_message"),
    (OPEN | {"stream": ""}, "bad_message"),
    (OPEN | {"rate": "fast"}, "bad_message"),
    (OPEN | {"channels": [1, 2]}, "bad_message"),
    (OPEN | {"version": 2}, "bad_version"),
    (OPEN | {"stream": "good"}, "name_in_use"),
    (OPEN | {"stream": "x" * 300}, "limit"),
    (OPEN | {"model": "../models/english.sba"}, "unknown_model"),
    ({key: value for key, value in OPEN.items() if key != "model"}, "unknown_model"),
    (OPEN | {"channels": 35}, "wrong_input"),
    (OPEN | {"rate": float("nan")}, "wrong_input"),
    (OPEN | {"dtype": "float64"}, "wrong_input"),
    (OPEN | {"window": 1e-9}, "wrong_input"),
    (FRAMES | {"stream": "other"}, "unknown_stream"),
    (FRAMES | {"data": b"12345"}, "wrong_input"),
    (FRAMES | {"data": "text"}, "bad_message"),
    (FRAMES | {"seq": -1}, "bad_message"),
    (FRAMES | {"data": bytes(144 * 60_000)}, "limit"),
]


def test_each_bad_message_gets_an_error_and_harms_no_stream(connect, gait, walk):
    client, stranger = connect(), connect()
    client.open("good", events=True)
    for seq, (message, code) in enumerate(BAD):
        client.send("frames", stream="good", seq=seq, data=walk.rows[seq].tobytes())
        client.socket.send(message if isinstance(message, bytes) else msgpack.packb(message))
        reply = client.reply()
        assert (reply["type"], reply["code"]) == ("error", code), reply
    client.socket.send_multipart([b"", msgpack.packb(OPEN)])
    assert client.reply()["code"] == "bad_message"
    stranger.send("close", stream="good")
    assert stranger.reply()["code"] == "unknown_stream"
    client.send("close", stream="good")
    assert [sba.Event.from_map(client.reply())] == finals(sba.Recognizer(gait), [walk.rows[: len(BAD)]])


def test_odd_values_in_any_field_are_never_a_fault_of_the_server(connect):
    client = connect()
    for value in (None, True, -1, 0, 2**63, 1e308, float("inf"), "", "x", b"x", [], [[]], {}, msgpack.ExtType(1, b"")):
        for key in (*OPEN, "dtype", "units", "lag", "window", "events"):
            client.socket.send(msgpack.packb(OPEN | {key: value}))
            reply = client.reply()
            assert reply.get("code") != "internal", (key, value, reply)
            if reply["type"] == "opened":
                client.send("close", stream=reply["stream"])
                assert client.reply()["type"] == "closed"


def test_the_stream_of_a_vanished_client_is_finished(connect, listener, walk):
    client = connect()
    client.open("a")
    client.send("frames", stream="a", seq=0, data=walk.rows[:120].tobytes())
    client.send("status")
    assert client.reply()["streams"][0]["rows"] == 120
    client.socket.close()
    assert [message["label"] for message in listener.until_closed()["label"]] == ["Otter"]
    assert connect().open("a")["type"] == "opened"


def test_a_stream_without_a_model_only_passes_its_frames_on(connect, listener):
    client = connect()
    assert client.open("a", model=None, channels=1)["labels"] == []
    client.send("frames", stream="a", seq=0, data=b"1234")
    client.send("close", stream="a")
    assert listener.until_closed().keys() == {"status", "frames"}


@pytest.mark.parametrize("endpoint", ["tcp://*:5870", "tcp://0.0.0.0:5870", "tcp://eth0:5870", "5870"])
def test_only_loopback_is_served(endpoint):
    with pytest.raises(sba.SbaError, match="only on this machine"):
        sba.Server({}, ANY_PORT, endpoint)


def test_a_port_in_use_is_named(server):
    with pytest.raises(sba.SbaError, match=f"{server.frames}.*in use"):
        sba.Server({}, server.frames, ANY_PORT)
