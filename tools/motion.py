"""Gait under hard conditions, and whole recordings beside aeon's classifiers: python tools/motion.py DATA [PART...]

Needs the `benchmark` extra. The parts are `runners`, `peers` and `push`. Times are for one core.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import msgpack
import numpy as np
import zmq
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

import stream_sba as sba
from stream_sba.evaluation.cross_validation import folds
from stream_sba.evaluation.evaluate import judge
from stream_sba.formats.manifest import read_manifest
from stream_sba.recording import Recording
from stream_sba.training import methods, projections
from stream_sba.training.settings import Training
from stream_sba.training.train import prepare, train

BURST = 45  # frames that a marker is hidden for
LENGTH, COMPONENTS = 50, 16  # of a peer's series
BANDS = (0.05, 0.2)


def moved(recording: Recording, rng: np.random.Generator) -> Recording:
    """Turned about the vertical, shifted by metres, and in metres without saying so."""
    points = recording.rows.reshape(-1, 3)
    turned = Rotation.from_rotvec([0, rng.uniform(0, 2 * np.pi), 0]).apply(points) / 1000 + rng.uniform(-5, 5, 3)
    rows = np.float32(np.where(points.any(axis=1, keepdims=True), turned, 0)).reshape(recording.rows.shape)
    return replace(recording, rows=rows, input=replace(recording.input, units=None))


def hidden(recording: Recording, rng: np.random.Generator) -> Recording:
    points = recording.rows.reshape(len(recording.rows), -1, 3).copy()
    while np.mean(~points.any(axis=2)) < 0.1:
        first = rng.integers(1 - BURST, len(points))
        points[max(first, 0) : first + BURST, rng.integers(points.shape[1])] = 0
    return replace(recording, rows=points.reshape(recording.rows.shape))


def slower(recording: Recording, _: np.random.Generator) -> Recording:
    return replace(
        recording, rows=recording.rows[::3].copy(), input=replace(recording.input, rate=recording.input.rate / 3)
    )


def runners(data: Path, model: sba.Model) -> None:
    print("| `runners`, 1 s windows | test: rejected or wrong | strangers: accepted |\n|---|--:|--:|")
    sets = [list(read_manifest(data / "runners" / f"{name}.csv")) for name in ("test", "strangers")]
    changes = {
        "as recorded": lambda recording, _: recording,
        "moved, turned, and in metres without saying so": moved,
        "a tenth of the samples hidden, 0.3 s at a time": hidden,
        "at 50 Hz, for a model of 150 Hz": slower,
    }
    for title, change in changes.items():
        rng = np.random.default_rng(0)
        tallies = [[judge(model, change(recording, rng), window=1).tally for recording in part] for part in sets]
        errors = (sum(t.wrong_segments for t in part) / sum(t.segments for t in part) for part in tallies)
        print(f"| {title} | {' | '.join(f'{error:.1%}' for error in errors)} |", flush=True)


def cases(recordings: list[Recording], step: float | None) -> list[Recording]:
    """Whole recordings, or with a `step` windows of one second."""
    if step is None:
        return recordings
    size = round(recordings[0].input.rate)
    starts = ((r, at) for r in recordings for at in range(0, len(r.rows) - size + 1, round(step * size)))
    return [replace(r, rows=r.rows[at : at + size]) for r, at in starts]


def contenders(training: list[Recording], step: float | None) -> Iterator[tuple[str, Callable[[Recording], tuple]]]:
    """Each gives a label, and for ours a confidence. The peers get our measurements, which spares them the geometry."""
    from aeon.classification.convolution_based import MiniRocketClassifier
    from aeon.classification.distance_based import KNeighborsTimeSeriesClassifier

    model = train(training, Training())
    yield "Stream SBA", lambda case: next((e.label, e.confidence) for e in judge(model, case).events)
    job = prepare(training, Training(), augmented=False)
    plain = methods.pools_of(job).plain
    frames = np.nan_to_num(np.concatenate([plain.compute(example.frames) for example in job.training]))
    axes = projections.principal(frames, COMPONENTS) if model.signal == "points" else np.eye(frames.shape[1])[:, :13]

    def series(case: Recording) -> np.ndarray:
        rows = np.nan_to_num(plain.compute(job.front.open(case.input).push(case.rows))) @ axes
        times = np.linspace(0, len(rows) - 1, LENGTH)
        return np.array([np.interp(times, np.arange(len(rows)), column) for column in rows.T], float)

    def fitted(peer: object, known: list[Recording]) -> object:
        return peer.fit(np.array([series(case) for case in known]), np.array([case.label for case in known]))

    def nearest(band: float) -> object:
        return KNeighborsTimeSeriesClassifier(distance="dtw", distance_params={"window": band})

    def validated(band: float) -> float:
        held = cases(training[::3], step and 2)
        peer = fitted(nearest(band), cases([r for i, r in enumerate(training) if i % 3], step))
        return np.mean(peer.predict(np.array([series(case) for case in held])) == [case.label for case in held])

    for name, peer in (
        ("MiniRocket", MiniRocketClassifier(random_state=0)),
        ("1-NN DTW", nearest(max(BANDS, key=validated))),
    ):
        fitted(peer, cases(training, step))
        yield name, lambda case, peer=peer: (peer.predict(series(case)[None])[0], np.nan)


def peers(data: Path) -> None:
    def split(name: str) -> list[list[list[Recording]]]:
        return [[list(read_manifest(data / name / f"{part}.csv")) for part in ("train", "test")]]

    tasks = {
        "`runners`, 1 s windows": (split("runners"), 0.2),
        "`runners/angles`, 1 s windows, a speed left out": (
            folds(list(read_manifest(data / "runners/angles.csv"))),
            0.2,
        ),
        "`walkers`": (split("walkers"), None),
        "`digits`": (split("digits"), None),
    }
    print("\n| task | classifier | error | mean confidence | ms a decision | as a multiple of ours |")
    print("|---|---|--:|--:|--:|--:|")
    for title, (splits, step) in tasks.items():
        results = {}
        for training, test in splits:
            for name, decide in contenders(training, step):
                decide(cases(test, step and 1)[0])
                for case in cases(test, step and 1):
                    began = time.process_time()
                    label, confidence = decide(case)
                    results.setdefault(name, []).append((label != case.label, confidence, time.process_time() - began))
        mine = np.mean(results["Stream SBA"], axis=0)[2]
        for name, found in results.items():
            error, confidence, seconds = np.mean(found, axis=0)
            sure = "" if np.isnan(confidence) else f"{confidence:.3f}"
            print(
                f"| {title} | {name} | {error:.1%} | {sure} | {1e3 * seconds:.2f} | {seconds / mine:.0f} |", flush=True
            )
            title = ""


def echo(endpoint: str) -> None:
    with zmq.Context() as context, context.socket(zmq.ROUTER) as router:
        router.connect(endpoint)
        while (parts := router.recv_multipart())[1]:
            router.send_multipart([parts[0], msgpack.packb(msgpack.unpackb(parts[1]))])


def push(data: Path, model: sba.Model) -> None:
    rows = list(next(read_manifest(data / "runners" / "test.csv")).rows)

    def cost(work: Callable[[np.ndarray], object]) -> float:
        passes = []
        for _ in range(7):
            began = time.perf_counter()
            for row in rows:
                work(row)
            passes.append((time.perf_counter() - began) / len(rows))
        return 1e6 * np.median(passes)

    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.bind("tcp://127.0.0.1:*")
        server = multiprocessing.get_context("spawn").Process(target=echo, args=[dealer.last_endpoint.decode()])
        server.start()
        trip = cost(lambda row: (dealer.send(msgpack.packb({"data": row.tobytes()})), msgpack.unpackb(dealer.recv())))
        dealer.send(b"")
        server.join()
    mine = cost(sba.Recognizer(model).push)
    print(
        f"\nPushing one frame of 16 markers takes {mine:.1f} µs, 1/{trip / mine:.1f} of a round trip of {trip:.0f} µs."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["runners", "peers", "push"])
    arguments = parser.parse_args()
    model = sba.train(arguments.data / "runners" / "train.csv", progress=False)
    with threadpool_limits(1):
        if "runners" in arguments.parts:
            runners(arguments.data, model)
        if "peers" in arguments.parts:
            peers(arguments.data)
        if "push" in arguments.parts:
            push(arguments.data, model)


if __name__ == "__main__":
    main()
