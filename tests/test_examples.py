import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import finals, json_lines

import stream_sba as sba
from stream_sba.demo.scenes import serving

EXAMPLES = Path(__file__).parents[1] / "examples"


def output(program, example, *arguments):
    command = [program, EXAMPLES / example, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=300).stdout


@pytest.fixture
def server(english):
    with serving({"english": english}) as running:
        yield running


@pytest.fixture
def long_speech(english, speech):
    """Longer than the first credit, and its events."""
    samples = np.tile((speech.rows[:, 0] * 32768).astype("<i2"), 5)
    return samples, finals(sba.Recognizer(english, 16000), [samples])


def lines(events):
    return "".join(f"{event.start} {event.end} {event.label}\n" for event in events)


def test_plain_zmq(server, long_speech, tmp_path):
    soundfile.write(tmp_path / "a.wav", long_speech[0], 16000)
    assert output(sys.executable, "plain_zmq.py", tmp_path / "a.wav", server.frames) == lines(long_speech[1])


def test_node(server, long_speech, tmp_path):
    if not (EXAMPLES / "node" / "node_modules").is_dir() and "STREAM_SBA_CI" not in os.environ:
        pytest.skip("run 'npm install' in examples/node")
    long_speech[0].tofile(tmp_path / "a.raw")
    printed = output("node", "node/client.mjs", tmp_path / "a.raw", "16000", server.frames)
    assert json_lines(printed) == [event.as_map("node") for event in long_speech[1]]


def test_send_and_subscribe(server, english, speech):
    expected = lines(finals(sba.Recognizer(english, 16000), [speech.rows]))
    assert output(sys.executable, "send_and_subscribe.py", speech.name, server.frames, server.labels) == expected


def test_gestures():
    assert output(sys.executable, "gestures.py").split()[2::3] == ["rest", "circle", "shake", "rest"]
