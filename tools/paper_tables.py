"""Both of the paper's tables and its diagnostics, as Markdown: python tools/paper_tables.py DATA [--seeds N]

Needs the `benchmark` extra. Each core trains one model at a time, and each run is logged to standard error.
"""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gait_peers
import numpy as np

from stream_sba.evaluation.cross_validation import folds
from stream_sba.evaluation.diagnostics import diagnose
from stream_sba.evaluation.evaluate import evaluate
from stream_sba.formats.manifest import read_manifest
from stream_sba.recording import Recording
from stream_sba.training import methods
from stream_sba.training.settings import Training
from stream_sba.training.train import prepare, train

OURS = {
    "AdaBoost only": {"method": "adaboost"},
    "HMM, one Gaussian": {"method": "hmm", "gaussians": 1},
    "HMM, tuned": {"method": "hmm"},
    "Boosted HMM": {"method": "boosted-hmm"},
    "SBA": {"method": "paper"},
    "default": {},
}
PEERS = {
    "1-NN DTW": gait_peers.dtw,
    "BML": gait_peers.bml,
    "MixCML": gait_peers.mix_cml,
    "BoostML": gait_peers.boost_ml,
}
GAIT = "runners/angles"
COLUMNS = {
    "one-speaker": list(OURS),
    "lips": list(OURS),
    GAIT: ["1-NN DTW", "HMM, one Gaussian", "HMM, tuned", "BML", "MixCML", "BoostML", "Boosted HMM", "SBA", "default"],
}
# What Yin, Essa and Rehg report on their own data. They have one HMM column.
PUBLISHED = {
    "lips": {"AdaBoost only": 60.18, "HMM, one Gaussian": 50.36, "Boosted HMM": 42.56, "SBA": 34.16},
    "one-speaker": {"AdaBoost only": 39.69, "HMM, one Gaussian": 32.30, "Boosted HMM": 26.54, "SBA": 19.65},
    GAIT: {"1-NN DTW": 8.38, "HMM, one Gaussian": 11.50, "BML": 10.13, "MixCML": 4.00, "BoostML": 11.87}
    | {"Boosted HMM": 5.93, "SBA": 3.44},
}
DIAGNOSED = {"HMM, one Gaussian": "before", "SBA": "after, `paper`", "default": "after, default"}
MEASURES = ("distance", "margin", "kurtosis", "rayleigh")


def peer_error(column: str, training: list[Recording], test: list[Recording], seed: int) -> float:
    """The setting is chosen with one training speed left out. The HMMs get the features of ours."""
    job = prepare(training, Training(seed=seed), augmented=False)
    pools = methods.pools_of(job)
    pool, length = pools.plain if column == "1-NN DTW" else pools.core(job.training, job.rng), round(job.front.rate)
    spread = np.concatenate([pool.compute(example.frames) for example in job.training]).std(axis=0, dtype=float)

    def windows(recordings: list[Recording], step: int) -> tuple[np.ndarray, np.ndarray]:
        parts = [
            (r.rows[at : at + length], r.label) for r in recordings for at in range(0, len(r.rows) - length + 1, step)
        ]
        features = np.nan_to_num([pool.compute(job.front.open(recordings[0].input).push(rows)) for rows, _ in parts])
        return features / spread, np.array([job.labels.index(label) for _, label in parts])

    def errors(known: list[Recording], unknown: list[Recording]) -> dict[tuple, float]:
        step = length // 5 if column == "1-NN DTW" else length  # a neighbour must start at the same phase of the stride
        rows, truth = windows(unknown, length)
        found = PEERS[column](*windows(known, step), rows, np.random.default_rng(seed))
        return {setting: float(np.mean(predicted != truth)) for setting, predicted in found}

    validation = errors(*list(folds(training))[seed % 2])
    return errors(training, test)[min(validation, key=validation.get)]


def cell(data: Path, name: str, column: str, seed: int) -> dict[str, float]:
    if name == GAIT:
        splits = list(folds(list(read_manifest(data / f"{name}.csv"))))
    else:
        splits = [[list(read_manifest(data / name / f"{part}.csv")) for part in ("train", "test")]]
    runs = []
    for training, test in splits:
        if column in PEERS:
            runs.append({"error": peer_error(column, training, test, seed)})
            continue
        model = train(training, Training(seed=seed, **OURS[column]))
        runs.append({"error": evaluate(model, test, window=1 if name == GAIT else None, reject=False)["segment_error"]})
        runs[-1] |= diagnose(model, test) if column in DIAGNOSED else {}
    result = {key: float(np.mean([run[key] for run in runs])) for key in runs[0]}
    print(name, column, seed, result, file=sys.stderr, flush=True)
    return result


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |")


def show(results: dict[tuple[str, str], list[dict[str, float]]], names: list[str]) -> None:
    for table in filter(None, ([name for name in names if name != GAIT], [name for name in names if name == GAIT])):
        columns = COLUMNS[table[0]]
        row("error, %", *columns)
        row("---", *["--:"] * len(columns))
        for name in table:
            errors = [[100 * run["error"] for run in results[name, column]] for column in columns]
            row(f"`{name}`", *(f"{np.mean(found):.1f} ± {np.ptp(found) / 2:.1f}" for found in errors))
            row("the paper's", *(f"{PUBLISHED[name][c]:.2f}" if c in PUBLISHED[name] else "" for c in columns))
        print()
    row("set", "boosting", "distance D", "margin M", "kurtosis", "Rayleigh quotient")
    row("---", "---", *["--:"] * len(MEASURES))
    for name in names:
        for column, stage in DIAGNOSED.items():
            row(f"`{name}`", stage, *(f"{np.mean([run[m] for run in results[name, column]]):.2f}" for m in MEASURES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(COLUMNS), choices=list(COLUMNS))
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    os.environ.update(dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    cells = [(name, column) for name in arguments.sets for column in COLUMNS[name]]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as workers:
        seeds = [
            {key: workers.submit(cell, arguments.data, *key, seed) for key in cells} for seed in range(arguments.seeds)
        ]
        show({key: [jobs[key].result() for jobs in seeds] for key in cells}, arguments.sets)


if __name__ == "__main__":
    main()
