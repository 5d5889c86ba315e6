"""Real OSC datagrams and a real LSL outlet, all on loopback."""

import json
import os
import re
import socket
import time
import uuid
from contextlib import ExitStack

import pytest
from pythonosc.osc_message import OscMessage
from pythonosc.udp_client import SimpleUDPClient
from support import DATA, interrupt, json_lines, line_with, needs_data, needs_signals, run, running

import stream_sba as sba
from stream_sba.demo.scenes import serving
from stream_sba.formats.manifest import read_manifest

pytestmark = needs_signals


@pytest.fixture(params=["simulated", pytest.param("runners", marks=needs_data)])
def trial(request):
    """A model, two seconds of one person, and who that is."""
    if request.param == "simulated":
        walk = request.getfixturevalue("walk")
        return request.getfixturevalue("gait"), walk.input, walk.rows[-240:], "Heron"
    recording = list(read_manifest(DATA / "runners" / "test.csv"))[5]
    return request.getfixturevalue("runners"), recording.input, recording.rows[:300], recording.label


@pytest.fixture
def patch():
    with socket.socket(type=socket.SOCK_DGRAM) as listening:
        listening.bind(("127.0.0.1", 0))
        listening.settimeout(20)
        yield listening


def unsteadily(rows, rate, rng):
    """In real time, with each row's time of capture. One in twenty is dropped, and the others are up to 10 ms late."""
    began = time.monotonic()
    for i, row in enumerate(rows):
        time.sleep(max(0, began + i / rate + rng.uniform(0, 0.01) - time.monotonic()))
        if i == 0 or rng.random() > 0.05:
            yield i / rate, row.tolist()


def bridge(kind, server, *arguments, until="Ready", **options):
    endpoints = "--frames", server.frames, "--labels", server.labels
    return running("bridge", kind, *endpoints, *arguments, until=until, **options)


def osc_bridge(server, patch, *arguments):
    return bridge("osc", server, "--listen", 0, "--send-to", patch.getsockname()[1], *arguments)


def client_of(ready):
    return SimpleUDPClient("127.0.0.1", int(re.search(r"in at 127.0.0.1:(\d+)", ready)[1]))


def test_osc_names_the_person_as_wekinator_would(trial, patch, rng):
    model, source, rows, person = trial
    with serving({"gait": model}) as server, osc_bridge(server, patch) as (process, ready):
        client, numbers = client_of(ready), []
        client.send_message("/other", 1)
        client.send_message("/wek/inputs", "text")
        patch.sendto(b"\xff not OSC", (client._address, client._port))
        patch.setblocking(False)
        for _, row in unsteadily(rows, source.rate, rng):
            client.send_message("/wek/inputs", row)
            try:
                while message := OscMessage(patch.recv(999)):
                    numbers += [message.params] if message.address == "/wek/outputs" else []
            except BlockingIOError:
                pass
        patch.settimeout(20)
        while (message := OscMessage(patch.recv(999))).address != "/sba/label":  # when the source has gone quiet
            pass
        out, err = interrupt(process)
    assert len(numbers) > len(rows) / 4 and numbers[-1] == [model.labels.index(person) + 1.0]
    (event,) = json_lines(out)
    assert message.params[0] == event["label"] == person and event["end"] == pytest.approx(2, abs=0.5)
    assert all(complaint in err for complaint in ("'/other'", "just numbers", "not OSC"))


def test_osc_gives_the_labels_of_another_stream(server, patch, speech):
    with osc_bridge(server, patch, "--no-input", "--stream", "voice"):
        sent = json_lines(run("send", speech.name, "--frames", server.frames, "--stream", "voice", "--speed", 4).stdout)
        while (message := OscMessage(patch.recv(999))).address != "/sba/label":
            pass
    assert message.params[:3] == [sent[0]["label"], 0, pytest.approx(sent[0]["end"])]


def test_osc_rows_that_no_model_takes_are_explained(server, patch):
    with osc_bridge(server, patch) as (process, ready):
        client_of(ready).send_message("/wek/inputs", [0.5, 0.5])
        line_with("takes 36 channels, but the input has 2", process.stderr)
        assert process.wait() == 1


def test_osc_outlives_a_restart_and_answers_windows(gait, walk, patch):
    with ExitStack() as stack:
        with serving({"gait": gait}) as server:
            process, ready = stack.enter_context(osc_bridge(server, patch, "--window", 0.25, "--rate", 120))
        client_of(ready).send_message("/wek/inputs", walk.rows[0].tolist())
        time.sleep(1)
        with serving({"gait": gait}, frames=server.frames, labels=server.labels):
            line_with("rows sent meanwhile are lost", process.stderr)
            time.sleep(0.5)
            for row in walk.rows[-100:]:
                client_of(ready).send_message("/wek/inputs", row.tolist())
            while (message := OscMessage(patch.recv(999))).address != "/wek/outputs":
                pass
    assert message.params == [gait.labels.index("Heron") + 1]


def test_osc_is_recorded_without_a_model(patch, tmp_path):
    with serving({}, record=tmp_path / "a.mcap") as server, osc_bridge(server, patch, "--rate", 2) as (process, ready):
        client = client_of(ready)
        for i in range(3):
            client.send_message("/wek/inputs", [i, 0.5])
            time.sleep(0.2)
        line_with("started", process.stderr)
        time.sleep(0.3)
        interrupt(process)
    assert sba.read_recording(tmp_path / "a.mcap").rows.tolist() == [[0, 0.5], [1, 0.5], [2, 0.5]]


@pytest.fixture(scope="session")
def pylsl(tmp_path_factory):
    """Confined to loopback, to ports that are not LSL's usual ones, and to a session of its own."""
    config = tmp_path_factory.mktemp("lsl") / "lsl_api.cfg"
    config.write_text(
        "[ports]\nIPv6 = disable\nMulticastPort = 26571\nBasePort = 26572\nPortRange = 16\n"
        "[multicast]\nResolveScope = machine\nListenAddress = 127.0.0.1\nMachineAddresses = {127.0.0.1}\n"
        f"[lab]\nKnownPeers = {{127.0.0.1}}\nSessionID = {uuid.uuid4().hex}\n[log]\nlevel = -2\n"
    )
    os.environ["LSLAPICFG"] = str(config)
    import pylsl

    return pylsl


def test_lsl_names_the_person_from_named_channels_in_other_units(trial, pylsl, rng):
    model, source, rows, person = trial
    info = pylsl.StreamInfo("rig", "MoCap", source.channels, source.rate, "float32", "rig")
    if source.names:
        info.set_channel_labels([name[:-2] + "_" + name[-1].upper() for name in source.names[::-1]])
        info.set_channel_units("meters")
        rows = rows[:, ::-1] / 1000
    outlet = pylsl.StreamOutlet(info)
    with serving({"gait": model}) as server, bridge("lsl", server) as (process, _):
        (markers,) = pylsl.resolve_byprop("name", "stream-sba", timeout=20)
        inlet = pylsl.StreamInlet(markers)
        inlet.open_stream(20)
        began = pylsl.local_clock()
        for captured, row in unsteadily(rows, source.rate, rng):
            outlet.push_sample(row, began + captured)
        marker, stamp = inlet.pull_sample(20)
        event = json.loads(process.stdout.readline())
        del outlet
        line_with("Looking for", process.stderr)
        interrupt(process)
    assert markers.type() == "Markers" and marker == [person] == [event["label"]]
    assert stamp == pytest.approx(began, abs=0.01) and event["end"] == pytest.approx(
        (captured + 1 / source.rate), abs=1e-4
    )
