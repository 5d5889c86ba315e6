"""Step 3: boosting on the state labels, for as many trees as the validation frames reward."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from stream_sba.boosting.adaboost import Rounds, adaboost
from stream_sba.boosting.binning import bin_edges, bin_rows
from stream_sba.boosting.ensemble import Ensemble
from stream_sba.boosting.joint import STEP, Booster, Frames
from stream_sba.boosting.stumps import Stumps
from stream_sba.features.pool import Pool, PoolStream
from stream_sba.hmm.topology import Topology
from stream_sba.kernel import Array, on_all_cores
from stream_sba.likeness import Likeness
from stream_sba.progress import Progress
from stream_sba.training.examples import Example

_MOST_FRAMES = 3_000_000
_MOST_ADABOOST_FRAMES = 400_000
_ADABOOST_CHECKS = (64, 128, 256, 512)
_FRAMES_FOR_EDGES = 16_384
_BLOCK = 4096
_FIRST_CHECK = 100  # trees: fewer lean on too few features, however well they validate
_FIRST_CHECK_AHEAD = 12  # with a head start, which leans on many
_CHECK_GROWTH = 1.25
_PATIENCE = 2  # stop when this many times the best count of trees have brought no gain
_GAIN = 0.003  # in the validation loss. Less than this is chance, or not worth the trees
_RUN = 64  # frames of one class that are judged together, at the most
_SCALES = (1, 0.5, 0.25, 0.12, 0.06, 0.03)


class Aligned(NamedTuple):
    """Examples, and for each the state of every frame, or -1."""

    examples: Sequence[Example]
    states: Sequence[Array]


class Prototypes(NamedTuple):
    features: Array  # RAW, for the end of a pool
    likeness: Likeness


def jointly(
    pool: Pool,
    topology: Topology,
    training: Aligned,
    validation: Aligned,
    most_trees: int,
    rng: np.random.Generator,
    progress: Progress,
    head_start: Prototypes | None = None,
    most_leaves: float = np.inf,
) -> Ensemble:
    """Grow up to `most_trees` over the whole pool. Without validation examples, grow just that many."""
    edges = bin_edges(draw(pool, training, _FRAMES_FOR_EDGES, None, rng)[0].T)

    def frames_of(aligned: Aligned, order: np.random.Generator | None) -> Frames:
        columns, states = draw(pool, aligned, _MOST_FRAMES, edges, order, head_start)
        return Frames(columns[: len(edges)], states, columns[len(edges) :] if head_start else None)

    booster = Booster(frames_of(training, rng), topology.states, most_trees, rng, most_leaves)
    held_out = frames_of(validation, None) if validation.examples else None
    followed = booster.follow(held_out) if held_out else []
    best, least, check = booster.most_trees, np.inf, _FIRST_CHECK_AHEAD if head_start else _FIRST_CHECK
    while booster.trees < booster.most_trees:
        booster.add_tree()
        trees = booster.trees
        progress("Boosting", trees, booster.most_trees)
        if held_out and trees in (check, booster.most_trees):
            check = round(check * _CHECK_GROWTH)
            loss, runs = _loss(booster.scores(followed), held_out.states, topology.first)
            if _better(loss, least, runs):
                best, least = trees, loss
            elif trees >= _PATIENCE * best:
                break
    progress("Boosting", booster.trees, booster.trees)
    return booster.ensemble(edges, best)


def each(
    pool: Pool,
    topology: Topology,
    training: Aligned,
    validation: Aligned,
    most_rounds: int,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Stumps, int]:
    """AdaBoost for each state against the rest, cut to the number of rounds that validates best, and that number."""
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


def draw(
    pool: Pool,
    aligned: Aligned,
    most: int,
    edges: Array | None,
    rng: np.random.Generator | None,
    head_start: Prototypes | None = None,
) -> tuple[Array, Array]:
    """Up to `most` labelled frames, shuffled by any `rng`: features (features, n), binned by any `edges`, and states.

    Any `head_start` follows the features, as steps below 0.
    Features are computed a block at a time, so that the whole pool never exists as floats.
    """
    states = np.concatenate(aligned.states)
    labelled = np.flatnonzero(states >= 0)
    chosen = (rng.permutation(labelled) if rng else labelled)[:most]
    places = np.full(len(states), -1)
    places[chosen] = np.arange(len(chosen))
    width, more = len(pool.features), len(head_start.likeness.standing) if head_start else 0
    out = np.empty((len(chosen), width + more), np.float32 if edges is None else np.uint8)
    pool = replace(pool, features=np.concatenate([pool.features, head_start.features])) if head_start else pool

    def fill(job: tuple[Example, Array]) -> None:
        example, left = job
        stream = PoolStream(pool)
        for at in range(0, len(example.frames) + _BLOCK, _BLOCK):
            rows = stream.push(example.frames[at : at + _BLOCK]) if at < len(example.frames) else stream.finish()
            here, left = left[: len(rows)], left[len(rows) :]
            rows, here = rows[here >= 0], here[here >= 0]
            if head_start:
                out[here, width:] = np.rint(head_start.likeness.compute(rows)[:, :-1] / -STEP)
            rows = np.nan_to_num(np.ascontiguousarray(rows[:, :width]), copy=False)
            out[here, :width] = rows if edges is None else bin_rows(rows, edges)

    bounds = np.cumsum([len(part) for part in aligned.states])[:-1]
    on_all_cores(fill, zip(aligned.examples, np.split(places, bounds), strict=True))
    columns = np.empty(out.shape[::-1], out.dtype)
    for at in range(0, len(out), _BLOCK):  # numpy's transpose of the whole would miss the cache on every element
        columns[:, at : at + _BLOCK] = out[at : at + _BLOCK].T
    return columns, states[chosen]
