"""What the demo streams, and the server that it streams to.

`speech.flac` was made with the `rms` voice of Flite 2.2: `flite -voice rms -t SENTENCE`.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import stream_sba as sba
from stream_sba.demo import walkers
from stream_sba.live.feed import paced, pour
from stream_sba.recording import Input, Recording, as_rows

SENTENCE = "She sees the blue boat by the shore, and waves to her friends."
WALKING = ("Otter", "Heron")
_ANY_PORT = "tcp://127.0.0.1:*"


def speech() -> Recording:
    return sba.read_recording(Path(__file__).with_name("speech.flac"))


def walk() -> Recording:
    """New walks, which the gait model was not trained on."""
    rng = np.random.default_rng(1)
    rows = as_rows(np.concatenate([walkers.simulate(name, 2.5, rng) for name in WALKING]), audio=False)
    return Recording("walk", rows, Input(walkers.RATE, rows.shape[1]), "points")


def train_gait_model() -> sba.Model:
    rng, names = np.random.default_rng(0), 4 * list(walkers.WALKERS)
    walks = [walkers.simulate(name, 2, rng) for name in names]
    return sba.train(walks, names, rate=walkers.RATE, max_trees=100, progress=False)


@contextmanager
def serving(models: Mapping[str, sba.Model], **options: Any) -> Iterator[sba.Server]:
    """A server on free ports, in a thread."""
    options = {"frames": _ANY_PORT, "labels": _ANY_PORT, **options}
    with sba.Server(models, **options) as server, ThreadPoolExecutor(1) as thread:
        running = thread.submit(server.run)
        try:
            yield server
        finally:
            server.stop()
            running.result()


def watch(server: sba.Server, model: str, recording: Recording) -> Iterator[sba.Event]:
    """Send a recording in real time from another thread, and yield what a subscriber gets."""

    def send() -> None:
        with sba.Sender(
            model, recording.input.rate, recording.input.channels, model=model, frames=server.frames
        ) as sender:
            list(pour(paced(recording.chunks(), recording.input.rate, 1), sender))

    with sba.Subscriber(server.labels, model, partial=True) as subscriber, ThreadPoolExecutor(1) as thread:
        sending = thread.submit(send)
        while (found := subscriber.receive(timeout=0.3)) or not sending.done():
            if found:
                yield found[1]
        sending.result()
