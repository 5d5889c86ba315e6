"""Small seeded data, and the command line as a subprocess."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

DATA = Path(__file__).parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the reference recordings are not beside the checkout")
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


def run(*arguments, status=0):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
