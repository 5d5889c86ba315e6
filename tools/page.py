"""The dashboard in headless Chromium, as Markdown: python tools/page.py DATA [PART...] [--minutes N]

Run it on an idle Linux machine. The part `picture` writes the README's screenshot.
"""

import argparse
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from browser import SPEECH, Dashboard, Sensor, chromium, dashboard, show_examples
from load import SPAWN, Running, Source, latencies, serving
from playwright.sync_api import Page

import stream_sba as sba
from stream_sba.demo import scenes
from stream_sba.formats.manifest import read_manifest
from stream_sba.wire.link import ask

COUNT_FRAMES = """() => {
  window.gaps = [];
  let last = performance.now();
  const note = (now) => { gaps.push(now - last); last = now; requestAnimationFrame(note); };
  requestAnimationFrame(note);
}"""


def stream(frames: str, sources: dict[str, Source], stop: threading.Event) -> None:
    """Each source over and over, in real time, 30 messages a second."""
    with ExitStack() as stack:
        senders = [
            stack.enter_context(sba.Sender(name, rate, rows.shape[1], model=model, frames=frames))
            for name, (model, rate, rows) in sources.items()
        ]
        began, tick = time.monotonic(), 0
        while not stop.wait(max(0, began + tick / 30 - time.monotonic())):
            for sender, (_, rate, rows) in zip(senders, sources.values(), strict=True):
                sender.push(
                    rows.take(range(round(tick * rate / 30), round((tick + 1) * rate / 30)), axis=0, mode="wrap")
                )
            tick += 1


@contextmanager
def streaming(frames: str, sources: dict[str, Source]) -> Iterator[None]:
    process = SPAWN.Process(target=stream, args=(frames, sources, stop := SPAWN.Event()))
    process.start()
    try:
        yield
    finally:
        stop.set()
        process.join()


def taught(page: Page, sensor: Sensor) -> float:
    """The seconds from pressing Train to a live model."""
    page.get_by_role("button", name="Teach glove").click()
    show_examples(page, sensor)
    began = time.perf_counter()
    page.get_by_role("button", name="Train").click()
    page.wait_for_function("() => document.querySelector('#result').textContent.startsWith('Live')")
    return time.perf_counter() - began


def teaching(page: Page, running: Dashboard, *_: object) -> None:
    page.goto(running.address)
    with Sensor("glove", running.frames) as sensor:
        print(f"From pressing Train to a live model takes {taught(page, sensor):.2f} s.")


def crowd(sources: list[Source]) -> dict[str, Source]:
    return {f"stream {i + 1}": sources[i % 2] for i in range(20)}


def latency(page: Page, running: Dashboard, sources: list[Source], _: float) -> None:
    server = Running(running.frames, running.labels, 0)
    for others in {}, crowd(sources):
        with streaming(running.frames, others):
            times = {address: [] for address in ("about:blank", running.address)}
            for address in 4 * list(times):
                page.goto(address)
                time.sleep(1.5)
                times[address].append(latencies(server, sources[0], 360))
        closed, opened = (1e6 * np.median(found) for found in times.values())
        print(f"Beside {len(others)} streams: {closed:.0f} µs, {opened:.0f} with a page ({opened / closed - 1:+.0%}).")


def endurance(page: Page, running: Dashboard, sources: list[Source], minutes: float) -> None:
    print("| minute | frames a second | 99th percentile of a frame, ms | page's heap, MB | nodes | gateway, MB |")
    print("|--:|--:|--:|--:|--:|--:|")
    with streaming(running.frames, crowd(sources)):
        page.goto(running.address)
        page.evaluate(COUNT_FRAMES)
        (tools := page.context.new_cdp_session(page)).send("Performance.enable")
        for step in range(1, 6):
            page.wait_for_timeout(12_000 * minutes)
            gaps = np.array(page.evaluate("gaps.splice(0)"))
            tools.send("HeapProfiler.collectGarbage")
            found = {each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]}
            resident = 4096 * int(Path(f"/proc/{running.process.pid}/statm").read_text().split()[1])
            cells = 1000 / gaps.mean(), np.percentile(gaps, 99), found["JSHeapUsedSize"] / 1e6
            row = f"{' | '.join(f'{cell:.1f}' for cell in cells)} | {found['Nodes']:.0f} | {resident / 1e6:.0f}"
            print(f"| {step * minutes / 5:g} | {row} |", flush=True)


def picture(page: Page, running: Dashboard, *_: object) -> None:
    """Of the demo's made-up speech and walkers."""
    with tempfile.NamedTemporaryFile() as file:
        scenes.train_gait_model().save(file.name)
        ask(running.frames, {"type": "load", "model": "gait", "data": Path(file.name).read_bytes()})
    page.goto(running.address)
    speech = sba.read_recording(SPEECH)
    sources = {
        "speech": Source("english", speech.input.rate, speech.rows),
        "lab": Source("gait", 120, scenes.walk().rows),
    }
    with streaming(running.frames, sources):
        page.get_by_role("button", name="Teach lab").wait_for()
        with Sensor("glove", running.frames) as sensor:
            taught(page, sensor)
            for gesture, seconds in (None, 1), ("circle", 1), (None, 1.5), ("lift", 1), (None, 1.5), ("shake", 1):
                sensor.perform(gesture, seconds)
            page.evaluate("scrollTo(0, 0)")
            page.screenshot(path=Path(__file__).parents[1] / "docs" / "dashboard.png")


def main() -> None:
    parts = {part.__name__: part for part in (teaching, latency, endurance, picture)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["teaching", "latency", "endurance"])
    parser.add_argument("--minutes", type=float, default=10)
    arguments = parser.parse_args()
    trial, speech = next(read_manifest(arguments.data / "runners" / "test.csv")), sba.read_recording(SPEECH)
    sources = [Source("runners", trial.input.rate, trial.rows), Source("english", speech.input.rate, speech.rows)]
    with tempfile.TemporaryDirectory() as scratch:
        sba.train(arguments.data / "runners" / "train.csv", progress=False).save(gait := Path(scratch) / "runners.sba")
        with (
            serving(gait) as server,
            dashboard(Path(scratch), server.frames, server.labels) as running,
            chromium() as b,
        ):
            for name in arguments.parts:
                with b.new_page(viewport={"width": 1800, "height": 590 if name == "picture" else 800}) as page:
                    parts[name](page, running, sources, arguments.minutes)


if __name__ == "__main__":
    main()
