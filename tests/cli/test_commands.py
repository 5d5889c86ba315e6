import json
import re
import signal

import numpy as np
import pytest
from support import ANY_PORT, finals, gestures, json_lines, needs_signals, run, running

import stream_sba as sba
from stream_sba.demo import walkers


@pytest.fixture
def manifest(tmp_path, rng):
    for i in range(6):
        rows, segments = gestures(15, rng)
        np.savetxt(tmp_path / f"{i}.csv", rows, delimiter=",", header="a,b,c", comments="")
        (tmp_path / f"{i}.txt").write_text("".join(f"{start}\t{end}\t{label}\n" for start, end, label in segments))
    for name, members in ("train.csv", range(5)), ("test.csv", [5]):
        (tmp_path / name).write_text("file,annotation,rate\n" + "".join(f"{i}.csv,{i}.txt,50\n" for i in members))
    return tmp_path / "train.csv"


def test_train_evaluate_and_recognize(manifest, tmp_path):
    model = tmp_path / "gestures.sba"
    trained = run("train", manifest, "-o", model, "--max-trees", 100)
    assert trained.stdout == "" and "Boosting" in trained.stderr
    result = json.loads(run("evaluate", model, tmp_path / "test.csv", "--json").stdout)
    assert (result["segments"], result["segment_error"], result["label_error_rate"], result["rejected"]) == (
        15,
        0,
        0,
        0,
    )
    assert result["frame_error"] < 0.1
    lines = run("recognize", model, tmp_path / "5.csv", "--rate", 50, "--format", "audacity").stdout.splitlines()
    assert [line.split()[2] for line in lines] == (tmp_path / "5.txt").read_text().split()[2::3]


def test_the_model_does_not_depend_on_the_number_of_cores(tmp_path, rng, monkeypatch):
    for name in walkers.WALKERS:
        np.save(tmp_path / f"{name}.npy", walkers.simulate(name, 20, rng))
    (tmp_path / "train.csv").write_text("file,label,rate\n" + "".join(f"{n}.npy,{n},120\n" for n in walkers.WALKERS))
    for cores in "13":
        monkeypatch.setenv("NUMBA_NUM_THREADS", cores)
        run("train", tmp_path / "train.csv", "-o", tmp_path / cores, "--max-trees", 25)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()


@needs_signals
def test_a_file_python_and_the_wire_give_the_same_final_events(english, gait, speech, walk, tmp_path):
    gait.save(tmp_path / "gait.sba")
    np.save(tmp_path / "walk.npy", walk.rows.reshape(-1, 12, 3))
    cases = ("english", english, speech.name, speech), (tmp_path / "gait.sba", gait, tmp_path / "walk.npy", walk)
    serve = "serve", "english", tmp_path / "gait.sba", "--frames", ANY_PORT, "--labels", ANY_PORT
    with running(*serve, until="Ready") as (server, ready):
        frames, labels = re.findall(r"tcp://\S+", ready)
        with running("subscribe", "--labels", labels, until="Subscribed") as (subscriber, _):
            for path, model, file, recording in cases:
                rate = recording.input.rate
                events = finals(sba.Recognizer(model, rate), [recording.rows])
                from_file = run("recognize", path, file, "--rate", rate)
                assert json_lines(from_file.stdout) == [event.as_map(str(file)) for event in events]
                sent = run("send", file, "--frames", frames, "--stream", "live", "--speed", 20, "--rate", rate)
                published = "".join(subscriber.stdout.readline() for _ in events)
                assert json_lines(sent.stdout) == json_lines(published) == [event.as_map("live") for event in events]
        server.send_signal(signal.SIGTERM)
        assert server.wait(10) == 0


def test_serve_defaults_to_the_english_model():
    with running("serve", "--frames", ANY_PORT, "--labels", ANY_PORT, until="Ready") as (_, ready):
        assert ready.startswith("Ready: english.")


def test_a_mistake_gets_one_line(manifest, speech, tmp_path):
    (tmp_path / "damaged.sba").write_bytes(b"\0" * 100)
    before = manifest.read_bytes()
    for arguments, cause in [
        (("recognize", "english", "absent.wav"), "absent.wav: No such file"),
        (("recognize", "englsh", speech.name), "englsh: no such model"),
        (("recognize", tmp_path / "damaged.sba", speech.name), "damaged.sba: not a model file, or damaged"),
        (("recognize", "english", tmp_path / "0.csv", "--rate", 50), "0.csv: expected audio"),
        (("recognize", "english", speech.name, "--channels", 2), "has 1 channels, not 2"),
        (("train", manifest, "-o", manifest), "is not a model"),
        (("train", manifest, "-o", tmp_path / "absent" / "a.sba"), "folder does not exist"),
        (("send", speech.name, "--frames", "5870"), "not an endpoint"),
    ]:
        (line,) = run(*arguments, status=1).stderr.splitlines()
        assert cause in line
    assert manifest.read_bytes() == before


def test_one_bad_file_does_not_stop_the_others(speech):
    done = run("recognize", "english", "absent.wav", speech.name, "--format", "csv", status=1)
    assert done.stdout.startswith("stream,label,start,end,confidence\n") and ",sh," in done.stdout


def test_the_demo_shows_phonemes_and_walkers():
    shown = run("demo").stdout
    assert "sh iy s iy z" in shown
    assert re.findall(r"final: (\w+)", shown) == ["Otter", "Heron"]
