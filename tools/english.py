"""The English model's delays, robustness and kernel, as Markdown: python tools/english.py DATA [PART...] [--model M]"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import kaldialign
import numba
import numpy as np
from scipy.signal import fftconvolve, resample_poly

import stream_sba as sba
from stream_sba.boosting.ensemble import ensemble_scores
from stream_sba.evaluation.evaluate import evaluate
from stream_sba.features.pool import PoolStream
from stream_sba.formats.manifest import read_manifest
from stream_sba.recognition.recognizer import decoder_for
from stream_sba.recording import Input, Recording, Segment
from stream_sba.training.acoustics import room

RATE, CHUNK = 16_000, 128
rng = np.random.default_rng(0)


def delays(model: sba.Model, recording: Recording, lag: float) -> tuple[list[float], list[float]]:
    """Of the phonemes that are recognized rightly: from their ends to their final events, and starts to partial ones.

    A phoneme that leads before it starts has a delay of 0. One that never leads is counted when it is final.
    """
    recognizer, timed = sba.Recognizer(model, RATE, lag=lag), []
    for at in range(0, len(recording.rows), CHUNK):
        timed += [(event, recognizer.rows / RATE) for event in recognizer.push(recording.rows[at : at + CHUNK])]
    timed += [(event, recording.seconds) for event in recognizer.finish()]
    finals = [(event, when) for event, when in timed if event.final and event.label != "sil"]
    partials = [(event, when) for event, when in timed if not event.final]
    truth = [segment for segment in recording.truth if segment.label != "sil"]
    spoken, found, final, partial = iter(truth), iter(finals), [], []
    for said, heard in kaldialign.align([s.label for s in truth], [event.label for event, _ in finals], "*"):
        segment, (_, when) = said != "*" and next(spoken), next(found) if heard != "*" else (None, 0)
        if said == heard:
            final.append(when - segment.end)
            shown = zip(partials, [*(then for _, then in partials[1:]), np.inf], strict=True)
            times = (then for (event, then), until in shown if event.label == said and until > segment.start)
            partial.append(max(0, min(next(times, when), when) - segment.start))
    return final, partial


def lags(model: sba.Model, recordings: list[Recording]) -> None:
    print("\n| `--lag` | PER | final: median, ms | 95th percentile | partial: median, ms |\n|--:|--:|--:|--:|--:|")
    for lag in sorted({0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, model.decoding.lag}):
        final, partial = (1000 * np.hstack(x) for x in zip(*(delays(model, r, lag) for r in recordings), strict=True))
        error = evaluate(model, recordings, lag=lag)["label_error_rate"]
        times = *np.percentile(final, [50, 95]), np.median(partial)
        print(f"| {lag:g} | {error:.1%} | {' | '.join(f'{ms:.0f}' for ms in times)} |", flush=True)


def noise(count: int, slope: float) -> np.ndarray:
    """Of unit size. A `slope` of 0 is white, 0.5 pink and 1 brown, from 20 Hz."""
    hertz = np.maximum(np.fft.rfftfreq(count, 1 / RATE), 20)
    samples = np.fft.irfft(np.fft.rfft(rng.normal(size=count)) * hertz**-slope, count)
    return samples / samples.std()


def hum(count: int) -> np.ndarray:
    return sum(np.sin(2 * np.pi * 50 * k * np.arange(count) / RATE) / k for k in range(1, 8))


def fan(count: int) -> np.ndarray:
    return noise(count, 0.7) * (1 + 0.2 * np.sin(2 * np.pi * 18 * np.arange(count) / RATE)) + 0.3 * hum(count)


def changed(recording: Recording, change: Callable[[np.ndarray], np.ndarray], rate: int = RATE) -> Recording:
    rows = np.float32(resample_poly(change(recording.rows[:, 0]), rate, RATE))
    rows = rows.reshape(len(rows), -1)
    return replace(recording, rows=rows, input=Input(rate, rows.shape[1]))


def after(recording: Recording, sound: Callable[[int], np.ndarray]) -> Recording:
    """A minute of `sound` first, which goes on under the speech."""
    rows = np.pad(recording.rows[:, 0], (60 * RATE, 0))
    segments = Segment(0, 60, "sil"), *(Segment(a + 60, b + 60, label) for a, b, label in recording.truth)
    return replace(recording, rows=np.float32(rows + sound(len(rows)))[:, None], segments=segments)


def robustness(model: sba.Model, recordings: list[Recording]) -> None:
    def noisy(slope: float) -> Callable[[np.ndarray], np.ndarray]:
        return lambda x: x + noise(len(x), slope) * x.std() * 10 ** (-15 / 20)

    def echoing(seconds: float, direct: float) -> Callable[[np.ndarray], np.ndarray]:
        return lambda x: fftconvolve(x, room(RATE, seconds, direct, rng))[: len(x)]

    conditions = {
        "as recorded": (np.asarray,),
        **{f"at {rate / 1000:g} kHz": (np.asarray, rate) for rate in (8000, 22050, 44100, 96000)},
        "in stereo": (lambda x: np.column_stack([x, x / 2]),),
        "30 dB quieter, in 16 bits": (lambda x: np.round(x * 10**-1.5 * 2**15) / 2**15,),
        "with a DC offset of 0.2": (lambda x: x + 0.2,),
        **{f"{name} noise at 15 dB SNR": (noisy(s),) for name, s in (("white", 0), ("pink", 0.5), ("brown", 1))},
        **{f"an echo of {s} s, {db} dB below the direct sound": (echoing(s, db),) for s, db in ((0.3, 6), (0.3, 0))},
    }
    print("\n| `english/test` | PER |\n|---|--:|")
    for name, how in conditions.items():
        print(f"| {name} | {evaluate(model, [changed(r, *how) for r in recordings])['label_error_rate']:.1%} |")
    print("\n| a minute of | phonemes in it: alone, at -60, -40 and -20 dB | after speech |\n|---|--:|--:|")
    for name, sound in {"digital zero": np.zeros, "hiss": lambda n: noise(n, 0), "hum": hum, "a fan": fan}.items():
        counts = []
        for lead in np.zeros(0), recordings[0].rows[:, 0]:
            for gain in 1e-3, 1e-2, 1e-1:
                recognizer = sba.Recognizer(model, RATE)
                events = recognizer.push(np.append(lead, gain * sound(60 * RATE))) + recognizer.finish()
                counts.append(sum(e.final and e.label != "sil" and e.end > len(lead) / RATE for e in events))
        print(f"| {name} | {', '.join(map(str, counts[:3]))} | {', '.join(map(str, counts[3:]))} |")
    starts = [replace(r, rows=r.rows[: round(s[-1].end * RATE)], segments=s) for r in recordings if (s := r.truth[:7])]
    waits = starts, *([after(r, sound) for r in starts] for sound in (np.zeros, lambda n: 3e-4 * noise(n, 0.5)))
    errors = [f"{evaluate(model, part)['label_error_rate']:.1%}" for part in waits]
    print(
        "\nThe first six phonemes have a PER of {} at once, {} after a minute of zeros, {} after hiss.".format(*errors)
    )


@numba.njit
def _fetch(table: np.ndarray, places: np.ndarray) -> int:
    total = 0
    for place in places:
        total += table[place]
    return total


def kernel(model: sba.Model, recordings: list[Recording]) -> None:
    def cost(work: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
        times = []
        for _ in range(5):
            began, result = time.perf_counter(), work()
            times.append(time.perf_counter() - began)
        return 1e6 * min(times) / (len(samples) / RATE * 120), result

    samples, costs = np.concatenate([r.rows for r in recordings])[: 60 * RATE], {}
    costs["front end"], frames = cost(lambda: model.front.open(Input(RATE, 1)).push(samples))
    costs["projections"], rows = cost(lambda: PoolStream(model.pool).push(frames))
    costs["trees and readout"], scores = cost(lambda: model.score(rows))
    costs["decoder"], _ = cost(lambda: decoder_for(model, model.decoding, 120).push(scores))
    trees, (_, _, table, *_) = model.observations, model.observations.arguments()
    bits = (row[trees.features] > trees.thresholds for row in rows[:: model.pool.stride])
    leaves = np.array([2 ** np.arange(len(trees.features))[::-1] @ each for each in bits])
    places = np.uint32((leaves + np.arange(len(table)) * table.shape[1]) * table.shape[2]).ravel()
    floor = cost(lambda: _fetch(table.ravel(), places))[0]
    print(f"\nµs a frame: {', '.join(f'{name} {spent:.1f}' for name, spent in costs.items())}.")
    print(
        f"The leaves are {table[:, 0].nbytes / 1e3:.0f} kB a row. Only touching their cache lines takes {floor:.1f} µs."
    )
    fresh = numba.jit(**ensemble_scores.targetoptions)(ensemble_scores.py_func)  # cached code cannot be shown
    fresh(rows[:1], trees.arguments(), scores[:1])
    code = next(iter(fresh.inspect_asm().values())).split()
    wide = {name: sum(word.startswith(name) for word in code) for name in ("vcmp", "vpaddw", "vfmadd231ps", "prefetch")}
    print(f"x86 vector instructions in the scoring kernel: {wide}")


def main() -> None:
    parts = {part.__name__: part for part in (lags, robustness, kernel)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--model", default="english")
    arguments = parser.parse_args()
    model, recordings = sba.load(arguments.model), list(read_manifest(arguments.data / "english" / "test.csv"))
    for name in arguments.parts:
        parts[name](model, recordings)


if __name__ == "__main__":
    main()
