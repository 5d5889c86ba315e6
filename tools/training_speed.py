"""Training beside its peers on `one-speaker`: python tools/training_speed.py DATA [boosters] [hmms]

Needs the `benchmark` extra. Every contender gets the same frames, one thread, and is timed in CPU seconds.
`boosters` gives each library ten minutes: two to choose among three settings on a validation split, and eight to train.
"""

import argparse
import logging
import multiprocessing
import os
import pickle
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from stream_sba.boosting.binning import BINS, bin_edges, bin_rows
from stream_sba.boosting.joint import Booster
from stream_sba.boosting.shard import Shard
from stream_sba.features.audio import Audio
from stream_sba.formats.manifest import read_manifest
from stream_sba.hmm.mixtures import Mixtures
from stream_sba.hmm.recursions import class_log_likelihoods
from stream_sba.hmm.topology import Topology
from stream_sba.progress import quietly
from stream_sba.training.drawing import draw
from stream_sba.training.examples import Aligned, classes_of, make_example
from stream_sba.training.hmms import Segments
from stream_sba.training.pools import Pools

TRIAL_SECONDS, FINAL_SECONDS = 40, 480
SCALE = 0.3  # of frame scores against the class priors, for all contenders
GAUSSIANS = 8

Curve = Iterator[tuple[float, np.ndarray]]  # CPU seconds so far, and the states' logits for the frames to score


class Labelled(NamedTuple):
    rows: np.ndarray
    spans: np.ndarray  # without silence


class Task(NamedTuple):
    bins: np.ndarray  # (n, features), shuffled
    states: np.ndarray
    topology: Topology
    priors: np.ndarray  # of the classes, in logs
    validation: Labelled
    test: Labelled

    def error(self, logits: np.ndarray, labelled: Labelled) -> float:
        scores = np.float32(SCALE * (log_softmax(logits, axis=1) - np.log(np.bincount(self.states))))
        return segment_error(lambda a, b: class_log_likelihoods(self.topology, scores[a:b]), self.priors, labelled)


def segment_error(likelihoods: Callable[[int, int], np.ndarray], priors: np.ndarray, labelled: Labelled) -> float:
    return float(np.mean([(likelihoods(a, b) + priors).argmax() != c for a, b, c in labelled.spans]))


class Corpus:
    def __init__(self, data: Path) -> None:
        train, test = (list(read_manifest(data / "one-speaker" / f"{name}.csv")) for name in ("train", "test"))
        (self.labels, classes), front = classes_of(train), Audio.fit(train)
        train, self.test = ([make_example(r, 0, front, classes) for r in part] for part in (train, test))
        self.training, self.validation = [e for i, e in enumerate(train) if i % 12], train[::12]
        self.rng = np.random.default_rng(0)
        self.pools = Pools.fit(self.training, front, timed=True)
        self.core = self.pools.core(self.training, self.rng)
        self.segments = Segments(self.training, self.core.compute, self.labels)
        self.priors = np.log([len(segments) for segments in self.segments.features])
        self.priors[self.labels.index("sil")] = -np.inf

    def joined(self, examples: list, compute: Callable) -> Labelled:
        starts = np.cumsum([0, *(len(example.frames) for example in examples)])
        spans = np.concatenate([e.spans + np.array([at, at, 0]) for e, at in zip(examples, starts, strict=False)])
        return Labelled(
            np.concatenate([compute(e.frames) for e in examples]), spans[self.priors[spans[:, 2]] > -np.inf]
        )

    def task(self) -> Task:
        hmms = self.segments.fit_hmms(4, quietly, "timed")
        aligned = Aligned(self.training, self.segments.label_states(hmms))
        pool = self.pools.wide(*aligned, self.rng, quietly)
        edges = bin_edges(draw(pool, aligned, 16_384, None, self.rng)[0].T)
        bins, states = draw(pool, aligned, 10**9, edges, self.rng)
        scored = (
            self.joined(part, lambda f: bin_rows(pool.compute(f), edges)) for part in (self.validation, self.test)
        )
        return Task(bins.T.copy(), states, Topology.of([hmm.chain for hmm in hmms]), self.priors, *scored)


class Stopwatch:
    def __init__(self, seconds: float) -> None:
        self._began, self._limit, self.laps = time.process_time(), seconds, []

    def over(self) -> bool:
        self.laps.append(time.process_time() - self._began)
        return self.laps[-1] > self._limit

    def stages(self, logits: Callable[[int, int], np.ndarray]) -> Curve:
        """Scoring comes afterwards, and is not timed."""
        total, before = 0, 0
        for stop in np.unique(np.geomspace(1, len(self.laps), 40).round().astype(int)).tolist():
            total, before = total + logits(before, stop), stop
            yield self.laps[stop - 1], total


def lightgbm(task: Task, rows: np.ndarray, seconds: float, setting: tuple) -> Curve:
    import lightgbm

    rate, leaves, columns = setting
    options = {"objective": "multiclass", "num_class": task.topology.states, "num_threads": 1, "verbose": -1}
    options |= {"learning_rate": rate, "num_leaves": leaves, "feature_fraction": columns, "max_bin": BINS + 1}
    options |= {
        "lambda_l2": 10,
        "bagging_fraction": 0.3,
        "bagging_freq": 1,
        "force_col_wise": True,
        "max_delta_step": 3,
    }
    data = lightgbm.Dataset(np.float32(task.bins), task.states, params=options).construct()
    booster, watch = lightgbm.Booster(options, data), Stopwatch(seconds)
    while not (booster.update(), watch.over())[1]:
        pass
    rows = np.float32(rows)
    return watch.stages(lambda a, b: booster.predict(rows, a, b - a, raw_score=True, num_threads=1))


def xgboost(task: Task, rows: np.ndarray, seconds: float, setting: tuple) -> Curve:
    import xgboost

    rate, depth, columns = setting
    options = {"objective": "multi:softprob", "num_class": task.topology.states, "nthread": 1, "max_bin": BINS}
    options |= {"eta": rate, "max_depth": depth, "colsample_bytree": columns, "lambda": 10, "max_delta_step": 3}
    data = xgboost.QuantileDMatrix(task.bins, task.states, max_bin=BINS, nthread=1)
    booster, watch = xgboost.Booster(options | {"subsample": 0.5}, [data]), Stopwatch(seconds)
    while not (booster.update(data, len(watch.laps)), watch.over())[1]:
        pass
    zero = np.zeros((len(rows), task.topology.states), np.float32)  # the intercept counts only in the first stage
    scoring = partial(booster.inplace_predict, rows, predict_type="margin")
    return watch.stages(lambda a, b: scoring(iteration_range=(a, b), base_margin=zero if a else None))


def catboost(task: Task, rows: np.ndarray, seconds: float, setting: tuple) -> Curve:
    import catboost

    rate, depth, columns = setting
    data, scored = catboost.Pool(np.float32(task.bins), task.states), catboost.Pool(np.float32(rows))
    data.quantize(border_count=BINS - 1)
    options = {"learning_rate": rate, "depth": depth, "rsm": columns, "l2_leaf_reg": 10, "thread_count": 1}
    options |= {"bootstrap_type": "Bernoulli", "subsample": 0.3, "allow_writing_files": False, "verbose": False}
    booster = catboost.CatBoostClassifier(100_000, loss_function="MultiClass", **options)
    watch = Stopwatch(seconds)

    class Limit:
        def after_iteration(self, _: object) -> bool:
            return not watch.over()

    booster.fit(data, callbacks=[Limit()])
    return watch.stages(lambda a, b: booster.predict(scored, "RawFormulaVal", a, b, thread_count=1))


def ours(task: Task, rows: np.ndarray, seconds: float, _: tuple) -> Curve:
    for most in (1, 2000):  # the first pass loads the kernels
        shards = [Shard(task.bins.T.copy(), task.states, task.topology.states)]
        watch, booster = Stopwatch(seconds), Booster(shards, task.bins.shape[1], most, np.random.default_rng(0))
        while booster.trees < most and not (booster.add_tree(), watch.over())[1]:
            pass
    edges = np.tile(np.arange(BINS - 1, dtype=np.float32) + 0.5, (rows.shape[1], 1))
    priors = np.log(np.bincount(task.states))
    for trees in np.unique(np.geomspace(10, booster.trees, 40).astype(int)):
        yield watch.laps[trees - 1], booster.ensemble(edges, trees).score(np.float32(rows)) + priors


SETTINGS = {  # the learning rate, the size of a tree, and the share of the features that it sees
    lightgbm: [(0.15, 31, 0.1), (0.3, 15, 0.1), (0.3, 15, 0.25)],
    xgboost: [(0.3, 6, 0.1), (0.6, 4, 0.1), (0.6, 5, 0.25)],
    catboost: [(0.3, 7, 0.1), (0.6, 6, 0.1), (1.0, 7, 0.1)],
    ours: [()],
}
if not find_spec("catboost"):
    del SETTINGS[catboost]


def race(contender: Callable, path: Path) -> tuple[tuple, list[tuple[float, float]]]:
    task, settings = pickle.loads(path.read_bytes()), SETTINGS[contender]

    def tried(setting: tuple) -> float:
        *_, (_, logits) = contender(task, task.validation.rows, TRIAL_SECONDS, setting)
        return task.error(logits, task.validation)

    best = min(settings, key=tried) if len(settings) > 1 else settings[0]
    curve = contender(task, task.test.rows, FINAL_SECONDS, best)
    return best, [(seconds, task.error(logits, task.test)) for seconds, logits in curve]


def boosters(corpus: Corpus, workers: ProcessPoolExecutor, scratch: Path) -> None:
    (path := scratch / "task").write_bytes(pickle.dumps(task := corpus.task()))
    print(f"{task.bins.shape[0]:,} frames, {task.bins.shape[1]} features, {task.topology.states} states\n", flush=True)
    results = dict(zip(SETTINGS, workers.map(race, SETTINGS, [path] * len(SETTINGS)), strict=True))
    print("| booster | setting | best segment error | reached after | ours reached it after | times sooner |")
    print("|---|---|--:|--:|--:|--:|")
    for contender, (setting, curve) in results.items():
        seconds, error = min(curve, key=lambda point: point[::-1])
        mine = next((at for at, found in results[ours][1] if found <= error), None)
        against = "| " if contender is ours else f"{mine:.1f} s | {seconds / mine:.1f}" if mine else "never | "
        print(f"| {contender.__name__} | {setting or ''} | {error:.1%} | {seconds:.0f} s | {against} |", flush=True)


def our_hmms(data: Path) -> tuple[float, float]:
    corpus = Corpus(data)
    corpus.segments.fit_hmms(1, quietly, "timed")  # loads the kernels
    began = time.process_time()
    hmms = corpus.segments.fit_hmms(GAUSSIANS, quietly, "timed")
    seconds, test = time.process_time() - began, corpus.joined(corpus.test, corpus.core.compute)
    topology = Topology.of([hmm.chain for hmm in hmms])
    scores = np.float32(SCALE) * Mixtures.join([hmm.mixtures for hmm in hmms]).score(test.rows)
    return seconds, segment_error(lambda a, b: class_log_likelihoods(topology, scores[a:b]), corpus.priors, test)


def hmmlearn_hmms(data: Path) -> tuple[float, float]:
    """Its default of up to ten passes. Its HMMs are scored by our recursions, which equal its own."""
    from hmmlearn.hmm import GMMHMM

    from stream_sba.hmm.topology import Chain, left_to_right

    warnings.simplefilter("ignore")
    logging.disable()
    corpus, chains, mixtures, seconds = Corpus(data), [], [], 0.0
    for segments in corpus.segments.features:
        frames, chain = np.float64(np.concatenate(segments)), left_to_right(3)
        count = min(GAUSSIANS, max(1, len(frames) // 180))  # as ours, which splits only what has frames enough
        hmm = GMMHMM(3, count, covars_prior=-0.5, covars_weight=frames.var(axis=0), init_params="mcw", random_state=0)
        hmm.weights_prior, hmm.transmat_prior, hmm.means_weight = 1.1, 1 + 0.1 * (chain.transitions > 0), 1e-3
        hmm.startprob_, hmm.transmat_ = chain.start, chain.transitions / chain.transitions.sum(axis=1, keepdims=True)
        began = time.process_time()
        hmm.fit(frames, [len(segment) for segment in segments])
        seconds += time.process_time() - began
        chains.append(Chain(hmm.startprob_, hmm.transmat_, np.ones(3)))
        parts = hmm.weights_.ravel(), *(part.reshape(3 * count, -1) for part in (hmm.means_, hmm.covars_))
        mixtures.append(Mixtures(np.arange(4, dtype=np.int32) * count, *parts))
    test, topology = corpus.joined(corpus.test, corpus.core.compute), Topology.of(chains)
    scores = np.float32(SCALE) * Mixtures.join(mixtures).score(test.rows)
    return seconds, segment_error(lambda a, b: class_log_likelihoods(topology, scores[a:b]), corpus.priors, test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["boosters", "hmms"])
    arguments = parser.parse_args()
    os.environ.update(dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(mp_context=context) as workers, tempfile.TemporaryDirectory() as scratch:
        if "boosters" in arguments.parts:
            boosters(Corpus(arguments.data), workers, Path(scratch))
        if "hmms" in arguments.parts:
            jobs = [workers.submit(job, arguments.data) for job in (our_hmms, hmmlearn_hmms)]
            (mine, error), (theirs, their_error) = (job.result() for job in jobs)
            print(f"\n| HMMs of 3 states and {GAUSSIANS} Gaussians | segment error | fitting | as a multiple of ours |")
            print(f"|---|--:|--:|--:|\n| ours | {error:.1%} | {mine:.1f} s | 1 |")
            print(f"| hmmlearn | {their_error:.1%} | {theirs:.0f} s | {theirs / mine:.0f} |")


if __name__ == "__main__":
    main()
