"""Small seeded data, and the command line as a subprocess."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

DATA = Path(__file__).parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the reference recordings are not beside the checkout")
needs_signals = pytest.mark.skipif(os.name == "nt", reason="ends a command with a signal")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
COMMAND = [sys.executable, "-m", "stream_sba"]
ANY_PORT = "tcp://127.0.0.1:*"
GESTURES = ("circle", "rest", "shake")


def gestures(count, rng, rate=50):
    """Three channels, of which the last is constant, and the segments (start, end, label) in them."""
    parts, segments, now, label = [], [], 0, None
    for _ in range(count):
        label = rng.choice([other for other in GESTURES if other != label])
        frames = int(rng.integers(15, 30))
        turn = np.linspace(0, 2 * np.pi, frames)
        shape = {
            "circle": (np.sin(turn), 1 + np.cos(turn)),
            "rest": (0 * turn, 0 * turn - 1),
            "shake": (np.sin(4 * turn), 0 * turn),
        }
        parts.append(np.column_stack([*shape[label], 0 * turn]) + rng.normal(0, 0.1, (frames, 3)) * [1, 1, 0])
        segments.append((now / rate, (now + frames) / rate, str(label)))
        now += frames
    return np.concatenate(parts).astype(np.float32), segments


def finals(recognizer, chunks):
    events = [event for chunk in chunks for event in recognizer.push(chunk)] + recognizer.finish()
    return [event for event in events if event.final]


def random_chunks(rows, rng, longest):
    cuts = np.cumsum(rng.integers(0, longest + 1, 2 * len(rows) // longest + 1))
    return np.split(rows, cuts[cuts < len(rows)])


@contextmanager
def running(*arguments, until, command=COMMAND, **options):
    """A command in the background, and the first line of its standard error that holds `until`."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, *map(str, arguments)], **pipes | options) as process:
        watchdog = threading.Timer(150, process.kill)
        watchdog.start()
        try:
            yield process, until and line_with(until, process.stderr)
        finally:
            watchdog.cancel()
            process.kill()


def line_with(text, lines):
    seen = []
    for line in lines:
        if text in line:
            return line
        seen.append(line)
    pytest.fail(f"no line has {text!r}: {seen}")


def interrupt(process, status=0):
    """Ctrl-C. Returns the rest of standard output and error."""
    process.send_signal(signal.SIGINT)
    out, err = process.stdout.read(), process.stderr.read()
    assert process.wait() == status and "Traceback" not in err, err
    return out, err


def run(*arguments, status=0, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def syllables(count, rng, rate=8000):
    """A made-up language of four hummed sounds, each of which glides from the one before, and their segments."""
    pitches = {"a": 400, "b": 700, "c": 1200, "d": 2000, "sil": 1000}
    labels = ["sil"]
    while len(labels) <= count:
        labels.append(str(rng.choice([label for label in "abcd" if label != labels[-1]])))
    labels.append("sil")
    lengths = rng.integers(rate // 14, rate // 8, len(labels))
    hertz = np.convolve(np.repeat([pitches[label] for label in labels], lengths), np.full(240, 1 / 240), "same")
    samples = 0.1 * np.sin(2 * np.pi * np.cumsum(hertz) / rate) * np.repeat(np.array(labels) != "sil", lengths)
    times = np.append(0, np.cumsum(lengths)) / rate
    return samples + rng.normal(0, 0.002, len(samples)), list(zip(times, times[1:], labels, strict=False))
