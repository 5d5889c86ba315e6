"""A dashboard in headless Chromium, and a simulated sensor to teach it with. For tests and benchmarks."""

import queue
import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

import stream_sba as sba

SPEECH = Path(sba.__file__).with_name("demo") / "speech.flac"
RATE = 50
GESTURES = {
    "circle": lambda turn: (np.sin(turn), 1 - np.cos(turn), 0 * turn),
    "shake": lambda turn: (np.sin(3 * turn), 0 * turn, 0.3 * np.sin(3 * turn)),
    "lift": lambda turn: (0 * turn, 0.3 * np.sin(turn), 1.5 * np.sin(turn / 2) ** 2),
}


class Dashboard(NamedTuple):
    address: str
    frames: str
    labels: str
    process: subprocess.Popen


@contextmanager
def dashboard(folder: Path, frames: str | None = None, labels: str | None = None, port: int = 0) -> Iterator[Dashboard]:
    """Without endpoints, it starts a server of its own on socket files in `folder`."""
    frames, labels = frames or f"ipc://{folder}/frames", labels or f"ipc://{folder}/labels"
    options = [
        "--no-browser",
        "--port",
        str(port),
        "--folder",
        "lessons",
        "--frames",
        frames,
        "--labels",
        labels,
    ]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([sys.executable, "-m", "stream_sba", "dashboard", *options], stderr=log, cwd=folder)
    try:
        while not (found := re.search(r"http://\S+", said := (folder / "log").read_text())):
            assert process.poll() is None, said
            time.sleep(0.1)
        yield Dashboard(found[0], frames, labels, process)
    finally:
        process.terminate()
        process.wait()


@contextmanager
def chromium(microphone: Path | None = None) -> Iterator[Browser]:
    """`microphone` is a WAV file that it hears over and over."""
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream", "--disable-gpu", "--disable-quic"]
    flags += [f"--use-file-for-fake-audio-capture={microphone}"] if microphone else []
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


class Sensor:
    """Three channels at twice real time, which rest unless told to `perform`."""

    def __init__(self, name: str, frames: str) -> None:
        self._sender, self._rng = (
            sba.Sender(name, RATE, ["ax", "ay", "az"], frames=frames, recognize=False),
            np.random.default_rng(0),
        )
        self._wanted, self._stop = queue.Queue(), threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self) -> Sensor:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _run(self) -> None:
        noise = np.random.default_rng(1)
        with self._sender as sender:
            while not self._stop.is_set():
                resting = self._wanted.empty()
                for row in np.zeros((1, 3)) if resting else self._wanted.get():
                    sender.push((row + noise.normal((0, 0, 1), 0.03))[None])
                    time.sleep(0.5 / RATE)
                if not resting:
                    self._wanted.task_done()

    def perform(self, gesture: str | None, seconds: float = 1) -> None:
        """Each time at another pace and size. None is rest."""
        turn = np.linspace(0, 2 * np.pi, round(seconds * RATE * self._rng.uniform(0.85, 1.15)))
        self._wanted.put(
            np.transpose(GESTURES[gesture](turn)) * self._rng.uniform(0.8, 1.2, 3)
            if gesture
            else np.zeros((len(turn), 3))
        )
        self._wanted.join()


def show_examples(page: Page, sensor: Sensor, count: int = 5) -> None:
    """In an open lesson: by the mouse for the first class, and by the keyboard for the others."""
    for gesture in GESTURES:
        page.get_by_label("Class", exact=True).fill(gesture)
        page.keyboard.press("Enter")
        device, key = (page.mouse, ()) if gesture == next(iter(GESTURES)) else (page.keyboard, ("Space",))
        page.locator("#hold").hover()
        for done in range(1, count + 1):
            device.down(*key)
            for part, seconds in (None, 0.2), (gesture, 1), (None, 0.2):
                sensor.perform(part, seconds)
            device.up(*key)
            page.get_by_role("heading", name=f"{gesture} · {done}").wait_for()
