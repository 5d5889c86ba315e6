import msgpack
import numpy as np
import pytest
import zmq
from support import ANY_PORT, finals

import stream_sba as sba
from stream_sba.demo.scenes import serving


def test_a_flood_far_beyond_the_credit_loses_nothing(server, english, speech):
    samples = np.tile((speech.rows[:, 0] * 32768).astype(np.int16), 30)
    expected = finals(sba.Recognizer(english, 16000, lag=0.1), [samples])
    with (
        sba.Subscriber(server.labels, "alice") as subscriber,
        sba.Sender("alice", 16000, model="english", frames=server.frames, lag=0.1) as sender,
    ):
        assert sender.push(samples) + sender.finish() == expected
        assert [subscriber.receive(10) for _ in expected] == [("alice", event) for event in expected]
        assert subscriber.missed == 0


def test_a_refusal_carries_its_code(server):
    with pytest.raises(sba.SbaError, match="takes 36 channels, but the input has 3") as refusal:
        sba.Sender("a", 120, 3, model="gait", frames=server.frames)
    assert refusal.value.code == "wrong_input"


def test_no_server_is_an_error_and_not_a_hang(tmp_path):
    with pytest.raises(sba.SbaError, match="no server at"):
        sba.Sender("a", 120, frames=f"ipc://{tmp_path}/none", timeout=0.2)


def test_the_wrong_one_of_the_two_endpoints_is_named(server):
    with pytest.raises(sba.SbaError, match="two endpoints"):
        sba.Sender("a", 120, frames=server.labels)


def test_a_sender_learns_that_the_server_has_stopped(gait, walk):
    with serving({"gait": gait}) as server:
        sender = sba.Sender("a", 120, 36, frames=server.frames)
    with pytest.raises(sba.SbaError, match="server"), sender:
        sender.push(walk.rows)


def test_a_subscriber_counts_the_events_that_it_missed(context):
    publisher = context.socket(zmq.XPUB)
    publisher.bind(ANY_PORT)
    event = sba.Event("x", 0, 1, 1, True).as_map("a")
    with sba.Subscriber(publisher.last_endpoint.decode()) as subscriber:
        publisher.recv(), publisher.recv()
        for kind, message in [
            ("status", {"stream": "a", "state": "opened"}),
            ("label", event | {"seq": 2}),
            ("status", {"stream": "a", "state": "closed", "events": 4}),
            ("label", event | {"stream": "joined late", "seq": 70}),
        ]:
            publisher.send_multipart([f"{kind}/{message['stream']}/".encode(), msgpack.packb(message)])
        assert [subscriber.receive(10)[0] for _ in range(2)] == ["a", "joined late"]
        assert subscriber.missed == 3
