import asyncio
from functools import partial

import msgpack
import numpy as np
import pytest
import zmq
from support import ANY_PORT, finals

import stream_sba as sba
from stream_sba.demo.scenes import serving
from stream_sba.wire.link import server_status

NOWHERE = "inproc://nowhere"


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


def test_asyncio_clients_give_the_same_events_and_let_other_tasks_run(server, english, speech):
    expected = finals(sba.Recognizer(english, 16000), [speech.rows])

    async def send():
        async with sba.AsyncSender("alice", 16000, model="english", frames=server.frames) as sender:
            return await sender.push(speech.rows) + await sender.finish()

    async def main():
        async with sba.AsyncSubscriber(server.labels, "alice") as subscriber:
            with pytest.raises(TimeoutError):  # a wait that is cancelled leaves the subscriber usable
                await asyncio.wait_for(subscriber.receive(), 0.1)
            sending, events = asyncio.create_task(send()), aiter(subscriber)
            assert [(await anext(events))[1] for _ in expected] == expected == await sending

    asyncio.run(asyncio.wait_for(main(), 60))


@pytest.mark.parametrize(
    "client", [partial(sba.AsyncSender, "a", 120, frames=NOWHERE), partial(sba.AsyncSubscriber, NOWHERE)]
)
def test_no_server_is_an_error_in_asyncio_too(client):
    async def main():
        async with client(timeout=0.2):
            pass

    with pytest.raises(sba.SbaError, match="no server at"):
        asyncio.run(main())


def test_a_live_sender_outlives_a_restart_keeps_its_times_and_says_what_was_lost(gait, walk, caplog):
    with serving({"gait": gait}) as server:
        sender = sba.Sender("a", 120, 36, frames=server.frames, reconnect=True)
        events = sender.push(walk.rows[:120])
        while server_status(server.frames)["streams"][0]["rows"] < 120:
            pass
    events += sender.push(walk.rows[120:300])
    with serving({"gait": gait}, frames=server.frames), sender:
        while not sender.lost:
            sender.push([])
        events += sender.push(walk.rows[300:]) + sender.finish()
    assert [event[:3] for event in events] == [("Otter", 0, 1), ("Heron", 2.5, 5)]
    assert sender.lost == 1.5 and "labels from 1.00 to 2.50 s are lost" in caplog.text


def test_finishing_while_the_server_is_away_is_an_error(gait, walk):
    with serving({"gait": gait}) as server:
        sender = sba.Sender("a", 120, 36, frames=server.frames, reconnect=True)
    sender.push(walk.rows)
    with pytest.raises(sba.SbaError, match=r"did not come back; its labels from 0\.00 to 5\.00 s are lost"):
        sender.finish()
