"""Rebuild the bundled English model: python tools/build_english.py DATA

DATA is the folder that holds english/train.csv. The test sets are not read.
"""

import argparse
from pathlib import Path

import stream_sba as sba

MOST_BYTES = 10_000_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).parents[1] / "models" / "english.sba")
    arguments = parser.parse_args()
    model = sba.train(
        arguments.data / "english" / "train.csv", progress=True, checkpoint=f"{arguments.output}.checkpoint"
    )
    model.save(arguments.output)
    size = arguments.output.stat().st_size
    print(f"{model}, {size / 1e6:.2f} MB, {model.training}, {model.decoding}")
    if size > MOST_BYTES:
        raise SystemExit(f"{arguments.output} is over {MOST_BYTES / 1e6:g} MB")


if __name__ == "__main__":
    main()
