"""The server beside a bare pyzmq and msgpack echo, as Markdown: python tools/load.py DATA [PART...]

Run it on an idle Linux machine. The clients share its cores with the server. They use plain pyzmq.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgpack
import numpy as np
import zmq

import stream_sba as sba
from stream_sba.formats.manifest import read_manifest

ANY_PORT = "tcp://127.0.0.1:*"
PROBES, PROMPT = 10, 0.025
CONNECTIONS = 20  # that the crowd's streams are spread over
SPAWN = multiprocessing.get_context("spawn")


class Source(NamedTuple):
    model: str
    rate: float
    rows: np.ndarray

    def opening(self, stream: str) -> bytes:
        form = {"rate": self.rate, "channels": self.rows.shape[1], "dtype": self.rows.dtype.name}
        return msgpack.packb({"type": "open", "version": 1, "stream": stream, "model": self.model, **form})

    def frames(self, stream: str, first: int, stop: int) -> bytes:
        at = first % (len(self.rows) - (stop - first))
        data = self.rows[at : at + stop - first].tobytes()
        return msgpack.packb({"type": "frames", "stream": stream, "seq": first, "data": data})


class Running(NamedTuple):
    frames: str
    labels: str
    pid: int


def bare(pipe: multiprocessing.connection.Connection, answer: bool) -> None:
    """The same sockets. It publishes a score for each `frames` message, or only unpacks it."""
    router, outlet = zmq.Context.instance().socket(zmq.ROUTER), zmq.Context.instance().socket(zmq.XPUB)
    router.bind(ANY_PORT), outlet.bind(ANY_PORT)
    pipe.send((router.last_endpoint.decode(), outlet.last_endpoint.decode()))
    pack = msgpack.Packer().pack
    while True:
        client, data = router.recv_multipart()
        message = msgpack.unpackb(data)
        if message["type"] != "frames":
            router.send_multipart([client, pack({"type": "closed", "lost": 0})])
        elif answer:
            scores = {"stream": message["stream"], "seq": 0, "upto": message["seq"], "scores": bytes(160)}
            outlet.send_multipart([f"scores/{message['stream']}/".encode(), pack(scores)])


@contextmanager
def echoing(*, answer: bool) -> Iterator[Running]:
    mine, theirs = SPAWN.Pipe()
    process = SPAWN.Process(target=bare, args=(theirs, answer))
    process.start()
    try:
        yield Running(*mine.recv(), process.pid)
    finally:
        process.kill()


@contextmanager
def serving(gait: Path, workers: int = 1) -> Iterator[Running]:
    options = ["--frames", ANY_PORT, "--labels", ANY_PORT, "--workers", str(workers)]
    with tempfile.NamedTemporaryFile("w+") as log:
        process = subprocess.Popen([sys.executable, "-m", "stream_sba", "serve", "english", gait, *options], stderr=log)
        try:
            while "Ready" not in (said := Path(log.name).read_text()):
                assert process.poll() is None, said
                time.sleep(0.1)
            yield Running(*(word for word in said.split() if word.startswith("tcp://")), process.pid)
        finally:
            process.terminate()
            process.wait()


def connected(kind: int, endpoint: str, topic: str | None = None) -> zmq.Socket:
    new = zmq.Context.instance().socket(kind)
    new.linger, new.rcvtimeo, new.rcvhwm = 0, 60_000, 0
    new.connect(endpoint)
    if topic:
        new.subscribe(topic)
    return new


def opened(server: Running, source: Source, names: list[str]) -> zmq.Socket:
    dealer = connected(zmq.DEALER, server.frames)
    for name in names:
        dealer.send(source.opening(name))
        assert msgpack.unpackb(dealer.recv())["type"] != "error"
    return dealer


def closed(dealer: zmq.Socket, names: list[str]) -> int:
    """Returns the count of rows that were lost."""
    for name in names:
        dealer.send(msgpack.packb({"type": "close", "stream": name}))
    replies = (message for message in map(msgpack.unpackb, iter(dealer.recv, None)) if message["type"] == "closed")
    with dealer:
        return sum(message["lost"] for message in islice(replies, len(names)))


def latencies(server: Running, source: Source, count: int = 600) -> np.ndarray:
    """From a frame's rows being sent to its scores, at 120 messages a second."""
    hop = source.rate / 120 if source.model == "english" else 1
    with connected(zmq.SUB, server.labels, "scores/paced/") as listener:
        dealer, times = opened(server, source, ["paced"]), []
        dealer.send(source.frames("paced", 0, round(20 * hop)))  # past the model's look-ahead
        time.sleep(0.3)
        while listener.poll(0):
            listener.recv_multipart()
        began = time.perf_counter()
        for i in range(20, 20 + count):
            message = source.frames("paced", round(i * hop), round((i + 1) * hop))
            time.sleep(max(0, began + (i - 19) / 120 - time.perf_counter()))
            sent = time.perf_counter()
            dealer.send(message)
            msgpack.unpackb(listener.recv_multipart()[1])
            times.append(time.perf_counter() - sent)
        closed(dealer, ["paced"])
    return np.array(times)


def latency(gait: Path, sources: list[Source]) -> None:
    print("| one paced stream | median, µs | the echo's | ratio | 99th percentile | the echo's | ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with serving(gait) as server, echoing(answer=True) as echo:
        for source in sources:
            passes = [[latencies(which, source, 300) for which in (server, echo)] for _ in range(6)]
            found = np.percentile(np.hstack(passes) * 1e6, [50, 99], axis=1)
            print(f"| `{source.model}` | {' | '.join(f'{a:.0f} | {b:.0f} | {a / b:.2f}' for a, b in found)} |")


def main_thread_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9


def pin(pid: int, cores: set[int]) -> None:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        os.sched_setaffinity(int(thread.name), cores)


def throughput(gait: Path, sources: list[Source]) -> None:
    """100 streams in turn, each of as many frames as its first credit covers. A server has one core."""
    names = [f"s{i}" for i in range(100)]
    messages = [sources[0].frames(name, i, i + 1) for i in range(900) for name in names]

    def rates(server: Running) -> tuple[float, float]:
        dealer = opened(server, sources[0], names)
        began, busy = time.perf_counter(), main_thread_seconds(server.pid)
        for message in messages:
            dealer.send(message)
        assert closed(dealer, names) == 0
        return len(messages) / (time.perf_counter() - began), len(messages) / (main_thread_seconds(server.pid) - busy)

    with serving(gait) as server, echoing(answer=False) as echo:
        pin(server.pid, {0}), pin(echo.pid, {0}), pin(os.getpid(), {1})
        ours, theirs = np.median([[rates(which) for which in (server, echo)] for _ in range(5)], axis=0)
    pin(os.getpid(), {0, 1})
    print("\n| one-frame messages of 16 markers | Stream SBA | only received and unpacked | share |\n|---|--:|--:|--:|")
    for name, a, b in zip(("a second", "a second of the serving thread's CPU"), ours, theirs, strict=True):
        print(f"| {name} | {a:,.0f} | {b:,.0f} | {a / b:.2f} |")


def crowd(server: Running, source: Source, count: int, rows: int, seconds: float, pipe) -> None:
    """Live streams, evenly staggered. Reports the rows that were lost, and how far sending fell behind the clock."""
    groups = [[f"s{i}" for i in range(first, count, CONNECTIONS)] for first in range(CONNECTIONS)]
    dealers, period = [opened(server, source, names) for names in groups], rows / source.rate
    ticks = round(seconds / period)
    messages = [source.frames(f"s{i}", k * rows, (k + 1) * rows) for k in range(ticks) for i in range(count)]
    pipe.send("ready")
    began, sent, behind = time.perf_counter(), 0, 0.0
    while sent < len(messages):
        now = time.perf_counter() - began
        behind, due = max(behind, now - sent * period / count), min(len(messages), int(now / period * count) + 1)
        for i in range(sent, due):
            dealers[i % count % CONNECTIONS].send(messages[i])
        sent = due
        time.sleep(0.001)
    pipe.recv()
    pipe.send((sum(map(closed, dealers, groups, strict=False)), behind))


def under_load(server: Running, source: Source, count: int, rows: int, seconds: float) -> tuple[float, int, float]:
    """The probes' 99th percentile, and the crowd's report. A subscriber takes everyone's final labels meanwhile."""
    names, period = [f"probe{i}" for i in range(PROBES)], rows / source.rate
    (mine, theirs), times = SPAWN.Pipe(), []
    process = SPAWN.Process(target=crowd, args=(server, source, count, rows, seconds, theirs))
    with connected(zmq.SUB, server.labels, "scores/probe") as listener, connected(zmq.SUB, server.labels, "label/"):
        dealer, sent = opened(server, source, names), {}
        process.start()
        mine.recv()
        began = time.perf_counter()
        for turn in range(round(seconds / period) * PROBES + 1):
            while (left := began + turn * period / PROBES - time.perf_counter()) > 0 or listener.poll(0):
                if listener.poll(max(1, round(1000 * left))):
                    message = msgpack.unpackb(listener.recv_multipart()[1])
                    times.append(time.perf_counter() - sent.pop((message["stream"], message["upto"])))
            k, i = divmod(turn, PROBES)
            sent[names[i], (k + 1) * rows] = time.perf_counter()
            dealer.send(source.frames(names[i], k * rows, (k + 1) * rows))
        times += [time.perf_counter() - at for (_, upto), at in sent.items() if upto > source.rate / 5]  # unanswered
        mine.send("done")
        lost, behind = mine.recv()
        lost += closed(dealer, names)
    process.join()
    return float(np.percentile(times, 99)), lost, behind


def capacity(gait: Path, sources: list[Source]) -> None:
    print("\n| live streams | workers | streams | probes' 99th percentile, ms | rows lost | senders' worst lag, ms |")
    print("|---|--:|--:|--:|--:|--:|")
    plans = [
        ("16 markers, 4 frames a message", sources[0]._replace(rate=120), 4, (400, 500, 1000, 1500)),
        ("speech, 20 ms a message", sources[1], 320, (100, 150, 200, 250)),
    ]
    for name, source, rows, counts in plans:
        for workers in 1, 2:
            with serving(gait, workers) as server:
                for count in counts:
                    delay, lost, behind = under_load(server, source, count, rows, 10)
                    print(f"| {name} | {workers} | {count} | {1e3 * delay:.1f} | {lost} | {1e3 * behind:.0f} |")
                    if delay > PROMPT:
                        break


def memory(gait: Path, sources: list[Source]) -> None:
    def resident(server: Running, source: Source, names: list[str]) -> int:
        dealers.append(dealer := opened(server, source, names))
        for name in names:
            for first in range(0, int(source.rate), step := int(source.rate / 10)):
                dealer.send(source.frames(name, first, first + step))
            dealer.send(msgpack.packb({"type": "status"})) if name == names[-1] else time.sleep(0.004)
        while msgpack.unpackb(dealer.recv())["type"] != "status":
            pass
        return 4096 * int(Path(f"/proc/{server.pid}/statm").read_text().split()[1])

    dealers: list[zmq.Socket] = []
    print()
    for source in sources:
        with serving(gait) as server:
            few, many = (resident(server, source, [f"{n}-{i}" for i in range(n)]) for n in (100, 1000))
        print(f"A further stream of `{source.model}` takes {(many - few) / 1e6:.0f} kB.")


def main() -> None:
    parts = {part.__name__: part for part in (latency, throughput, capacity, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    trial = next(read_manifest(arguments.data / "runners" / "test.csv"))
    speech = np.concatenate([r.rows for r in islice(read_manifest(arguments.data / "english" / "test.csv"), 8)])
    sources = [Source("runners", trial.input.rate, trial.rows), Source("english", 16000, np.int16(speech * 32767))]
    with tempfile.TemporaryDirectory() as scratch:
        sba.train(arguments.data / "runners" / "train.csv", progress=False).save(gait := Path(scratch) / "runners.sba")
        for name in arguments.parts:
            parts[name](gait, sources)


if __name__ == "__main__":
    main()
