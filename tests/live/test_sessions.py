import re
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import msgpack
import numpy as np
import pytest
from mcap.reader import make_reader
from support import ANY_PORT, interrupt, json_lines, line_with, needs_signals, random_chunks, run, running

import stream_sba as sba
from stream_sba.demo.scenes import serving
from stream_sba.formats.annotations import read_annotation
from stream_sba.formats.session import read_session


@pytest.fixture(scope="module")
def recorded(english, gait, speech, walk, tmp_path_factory):
    """A session of two streams at once, with a short and a long gap, and the events that they got live."""
    path, rng = tmp_path_factory.mktemp("session") / "take.mcap", np.random.default_rng(0)
    events = {"alice": [], "lab": []}
    samples = (speech.rows * 32768).astype(np.int16)
    with (
        serving({"english": english, "gait": gait}, record=path) as server,
        sba.Sender("alice", 16000, model="english", frames=server.frames, dtype="int16") as alice,
        sba.Sender("lab", 120, 36, model="gait", frames=server.frames, lag=0.5, units="m") as lab,
    ):
        for i, parts in enumerate(zip(np.array_split(samples, 10), np.array_split(walk.rows, 10), strict=True)):
            for sender, part, rate in zip((alice, lab), parts, (16000, 120), strict=True):
                for chunk in random_chunks(part, rng, rate // 10):
                    events[sender.stream] += sender.push(chunk)
                events[sender.stream] += sender.skip({3: rate // 5, 7: 2 * rate}.get(i, 0))
            time.sleep(0.1)
        for sender in alice, lab:
            events[sender.stream] += sender.finish()
    return path, events


def by_stream(text):
    found = {}
    for message in json_lines(text):
        found.setdefault(message["stream"], []).append(sba.Event.from_map(message))
    return found


def test_the_mcap_library_reads_frames_labels_and_arrival_times(recorded):
    path, events = recorded
    with path.open("rb") as file:
        messages = [(c.topic, m) for _, c, m in make_reader(file, validate_crcs=True).iter_messages()]
    labels = Counter(msgpack.unpackb(message.data)["stream"] for topic, message in messages if topic == "label")
    assert labels == {name: len(found) for name, found in events.items()}
    arrivals = [message.log_time / 1e9 for topic, message in messages if topic == "frames"]
    assert arrivals == sorted(arrivals) and arrivals[-1] - arrivals[0] > 0.9 and 0 < time.time() - arrivals[0] < 3600


@pytest.mark.parametrize("speed", [0, 1, 3])
def test_a_replay_gives_the_live_events(speed, recorded, server):
    path, events = recorded
    done = run("replay", path, "--frames", server.frames, "--speed", speed)
    assert by_stream(done.stdout) == events
    assert f"'alice': the same {len(events['alice'])} final events as recorded" in done.stderr


def test_a_replay_seeks_and_keeps_the_streams_times(recorded, server):
    path, _ = recorded
    arrivals = [(now, take.next) for now, take, item in read_session(path) if take.name == "lab" and item]
    (start, before), (end, last) = (
        (now + 0.01, n) for now, n in (max(a for a in arrivals if a[1] == k) for k in (120, 444))
    )
    options = "--speed", 0, "--stream", "lab", "--start", start, "--end", end
    found = by_stream(run("replay", path, "--frames", server.frames, *options).stdout)
    assert list(found) == ["lab"] and (found["lab"][0].start, found["lab"][-1].end) == (before / 120, last / 120)
    assert "no frames between" in run("replay", path, "--frames", server.frames, "--start", 99, status=1).stderr


@needs_signals
def test_a_replay_loops(recorded, server):
    path, events = recorded
    with running("replay", path, "--frames", server.frames, "--loop", "--stream", "lab", until="") as (process, _):
        twice = "".join(process.stdout.readline() for _ in range(2 * len(events["lab"])))
        interrupt(process)
    assert by_stream(twice) == {"lab": 2 * events["lab"]}


def test_a_replay_on_another_model_reports_what_changed(recorded, gait):
    path, events = recorded
    renamed = replace(gait, labels=tuple(label.replace("Otter", "Stoat") for label in gait.labels))
    with serving({"new": renamed}) as server:
        done = run("replay", path, "--frames", server.frames, "--speed", 0, "--stream", "lab", "--changes")
    otter = events["lab"][0]
    assert json_lines(done.stdout) == [
        {"stream": "lab", "start": 0, "end": otter.end, "before": "Otter", "after": "Stoat"}
    ]
    assert "recorded on model gait, replaying on new" in done.stderr and "'Otter' to 'Stoat'" in done.stderr


def test_a_model_is_used_for_the_streams_that_it_suits(recorded, server):
    done = run("replay", recorded[0], "--frames", server.frames, "--speed", 0, "--model", "gait")
    assert by_stream(done.stdout) == recorded[1]
    only = "--stream", "alice", "--model", "gait", "--speed", 0
    assert "suits the model 'gait'" in run("replay", recorded[0], "--frames", server.frames, *only, status=1).stderr


def test_a_replay_ends_though_its_server_records_to_the_same_file(gait, walk, tmp_path):
    with serving({"gait": gait}, record=tmp_path / "a.mcap") as server:
        with sba.Sender("lab", 120, 36, frames=server.frames) as sender:
            events = sender.push(np.tile(walk.rows, (20, 1))) + sender.finish()
        time.sleep(1)
        assert by_stream(run("replay", tmp_path / "a.mcap", "--frames", server.frames, "--speed", 0).stdout) == {
            "lab": events
        }


def test_a_session_is_a_recording(recorded, gait, tmp_path):
    path, events = recorded
    assert by_stream(run("recognize", "english", f"{path}#alice").stdout) == {f"{path}#alice": events["alice"]}
    with pytest.raises(sba.SbaError, match=r"name one of .*take.mcap#alice"):
        sba.read_recording(path)
    (tmp_path / "test.csv").write_text(f"file,label\n{path}#lab,Heron\n")
    assert [sba.evaluate(gait, tmp_path / "test.csv", window=window)["segments"] for window in (None, 1)] == [1, 7]


def test_takes_without_a_model_are_training_data(rng, tmp_path):
    for name, mean in ("low", 0), ("high", 5):
        with serving({}, record=tmp_path / f"{name}.mcap") as server:
            for _ in range(3):
                with sba.Sender("sensor", 50, ["a", "b"], frames=server.frames) as sender:
                    sender.push(rng.normal(mean, 1, (100, 2)))
    (tmp_path / "train.csv").write_text("file,label\nlow.mcap,low\nhigh.mcap,high\n")
    model = sba.train(tmp_path / "train.csv", max_trees=20)
    second = sba.read_recording(tmp_path / "high.mcap#sensor/2")
    assert model.training["recordings"] == 6 and model.labels[model.log_likelihoods(second.rows).argmax()] == "high"


def test_an_export_holds_the_same_rows_and_labels_and_replaces_nothing(recorded, tmp_path):
    path, events = recorded
    assert len(run("export", path, "-o", tmp_path).stdout.splitlines()) == 4
    for name, ending in ("alice", "wav"), ("lab", "csv"):
        original, exported = (sba.read_recording(f) for f in (f"{path}#{name}", tmp_path / f"take-{name}.{ending}"))
        assert exported.input == original.input
        np.testing.assert_array_equal(exported.rows, np.nan_to_num(original.rows) if ending == "wav" else original.rows)
        labelled = [(event.start, event.end, event.label) for event in events[name] if event.label]
        assert list(read_annotation(tmp_path / f"take-{name}.TextGrid")) == labelled
    assert "it exists" in run("export", path, "-o", tmp_path, status=1).stderr


def test_a_streams_name_cannot_lead_an_export_elsewhere(tmp_path):
    with (
        serving({}, record=tmp_path / "a.mcap") as server,
        sba.Sender("..\\..\\x", 10, ["=1+1", "b"], frames=server.frames) as sender,
    ):
        sender.push([[1, 2]])
    run("export", tmp_path / "a.mcap", "-o", tmp_path / "out")
    assert (tmp_path / "out" / "a--x.csv").read_text().splitlines() == ["time,'=1+1,b", "0.000000,1,2"]


def test_a_session_cut_anywhere_opens_up_to_there_and_damage_is_named(recorded, rng, tmp_path):
    whole, data = sba.read_recording(f"{recorded[0]}#lab").rows, recorded[0].read_bytes()
    for cut in rng.integers(len(data) // 2, len(data), 25):
        (tmp_path / "cut.mcap").write_bytes(data[:cut])
        rows = sba.read_recording(tmp_path / "cut.mcap#lab").rows
        assert len(rows) > 200
        np.testing.assert_array_equal(rows, whole[: len(rows)])
        (tmp_path / "bad.mcap").write_bytes(data[: cut - 999] + bytes([data[cut - 999] ^ 4]) + data[cut - 998 :])
        with pytest.raises(sba.SbaError, match=r"bad\.mcap: "):
            sba.read_recording(tmp_path / "bad.mcap#lab")


@needs_signals
@pytest.mark.parametrize("killed", [False, True])
def test_record_joins_a_running_stream_and_survives_a_kill(killed, server, walk, tmp_path):
    with sba.Sender("lab", 120, 36, model="gait", frames=server.frames) as sender:
        sender.push(walk.rows[:100])
        with running("record", tmp_path / "a.mcap", "--labels", server.labels, until="Recording") as (recorder, _):
            time.sleep(0.3)
            sender.push(walk.rows[100:])
            time.sleep(1)
            recorder.kill() if killed else interrupt(recorder)
    np.testing.assert_array_equal(sba.read_recording(tmp_path / "a.mcap").rows, walk.rows[100:])


def test_a_session_of_format_version_1_opens_whole():
    stored = Path(__file__).parents[1] / "formats" / "version-1" / "session.mcap"
    recording = sba.read_recording(stored)
    assert (recording.input.rate, recording.input.names, recording.gaps) == (50, ("a", "b", "c"), ((10, 5),))
    np.testing.assert_array_equal(np.delete(recording.rows, slice(10, 15), 0), np.arange(60).reshape(20, 3))
    assert [item.end for _, _, item in read_session(stored) if isinstance(item, sba.Event)][-1] == 0.5


def test_an_existing_file_is_left_alone(server, tmp_path):
    (path := tmp_path / "a.mcap").write_text("precious")
    serve = "serve", "--no-model", "--frames", ANY_PORT, "--labels", ANY_PORT, "--record", path
    for command in serve, ("record", path, "--labels", server.labels):
        assert "--overwrite" in run(*command, status=1).stderr and path.read_text() == "precious"
    with running(*serve, "--overwrite", until="Ready"):
        assert path.read_bytes().startswith(b"\x89MCAP")


@needs_signals
def test_a_full_disk_ends_the_recording_but_not_the_labels(gait, walk, tmp_path):
    import resource

    gait.save(tmp_path / "gait.sba")
    serve = "serve", tmp_path / "gait.sba", "--frames", ANY_PORT, "--labels", ANY_PORT, "--record", tmp_path / "a.mcap"
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))  # noqa: E731
    with running(*serve, until="Ready", preexec_fn=limit) as (process, ready):
        rows = np.tile(walk.rows, (10, 1))
        with sba.Sender("lab", 120, 36, frames=re.search(r"tcp://\S+", ready)[0]) as sender:
            events = [event for chunk in np.split(rows, 500) for event in sender.push(chunk)] + sender.finish()
        line_with("Recording has stopped", process.stderr)
        assert "is incomplete" in interrupt(process, status=1)[1] and events[-1].end == 50
    kept = sba.read_recording(tmp_path / "a.mcap").rows
    assert kept.nbytes > 550_000 and np.array_equal(kept, rows[: len(kept)])
