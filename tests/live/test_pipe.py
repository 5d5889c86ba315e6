import io
import json
import subprocess

import numpy as np
import pytest
import soundfile
from support import COMMAND, finals, gestures, interrupt, json_lines, line_with, needs_signals, run, running

import stream_sba as sba


def piped(data, *arguments, status=0):
    done = subprocess.run([*COMMAND, *map(str, arguments)], input=data, capture_output=True, timeout=300)
    assert done.returncode == status and b"Traceback" not in done.stderr, done.stderr
    return json_lines(done.stdout.decode()), done.stderr.decode()


@pytest.fixture
def samples(speech):
    return (speech.rows[:, 0] * 32768).astype("<i2")


def test_raw_samples_and_a_wav_give_the_events_of_the_file(english, speech, samples, server):
    expected = finals(sba.Recognizer(english, 16000), [samples])
    soundfile.write(wav := io.BytesIO(), samples, 16000, format="WAV")
    stereo = np.repeat(speech.rows, 2, axis=1).tobytes()
    for data, options in [
        (samples.tobytes(), ("--rate", 16000, "--dtype", "int16")),
        (stereo, ("--rate", 16000, "--dtype", "float32", "--channels", 2)),
        (wav.getvalue() + b"LIST\0\0\0\0", ()),
    ]:
        assert piped(data, "recognize", "english", "-", *options)[0] == [event.as_map("-") for event in expected]
        assert piped(data, "send", "-", "--frames", server.frames, *options)[0] == [e.as_map("stdin") for e in expected]


@pytest.mark.parametrize("command", ["recognize", "send"])
def test_labels_come_while_the_pipe_is_still_open(command, samples, server):
    target = ("english", "-") if command == "recognize" else ("-", "--frames", server.frames)
    options = "--rate", 16000, "--dtype", "int16"
    with running(command, *target, *options, until="", stdin=subprocess.PIPE) as (process, _):
        process.stdin.buffer.write(samples.tobytes()[:64_001])
        process.stdin.flush()
        assert json.loads(line_with('"uw"', process.stdout))["end"] < 2


@pytest.mark.parametrize(("separator", "clock"), [(",", False), (";", True), ("\t", True)])
def test_csv_rows_give_the_events_of_the_file(separator, clock, gesture_model, rng, tmp_path):
    gesture_model.save(model := tmp_path / "model.sba")
    rows = gestures(10, rng)[0]
    table = np.delete(np.column_stack([np.arange(len(rows)) / 50, rows]), [70, 71, 150], axis=0)
    header = "Take one\n\n" + separator.join(["time", "a", "b", "c"]) if clock else ""
    np.savetxt(file := tmp_path / "rows.csv", table[:, 1 - clock :], "%.4f", separator, header=header, comments="")
    if separator == ";":
        file.write_text(file.read_text().replace(".", ","))
    options = () if clock else ("--rate", 50)
    expected = [event | {"stream": "-"} for event in json_lines(run("recognize", model, file, *options).stdout)]
    assert len(expected) == 10 and piped(file.read_bytes(), "recognize", model, "-", *options)[0] == expected


def test_a_pipe_that_cannot_be_read_is_explained(samples):
    for data, options, cause in [
        (b"", (), "standard input: it is empty"),
        (samples.tobytes(), ("--rate", 16000), "pass --dtype"),
        (samples.tobytes(), ("--dtype", "int16"), "pass --rate"),
        (b"1,2\n3,4\n", (), "pass --rate"),
    ]:
        assert cause in piped(data, "recognize", "english", "-", *options, status=1)[1]


def test_a_pipe_that_breaks_off_still_gets_its_labels(samples):
    options = "--rate", 16000, "--dtype", "int16"
    events, error = piped(samples.tobytes()[:32_001], "recognize", "english", "-", *options, status=1)
    assert events[-1]["end"] == 1 and "standard input: it ended 1 bytes into a row" in error


@needs_signals
def test_subscribe_ends_quietly_on_ctrl_c_and_on_a_closed_pipe(server, speech):
    with running("subscribe", "--labels", server.labels, until="Subscribed") as (subscriber, _):
        assert interrupt(subscriber) == ("", "")
    with running("subscribe", "--labels", server.labels, until="Subscribed") as (subscriber, _):
        subscriber.stdout.close()
        run("send", speech.name, "--frames", server.frames, "--speed", 0)
        assert subscriber.stderr.read() == "" and subscriber.wait() == 0
