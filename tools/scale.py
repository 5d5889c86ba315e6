"""From three seconds to a cluster, as Markdown: python tools/scale.py DATA [PART...]

Run it on an idle Linux machine.
"""

import csv
import os
import sys
from pathlib import Path

import numpy as np
import psutil
import soundfile
from processes import cost, dask_cluster, run_parts

import stream_sba as sba
from stream_sba.cluster import executor_for
from stream_sba.executors import LOCAL
from stream_sba.formats.manifest import read_corpus, read_manifest
from stream_sba.progress import quietly
from stream_sba.training.settings import Training
from stream_sba.training.train import train

BARE = "import numba, numpy\n@numba.njit(cache=True)\ndef total(x): return x.sum()\ntotal(numpy.ones(3))\n"


def speech(data: Path) -> np.ndarray:
    return np.concatenate([recording.rows for recording in read_manifest(data / "english" / "test.csv")])


def start(data: Path, scratch: Path) -> None:
    soundfile.write(clip := scratch / "clip.wav", speech(data)[:48_000], 16_000)
    (scratch / "bare.py").write_text(BARE)
    own = {"env": os.environ | {"NUMBA_CACHE_DIR": str(scratch / "cache")}}
    first = cost("recognize", "english", clip, **own).seconds
    runs = [
        (cost("--help"), cost("recognize", "english", clip, **own), cost(scratch / "bare.py", command=[sys.executable]))
        for _ in range(10)
    ]
    helped, ours, bare = np.median(runs, axis=0)[:, 0]
    print("| from the command line | seconds |\n|---|--:|")
    print(f"| `--help` | {helped:.2f} |\n| `recognize english`, 3 s of speech, compiling | {first:.1f} |")
    print(f"| the same from the cache | {ours:.2f} |")
    print(f"| a script that imports numba and makes one cached call | {bare:.2f} (ours is {ours / bare:.2f} of it) |")


def files(data: Path, scratch: Path) -> None:
    samples = speech(data)
    print("| `recognize english` | seconds | peak memory, MB |\n|---|--:|--:|")
    for name, seconds, count in ("10 minutes", 600, 1), ("12 such files", 600, 12), ("10 hours", 36_000, 1):
        with soundfile.SoundFile(file := scratch / "speech.wav", "w", 16_000, 1) as sound:
            for _ in range(seconds // 600):
                sound.write(np.resize(samples, 600 * 16_000))
        print("| {} | {:.1f} | {:.0f} |".format(name, *cost("recognize", "english", *count * [file])), flush=True)


def training(data: Path, scratch: Path) -> None:
    """Ten times `one-speaker` lists each of its recordings ten times. Both get the same number of trees."""
    with (data / "one-speaker" / "train.csv").open() as file:
        rows = [
            [data.absolute() / "one-speaker" / row[key] for key in ("file", "annotation")]
            for row in csv.DictReader(file)
        ]
    with (scratch / "ten.csv").open("w") as file:
        csv.writer(file).writerows([["file", "annotation"], *10 * rows])
    print("| `train` | minutes of audio | trees | seconds | peak memory, MB |\n|---|--:|--:|--:|--:|")
    for name, manifest in (
        ("`one-speaker`", data / "one-speaker" / "train.csv"),
        ("ten times that", scratch / "ten.csv"),
    ):
        seconds, megabytes = cost("train", manifest, "-o", scratch / "model.sba", "--max-trees", 200)
        minutes, trees = (
            sum(r.seconds for r in read_manifest(manifest)) / 60,
            sba.load(scratch / "model.sba").training["trees"],
        )
        print(f"| {name} | {minutes:.0f} | {trees} | {seconds:.0f} | {megabytes:,.0f} |", flush=True)


def cluster(data: Path, scratch: Path) -> None:
    """Bytes are those of the loopback device, so a message through the scheduler counts on both of its legs."""
    folder, settings = data.absolute() / "one-speaker", Training(max_trees=100)
    print("| `one-speaker`, 100 trees | seconds | ms a tree | MB moved a tree | segment error |\n|---|--:|--:|--:|--:|")
    with dask_cluster() as running, executor_for(running.address) as remote:
        for name, executor in ("this machine's two cores", LOCAL), ("two workers on those cores", remote):
            marks, began = {}, os.times().elapsed

            def note(stage: str, done: int, _: int, marks: dict = marks) -> None:
                if stage == "Boosting" and done in (20, 80):
                    marks[done] = 1000 * os.times().elapsed, psutil.net_io_counters(pernic=True)["lo"].bytes_sent / 1e6

            model = train(read_corpus(folder / "train.csv", None, executor, quietly), settings, note, executor)
            seconds, (tree, moved) = os.times().elapsed - began, np.subtract(marks[80], marks[20]) / 60
            error = sba.evaluate(model, folder / "test.csv")["segment_error"]
            print(f"| {name} | {seconds:.0f} | {tree:.0f} | {moved:.1f} | {error:.2%} |", flush=True)


if __name__ == "__main__":
    run_parts(__doc__, start, files, training, cluster)
