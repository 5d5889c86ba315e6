import json
import socket
from urllib.request import urlopen

import numpy as np
import pytest
from support import finals, gestures, run

import stream_sba as sba


def test_open_streams_keep_their_model_until_they_switch(serve, gesture_model, rng):
    server, rows = serve(), gestures(8, rng)[0]
    with sba.Sender("a", 50, 3, model="gestures", frames=server.frames) as sender:
        events = sender.push(rows[:60])
        newer = sba.load(server.folder / "gestures.sba")
        object.__setattr__(newer, "labels", ("CIRCLE", "REST", "SHAKE"))
        newer.save(server.folder / "gestures.sba")
        assert "version 2" in run("reload", "gestures", "--frames", server.frames).stdout
        events += sender.push(rows[60:]) + sender.switch()
        assert events == finals(sba.Recognizer(gesture_model), [rows]) and sender.labels == list(newer.labels)
        later = sender.push(rows) + sender.finish()
    assert [event.label for event in later] == [event.label.upper() for event in events]
    np.testing.assert_allclose([e.start for e in later], [e.start + len(rows) / 50 for e in events])


def test_a_switch_sent_right_after_a_reload_gets_the_new_version(serve, gait):
    server = serve()
    client, listener = server.client(), server.listener("status/a/")
    client.open("a", model=None)
    gait.save(server.folder / "gestures.sba")
    client.send("reload", model="gestures")
    client.send("switch", stream="a", model="gestures")
    assert [(m["type"], m["labels"]) for m in (client.reply(), client.reply())] == [
        ("reloaded", list(gait.labels)),
        ("switched", list(gait.labels)),
    ]
    client.send("close", stream="a")
    assert [m["state"] for m in listener.until_closed()["status"]] == ["opened", "switched", "closed"]


def test_a_bad_file_a_path_or_a_misfit_leaves_the_old_model_serving(serve, walk):
    server = serve()
    client = server.client()
    client.open("a", events=True)
    (server.folder / "gait.sba").write_bytes(b"half a file")
    assert "gait stays as it was" in run("reload", "gait", "--frames", server.frames, status=1).stderr
    for kind, model, code in (
        ("reload", str(server.folder / "gestures.sba"), "unknown_model"),
        ("switch", str(server.folder / "gestures.sba"), "unknown_model"),
        ("switch", "gestures", "wrong_input"),
    ):
        client.send(kind, stream="a", model=model)
        assert client.reply()["code"] == code
    client.send("frames", stream="a", seq=0, data=walk.rows[:120].tobytes())
    client.send("close", stream="a")
    assert client.reply()["label"] == "Otter" and server.client().open("b")["type"] == "opened"


def test_status_and_metrics_show_streams_and_losses(serve, walk):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = serve("--metrics", port)
    client = server.client()
    client.open("al\x1bice")
    client.send("frames", stream="al\x1bice", seq=30, data=walk.rows[:120].tobytes())
    client.socket.recv()  # the credit that a review sends
    client.send("status")
    client.reply()
    with urlopen(f"http://127.0.0.1:{port}/metrics") as page:
        text = page.read().decode()
    assert "stream_sba_lost_total 30.0" in text and "stream_sba_streams 1.0" in text and "al\x1bice" not in text
    row = run("status", "--frames", server.frames).stdout.splitlines()[-1].split()
    assert row[:4] + row[-5:] == [r"al\x1bice", "gait", "Otter", "120", "120", "30", "0", "0", "0"]
    assert json.loads(run("status", "--json", "--frames", server.frames).stdout)["streams"][0]["delay"] >= 0
    with pytest.raises(sba.SbaError, match=f"metrics on port {port}.*in use"):
        sba.Server({}, "tcp://127.0.0.1:*", "tcp://127.0.0.1:*", metrics=port)


def test_a_client_loads_a_model_and_switches_anothers_stream_to_it(serve, gait, walk):
    server = serve()
    teacher, data = server.client(), (server.folder / "gait.sba").read_bytes()
    with sba.Sender("pupil", 120, 36, recognize=False, frames=server.frames) as sender:
        for name, sent, code in (
            ("gait", data, "name_in_use"),
            ("new", data[:-9], "bad_model"),
            ("a/b", data, "bad_message"),
        ):
            teacher.send("load", model=name, data=sent)
            assert teacher.reply()["code"] == code
        teacher.send("load", model="new", data=data)
        teacher.send("switch", stream="pupil", model="new")
        assert [teacher.reply()["type"], teacher.reply()["type"]] == ["reloaded", "switched"]
        assert sender.push(walk.rows) + sender.finish() == finals(sba.Recognizer(gait), [walk.rows])
        assert sender.labels == list(gait.labels)
