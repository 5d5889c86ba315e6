"""Through PortAudio, ALSA and a private PulseAudio server."""

import os
import subprocess
import sys
import time
from pathlib import Path

import kaldialign
import pytest
from support import finals, interrupt, json_lines, line_with, run, running

import stream_sba as sba


def play(speech, pulse):
    subprocess.run(["paplay", speech.name], env=pulse.environment, check=True)
    time.sleep(0.5)


def check_phonemes(heard, english, speech):
    expected = [e.label for e in finals(sba.Recognizer(english, 16000), [speech.rows]) if e.label != "sil"]
    assert kaldialign.edit_distance(expected, [label for label in heard if label != "sil"])["err_rate"] < 0.25


def test_listen_prints_what_was_said(pulse, english, speech):
    with running("listen", "--device", "pulse", until="Listening", env=pulse.environment) as (process, _):
        play(speech, pulse)
        check_phonemes([event["label"] for event in json_lines(interrupt(process)[0])], english, speech)


def test_listen_draws_a_meter_and_phonemes_on_a_terminal(pulse, speech):
    screen, terminal = os.openpty()
    environment, shown = pulse.environment | {"TERM": "xterm"}, b""
    with (
        running("listen", "--device", "pulse", until="Listening", env=environment, stdout=terminal),
        subprocess.Popen(["paplay", speech.name], env=environment),
    ):
        os.close(terminal)
        while b"sh iy s iy" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert "████████" in shown.decode(errors="ignore") and b" dB" in shown


def test_mic_reaches_a_subscriber(pulse, server, english, speech):
    mic = "mic", "--device", "pulse", "--frames", server.frames
    with sba.Subscriber(server.labels, "mic") as subscriber:
        with running(*mic, until="Sending", env=pulse.environment) as (process, _):
            play(speech, pulse)
            printed = json_lines(interrupt(process)[0])
        assert [subscriber.receive(5)[1].as_map("mic") for _ in printed] == printed
    check_phonemes([event["label"] for event in printed], english, speech)


def test_the_example_hears_speech(pulse, speech):
    example = Path(__file__).parents[2] / "examples" / "microphone.py"
    with running(example, "pulse", command=[sys.executable], until="Listening", env=pulse.environment) as (process, _):
        play(speech, pulse)
        line_with("uw", process.stdout)


def test_devices_are_listed_and_a_wrong_name_gets_advice(pulse):
    assert " pulse (ALSA" in run("mic", "--list-devices", env=pulse.environment).stdout
    assert "--list-devices" in run("listen", "--device", "Neumann", env=pulse.environment, status=1).stderr


def test_an_unplugged_device_ends_with_advice(pulse):
    with running("listen", "--device", "pulse", until="Listening", env=pulse.environment) as (process, _):
        pulse.process.kill()
        line_with("plug it in", process.stderr)
        assert process.wait() == 1


def test_a_reader_that_falls_behind_is_told_and_keeps_its_times(pulse):
    script = """
import time, numpy, stream_sba.live.microphone as m
m._BUFFER_SECONDS = 0.1
with m.Microphone("pulse") as microphone:
    time.sleep(1)
    lost = next(block for block in microphone if numpy.isnan(block).all())
    print(microphone.overflows, len(lost) / microphone.rate)
"""
    done = subprocess.run([sys.executable, "-c", script], env=pulse.environment, capture_output=True, timeout=60)
    overflows, seconds = map(float, done.stdout.split())
    assert overflows >= 1 and seconds > 0.1 and b"overflows so far" in done.stderr


def test_a_missing_portaudio_gets_advice(monkeypatch):
    if sys.platform != "linux":
        pytest.skip("elsewhere the wheel holds PortAudio")
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    monkeypatch.setattr("ctypes.util.find_library", lambda _: None)
    with pytest.raises(sba.SbaError, match="apt install libportaudio2"):
        sba.Microphone()
