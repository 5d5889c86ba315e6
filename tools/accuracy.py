"""Error rates and training times on the reference data, as a Markdown table: python tools/accuracy.py DATA [SET...]

Every model is trained with default settings through the command line, so the times include start-up and reading.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import stream_sba as sba
from stream_sba.evaluation.folding import fold
from stream_sba.formats.manifest import read_manifest

SETS = ("english", "one-speaker", "lips", "activity", "digits", "runners", "walkers")


def report(name: str, method: str, model: str | Path, manifest: Path, seconds: str) -> None:
    result = sba.evaluate(sba.load(model), manifest)
    rates = " | ".join(f"{result[key]:.1%}" for key in ("segment_error", "label_error_rate", "frame_error"))
    print(f"| `{name}` | {method} | {result['segments']} | {rates} | {seconds} |", flush=True)


def boundaries(manifest: Path) -> str:
    """Of forced alignment. Pauses are left out of what it is told, as a user would leave them out."""
    model, errors = sba.load("english"), []
    for recording in read_manifest(manifest):
        truth = [segment for segment in fold(recording.truth, model.labels) if segment.label != "sil"]
        found = [event for event in sba.align(model, recording, [s.label for s in truth]) if event.label != "sil"]
        errors += [abs(event.start - segment.start) for event, segment in zip(found, truth, strict=True)]
    within = ", ".join(f"{np.mean(np.array(errors) <= ms / 1000):.1%} within {ms} ms" for ms in (20, 50))
    return f"Aligned starts of {len(errors)} phonemes are off by {1000 * np.mean(errors):.1f} ms on average: {within}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS)
    arguments = parser.parse_args()
    print("| test set | model | segments | segment error | label error rate | frame error | training |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in arguments.sets:
        folder = arguments.data / name
        if name == "english":
            for test in ("test", "test-other", "test-timit"):
                report(f"english/{test}", "bundled", "english", folder / f"{test}.csv", "")
            continue
        for method in "boosted", "hmm":
            with tempfile.TemporaryDirectory() as scratch:
                model, began = Path(scratch) / "model.sba", time.perf_counter()
                command = ["train", str(folder / "train.csv"), "-o", str(model), "--method", method]
                subprocess.run([sys.executable, "-m", "stream_sba", *command], check=True, capture_output=True)
                report(name, method, model, folder / "test.csv", f"{time.perf_counter() - began:.0f} s")
    if "english" in arguments.sets:
        print(f"\n{boundaries(arguments.data / 'english' / 'test-timit.csv')}")


if __name__ == "__main__":
    main()
