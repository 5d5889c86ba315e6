"""Step 3: boosting on the state labels, for as many trees as the validation frames reward."""

from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from stream_sba.boosting.adaboost import Rounds, adaboost
from stream_sba.boosting.binning import bin_edges
from stream_sba.boosting.ensemble import Ensemble
from stream_sba.boosting.joint import Booster
from stream_sba.boosting.stumps import Stumps
from stream_sba.features.pool import Pool
from stream_sba.hmm.topology import Chain, Topology
from stream_sba.kernel import Array, on_all_cores
from stream_sba.progress import Progress
from stream_sba.training.corpus import Corpus, Labeller
from stream_sba.training.drawing import Prototypes, draw
from stream_sba.training.examples import Aligned
from stream_sba.training.sharding import Binning, held_shards

_MOST_ADABOOST_FRAMES = 400_000
_ADABOOST_CHECKS = (64, 128, 256, 512)
_FRAMES_FOR_EDGES = 16_384
_FIRST_CHECK = 100  # trees: fewer lean on too few features, however well they validate
_FIRST_CHECK_AHEAD = 12  # with a head start, which leans on many
_CHECK_GROWTH = 1.25
_PATIENCE = 2  # stop when this many times the best count of trees have brought no gain
_GAIN = 0.003  # in the validation loss. Less than this is chance, or not worth the trees
_RUN = 64  # frames of one class that are judged together, at the most
_SCALES = (1, 0.5, 0.25, 0.12, 0.06, 0.03)


class Alignment(NamedTuple):
    chains: list[Chain]
    training: Aligned
    validation: Aligned
    labeller: Labeller | None = None  # that gave these states, for the recordings beyond the sample

    @property
    def topology(self) -> Topology:
        return Topology.of(self.chains)


def jointly(
    corpus: Corpus,
    pool: Pool,
    targets: Alignment,
    most_trees: int,
    rng: np.random.Generator,
    progress: Progress,
    head_start: Prototypes | None = None,
    most_leaves: float = np.inf,
) -> Ensemble:
    """Grow up to `most_trees` over the whole pool. Without validation examples, grow just that many."""
    edges, topology = bin_edges(draw(pool, targets.training, _FRAMES_FOR_EDGES, None, rng)[0].T), targets.topology
    binning = Binning(pool, edges, topology.states, head_start)
    progress("Boosting", 0, most_trees)
    shards = held_shards(corpus, targets.training, targets.labeller, binning, rng)
    booster = Booster(shards, len(edges), most_trees, rng, most_leaves, corpus.executor)
    held_out = binning.shard(targets.validation, 2**31, None) if targets.validation.examples else None
    best, least, check = (
        np.array(start) for start in (booster.most_trees, np.inf, _FIRST_CHECK_AHEAD if head_start else _FIRST_CHECK)
    )
    for _ in corpus.steps([*booster.state, best, least, check], booster.most_trees):
        booster.add_tree()
        trees = booster.trees
        progress("Boosting", trees, booster.most_trees)
        if held_out and trees in (check, booster.most_trees):
            check[...] = round(check * _CHECK_GROWTH)
            loss, runs = _loss(held_out.scores(booster.news()), held_out.states, topology.first)
            if _better(loss, float(least), runs):
                best[...], least[...] = trees, loss
            elif trees >= _PATIENCE * best:
                break
    progress("Boosting", booster.trees, booster.trees)
    return booster.ensemble(edges, int(best))


def each(
    pool: Pool, targets: Alignment, most_rounds: int, rng: np.random.Generator, progress: Progress
) -> tuple[Stumps, int]:
    """AdaBoost for each state against the rest, cut to the number of rounds that validates best, and that number."""
    topology, training, validation = targets.topology, targets.training, targets.validation
    edges = bin_edges(draw(pool, training, _FRAMES_FOR_EDGES, None, rng)[0].T)
    bins, states = draw(pool, training, _MOST_ADABOOST_FRAMES, edges, rng)
    generators, done = rng.spawn(topology.states), count(1)

    def grow(state: int) -> Rounds:
        found = adaboost(bins, states == state, most_rounds, generators[state])
        progress("AdaBoost", next(done), topology.states)
        return found

    ensembles, best = on_all_cores(grow, range(topology.states)), most_rounds
    if validation.examples:
        columns, truth = draw(pool, validation, _MOST_ADABOOST_FRAMES, None, None)
        rows, least = columns.T.copy(), np.inf
        for rounds in sorted({most_rounds, *(n for n in _ADABOOST_CHECKS if n < most_rounds)}):
            loss, runs = _loss(Stumps.of(ensembles, rounds, edges).score(rows), truth, topology.first)
            if _better(loss, least, runs):
                best, least = rounds, loss
    return Stumps.of(ensembles, best, edges), best


def _better(loss: float, least: float, runs: int) -> bool:
    return loss < least - max(_GAIN, 0.5 / runs)  # among few runs, half a run's gain is chance too


def _loss(scores: Array, states: Array, first: Array) -> tuple[float, int]:
    """The Brier score of runs of frames of one class, at the best of some scales, and the count of runs.

    Judged frame by frame, boosting would stop while errors are still falling: late trees add some noise to each
    frame, but it cancels over a segment.
    """
    classes = np.searchsorted(first, states, side="right") - 1
    changes = np.flatnonzero(np.diff(classes, prepend=-1, append=-1))
    starts = np.concatenate([np.arange(a, b, _RUN) for a, b in pairwise(changes)])
    evidence = np.add.reduceat(np.maximum.reduceat(scores, first[:-1], axis=1), starts, axis=0)
    evidence -= evidence.max(axis=1, keepdims=True)
    losses = []
    for scale in _SCALES:
        error = np.exp(np.maximum(scale * evidence, -30))
        error /= error.sum(axis=1, keepdims=True)
        error[np.arange(len(starts)), classes[starts]] -= 1
        losses.append(float((error**2).sum()) / len(starts))
    return min(losses), len(starts)
