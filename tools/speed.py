"""Speed beside pocketsphinx and hmmlearn, as Markdown tables: python tools/speed.py DATA

Needs the `benchmark` extra. Run it on an idle machine. Python figures are for one core, the best of three passes.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pocketsphinx
import soundfile
from hmmlearn.hmm import GMMHMM
from processes import COMMAND
from threadpoolctl import threadpool_limits

import stream_sba as sba
from stream_sba.evaluation.folding import fold
from stream_sba.formats.manifest import read_manifest
from stream_sba.recording import Recording
from stream_sba.tallies import Tally, tally_decoding

RATE, FRAME_RATE = 16_000, 120


def seconds_of(work: Callable[[], object], passes: int = 3) -> float:
    times = []
    for _ in range(passes):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def frames_of(samples: np.ndarray) -> list[np.ndarray]:
    return np.split(samples, np.arange(RATE, len(samples) * FRAME_RATE, RATE) // FRAME_RATE)


def ours(model: sba.Model, streams: list[list[np.ndarray]], rate: float = RATE) -> Iterator[list[sba.Event]]:
    for chunks in streams:
        recognizer = sba.Recognizer(model, rate)
        events = [event for chunk in chunks for event in recognizer.push(chunk)] + recognizer.finish()
        yield [event for event in events if event.final]


@cache
def sphinx_decoder(whole: bool) -> pocketsphinx.Decoder:
    """One for each use: once it has been fed live, it no longer takes the mean of a whole file."""
    language = pocketsphinx.get_model_path("en-us/en-us-phone.lm.bin")
    return pocketsphinx.Decoder(allphone=language, lm=None, lw=1.5, beam=1e-10, loglevel="FATAL")


def sphinx(streams: list[list[np.ndarray]]) -> Iterator[list[sba.Event]]:
    decoder = sphinx_decoder(len(streams[0]) == 1)
    for chunks in streams:
        decoder.start_utt()
        for chunk in chunks:
            decoder.process_raw(chunk.tobytes(), full_utt=len(chunks) == 1)
        decoder.end_utt()
        phones = [phone for phone in decoder.seg() if not phone.word.startswith("+")]  # those are noises
        yield [sba.Event(p.word.lower(), p.start_frame / 100, (p.end_frame + 1) / 100, 1, True) for p in phones]


def hmmlearn_seconds_a_frame(frames: int = 100) -> float:
    """39 phonemes of 3 states, 8 Gaussians and 39 dimensions. Features and decoding are not counted against it."""
    rng = np.random.default_rng(0)
    hmms = [GMMHMM(3, 8) for _ in range(39)]
    for hmm in hmms:
        hmm.startprob_, hmm.transmat_ = np.eye(3)[0], np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]])
        hmm.weights_, hmm.means_, hmm.covars_ = np.full((3, 8), 1 / 8), rng.normal(size=(3, 8, 39)), np.ones((3, 8, 39))
    rows = rng.normal(size=(frames, 1, 39))
    return seconds_of(lambda: [hmm.score(row) for row in rows for hmm in hmms]) / frames


def against_peers(data: Path, recordings: list[Recording]) -> float:
    """Returns the seconds that pocketsphinx takes for a second of speech."""
    model = sba.load("english")
    audio = [(recording.rows[:, 0] * 32768).astype(np.int16) for recording in recordings]
    by_frame, whole = [frames_of(samples) for samples in audio], [[samples] for samples in audio]
    duration = sum(recording.seconds for recording in recordings)

    def error_rate(found: Iterable[list[sba.Event]], spoken: list[Recording]) -> float:
        truths = (fold(recording.truth, model.labels) for recording in spoken)
        tallies = (tally_decoding(events, truth, model.labels) for events, truth in zip(found, truths, strict=True))
        return sum(tallies, Tally()).rates()["label_error_rate"]

    def measure(run: Callable[[], Iterator[list[sba.Event]]]) -> tuple[float, str]:
        found = []
        cost = seconds_of(lambda: found.append(list(run()))) / duration
        return cost, f"{error_rate(found[0], recordings):.1%}"

    rows = {
        "Stream SBA, a frame at a time": measure(lambda: ours(model, by_frame)),
        "Stream SBA, whole files": measure(lambda: ours(model, whole)),
        "pocketsphinx, a frame at a time": measure(lambda: sphinx(by_frame)),
        "pocketsphinx, whole files": measure(lambda: sphinx(whole)),
        "hmmlearn, a frame at a time": (hmmlearn_seconds_a_frame() * FRAME_RATE, ""),
    }
    sets = {f"`{name}`": list(read_manifest(data / "english" / f"{name}.csv")) for name in ("test-other", "test-timit")}
    intact = [r for r in sets["`test-timit`"] if abs(r.rows).max() < 0.9]  # the others have bursts of swapped bytes
    for name, others in (sets | {f"Its {len(intact)} undamaged files": intact}).items():
        files = [[(recording.rows[:, 0] * 32768).astype(np.int16)] for recording in others]
        errors = error_rate(ours(model, files), others), error_rate(sphinx(files), others)
        print(f"{name}: a PER of {errors[0]:.1%} against {errors[1]:.1%}, or {errors[0] / errors[1]:.2f} of it.\n")
    mine = rows["Stream SBA, a frame at a time"][0]
    print("| from Python | PER | µs a frame | times real time | time, as a multiple of the first row's |")
    print("|---|--:|--:|--:|--:|")
    for name, (cost, error) in rows.items():
        print(f"| {name} | {error} | {cost / FRAME_RATE * 1e6:,.1f} | {1 / cost:,.1f} | {cost / mine:,.1f} |")
    return min(cost for name, (cost, _) in rows.items() if name.startswith("pocketsphinx"))


def through_each_interface(data: Path, recordings: list[Recording], peer: float, scratch: Path) -> None:
    speech = np.concatenate([recording.rows for recording in recordings])
    soundfile.write(scratch / "short.wav", speech[: 3 * RATE], RATE)
    soundfile.write(scratch / "long.wav", np.resize(speech, 3600 * RATE), RATE)
    gait = sba.train(data / "runners" / "train.csv", progress=False)
    gait.save(scratch / "gait.sba")
    trial = next(read_manifest(data / "runners" / "test.csv"))
    np.save(scratch / "long.npy", np.resize(trial.rows, (round(3600 * trial.input.rate), trial.input.channels)))
    inputs = [
        ("speech, 3 s", "english", scratch / "short.wav", RATE),
        ("speech, 1 h", "english", scratch / "long.wav", RATE),
        ("16 markers, 12 s", str(scratch / "gait.sba"), trial.name, trial.input.rate),
        ("16 markers, 1 h", str(scratch / "gait.sba"), scratch / "long.npy", trial.input.rate),
    ]
    endpoints = ["--frames", f"ipc://{scratch}/frames", "--labels", f"ipc://{scratch}/labels"]
    server = subprocess.Popen(
        [*COMMAND, "serve", "english", scratch / "gait.sba", *endpoints], stderr=subprocess.DEVNULL
    )
    print("\n| seconds for | Python | `recognize` | `send --speed 0` | pocketsphinx, at its rate above |")
    print("|---|--:|--:|--:|--:|")
    try:
        for name, model, file, rate in inputs:
            loaded, recording = sba.load(model), sba.read_recording(file, rate=rate)
            commands = (
                ["recognize", model, file],
                ["send", file, "--speed", "0", "--model", Path(model).stem, *endpoints[:2]],
            )
            times = [seconds_of(lambda m=loaded, r=recording: list(ours(m, [[r.rows]], r.input.rate)))]
            for command in commands:
                whole = [*COMMAND, *command, "--rate", str(rate)]
                times.append(seconds_of(lambda c=whole: subprocess.run(c, check=True, stdout=subprocess.DEVNULL)))
            against = f"{peer * recording.seconds:.3f}" if model == "english" else ""
            print(f"| {name} | {' | '.join(f'{t:.3f}' for t in times)} | {against} |", flush=True)
    finally:
        server.terminate()
        server.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    recordings = list(read_manifest(data / "english" / "test.csv"))
    with threadpool_limits(1):
        peer = against_peers(data, recordings)
    with tempfile.TemporaryDirectory() as scratch:
        through_each_interface(data, recordings, peer, Path(scratch))


if __name__ == "__main__":
    main()
