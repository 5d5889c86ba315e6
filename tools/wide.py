"""Made-up inputs at the corners of what users bring, through each interface: python tools/wide.py DATA [PART...]

The peer is hmmlearn, with one Gaussian a state. It only scores features that are ready: it decodes nothing.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from load import serving
from processes import cost, run_parts
from threadpoolctl import threadpool_limits

import stream_sba as sba
from stream_sba.evaluation.evaluate import evaluate
from stream_sba.evaluation.folding import fold
from stream_sba.formats.manifest import read_manifest
from stream_sba.recording import Input, Recording, Segment

MOST_VALUES, MOST_FRAMES = 50_000_000, 250_000  # of a long input, which otherwise lasts two hours


class Case(NamedTuple):
    channels: int
    classes: int
    rate: int
    timed: bool

    def __str__(self) -> str:
        return f"{self.channels} | {self.classes}{', timed' * self.timed} | {self.rate}"

    def take(self, label: int, rng: np.random.Generator) -> np.ndarray:
        """About a second of waves of the class's own, in noise."""
        own, turn = np.random.default_rng(label), np.linspace(0, 2 * np.pi, round(self.rate * rng.uniform(0.8, 1.2)))
        waves = np.sin(turn[:, None] * own.uniform(0.5, 4, self.channels) + own.uniform(0, 7, self.channels))
        return np.float32(waves + rng.normal(0, 0.5, waves.shape))

    def recordings(self, rng: np.random.Generator, each: int) -> tuple[list[np.ndarray], list]:
        order = np.concatenate([rng.permutation(self.classes) for _ in range(each)])
        takes = [self.take(label, rng) for label in order]
        if not self.timed:
            return takes, list(map(str, order))
        parts = np.array_split(np.arange(len(order)), 10)
        ends = [np.cumsum([0, *(len(takes[i]) for i in part)]) / self.rate for part in parts]
        labels = [list(zip(t, t[1:], map(str, order[part]), strict=False)) for t, part in zip(ends, parts, strict=True)]
        return [np.concatenate([takes[i] for i in part]) for part in parts], labels

    def error(self, model: sba.Model, rng: np.random.Generator) -> float:
        """On 200 new takes or more, given their boundaries."""
        recordings = []
        for rows, truth in zip(*self.recordings(rng, 1 + 200 // self.classes), strict=True):
            labels = (None, tuple(Segment(*each) for each in truth)) if self.timed else (truth, None)
            recordings.append(Recording("", rows, Input(self.rate, self.channels), "channels", *labels))
        return evaluate(model, recordings, reject=False)["segment_error"]


CASES = [
    *(Case(channels, 2, rate, False) for channels in (1, 500) for rate in (30, 1000)),
    *(Case(8, 500, 30, timed) for timed in (False, True)),
    Case(8, 10, 1000, True),
]


def seconds_of[Result](work: Callable[[], Result]) -> tuple[float, Result]:
    began, result = time.perf_counter(), work()
    return time.perf_counter() - began, result


def corner(case: Case, scratch: Path) -> list[str]:
    rng = np.random.default_rng(0)
    data, (takes, _) = case.recordings(rng, 5 if case.classes > 100 else 10), case.recordings(rng, 10)
    training, model = seconds_of(lambda: sba.train(*data, rate=case.rate, progress=False))
    model.save(file := scratch / "case.sba")
    frames = min(7200 * case.rate, MOST_VALUES // case.channels, MOST_FRAMES)
    long = np.resize(np.concatenate(takes), (frames, case.channels))
    np.save(scratch / "long.npy", long), np.save(scratch / "short.npy", short := long[: 3 * case.rate])
    plain = sba.train(*data, rate=case.rate, method="hmm", gaussians=1, progress=False)
    hmms, features = sba.to_hmmlearn(plain).values(), plain.features(long[:2000])
    with threadpool_limits(1):
        sba.Recognizer(model).push(short)
        recognizer = sba.Recognizer(model)
        whole = seconds_of(lambda: sba.Recognizer(model).push(long))[0] / frames
        single = seconds_of(lambda: [recognizer.push(row) for row in long[:2000]])[0] / 2000
        peer = min(seconds_of(lambda: [hmm.score(features) for hmm in hmms])[0] for _ in range(2)) / 2000
        peer_single = seconds_of(lambda: [hmm.score(row[None]) for row in features[:5] for hmm in hmms])[0] / 5
    inputs = [(scratch / f"{name}.npy", "--rate", case.rate) for name in ("short", "long")]
    commands = [cost("recognize", file, *given).seconds for given in inputs]
    with serving(file) as server:
        wire = cost("send", *inputs[1], "--speed", 0, "--model", "case", "--frames", server.frames).seconds
    ours = [f"{1e6 * a:,.1f} ({b / a:,.1f}×)" for a, b in ((single, peer_single), (whole, peer))]  # noqa: RUF001
    times = (f"{seconds:.1f}" for seconds in (whole * frames, commands[1], wire))
    return [
        f"{case.error(model, rng):.1%} ({case.error(plain, rng):.1%})",
        f"{training:.1f}",
        *ours,
        f"{commands[0]:.1f}",
        f"{frames / case.rate / 60:.0f}",
        *times,
    ]


def corners(_: Path, scratch: Path) -> None:
    sba.train(*CASES[0].recordings(np.random.default_rng(0), 5), rate=30, progress=False)  # loads the kernels
    speeds = "µs a frame, one at a time | µs a frame, all at once"
    print(
        f"| channels | classes | Hz | error | training, s | {speeds} | `recognize` of 3 s | long input, minutes ",
        end="",
    )
    print(f"| Python, s | `recognize`, s | `send`, s |\n|{12 * '--:|'}")
    for case in CASES:
        print(f"| {case} | {' | '.join(corner(case, scratch))} |", flush=True)


def commands(data: Path, scratch: Path) -> None:
    """The other commands on speech, beside `recognize`."""
    spoken, labels = list(read_manifest(data / "english" / "test.csv")), sba.load("english").labels
    columns = []
    for some in spoken[:1], spoken:
        soundfile.write(sound := scratch / "speech.wav", np.concatenate([r.rows for r in some]), 16_000)
        starts = np.cumsum([0, *(r.seconds for r in some)])
        truth = [
            (at + a, at + b, label)
            for r, at in zip(some, starts, strict=False)
            for a, b, label in fold(r.truth, labels)
        ]
        (scratch / "speech.txt").write_text("".join("{:.4f}\t{:.4f}\t{}\n".format(*segment) for segment in truth))
        (manifest := scratch / "speech.csv").write_text("file,annotation\nspeech.wav,speech.txt\n")
        calls = {
            "recognize": ("recognize", "english", sound),
            "recognize --format textgrid": ("recognize", "english", sound, "--format", "textgrid"),
            "weights": ("weights", "english", sound),
            "align": ("align", "english", sound, *(label for *_, label in truth)),
            "evaluate": ("evaluate", "english", manifest),
            "evaluate --report": ("evaluate", "english", manifest, "--report", scratch / "report.html"),
            "inspect": ("inspect", "english"),
        }
        columns.append((starts[-1], {name: min(cost(*call) for _ in range(2)) for name, call in calls.items()}))
    print(
        f"| seconds and MB for | {' | '.join(f'{seconds:.0f} s of speech' for seconds, _ in columns)} |\n|---|--:|--:|"
    )
    for name in calls:
        print(f"| `{name}` | {' | '.join('{:.1f}, {:.0f}'.format(*found[name]) for _, found in columns)} |")


if __name__ == "__main__":
    run_parts(__doc__, corners, commands)
