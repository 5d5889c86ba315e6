"""Fitting a `Likeness`, and setting its limits on takes that it was not fitted to."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_sba.features.pool import RAW, Pool
from stream_sba.hmm.topology import Topology
from stream_sba.kernel import Array, on_all_cores
from stream_sba.likeness import Likeness, survey
from stream_sba.training.drawing import Prototypes
from stream_sba.training.examples import Aligned
from stream_sba.training.shapes import Shape

NEVER_STILL = -100.0
_WIDTH, _MOST_TAPS = 64, 9
_SPAN_SECONDS = 0.22
_MOST_FRAMES = 120_000
_MOST_POSES, _POSE_AXES = 16, 4
_FRAMES_FOR_A_POSE = 40  # of each prototype
_SHRINKAGE = 5e-4  # of a standardized measurement's variance
_LEAST_PRESENT = 0.25
_FOLDS = 3
_MARGIN = (0.4, 2.5)  # in logs beyond the strangest of the known takes: where strangers overlap them, and at most
_CLEAR = 1.0  # in logs from the usual known take to the strangers, for the limit to lie half way
_RUN_SECONDS = (1.0, 0.05)  # that are judged together, without and with timed labels
_TIMED_MARGIN = 1.0  # more, since a few strange frames are enough to break a segment
_LIVELY, _TOO_STILL = 0.02, 0.15  # a class that changes by more than the first is not met by this share of that
_LIVELY_SHARE = {"one-shot": 0.65, "repeating": 0.25, "timed": 0.02}  # the quantile of its change that counts


class _Frames(NamedTuple):
    rows: Array  # (n, width)
    prototypes: Array
    run: Array  # frames that are judged together share a number
    fold: Array

    def where(self, chosen: Array) -> _Frames:
        return _Frames(*(part[chosen] for part in self))


def fit_likeness(
    plain: Pool, aligned: Aligned, topology: Topology, classes: int, rate: float, reach: int, shape: Shape
) -> Prototypes:
    """A likeness of the first `classes`. Unless they repeat, each state has a prototype."""
    owners = np.repeat(np.arange(topology.classes, dtype=np.int32), np.diff(topology.first))
    ordered = shape != "repeating"
    standing = np.arange(topology.states, dtype=np.int32) if ordered else owners
    units = np.append(np.where(owners < classes, standing, -1), -1)
    labelled = Aligned(aligned.examples, [units[states] for states in aligned.states])
    owners = owners[owners < classes] if ordered else np.arange(classes, dtype=np.int32)

    def frames_of(columns: Array, lags: Array) -> tuple[Array, _Frames]:
        features = np.array([(RAW, column, lag, 1) for column in columns for lag in lags], np.int32)
        return features, _gather(
            replace(plain, features=features), labelled, max(1, rate * _RUN_SECONDS[shape == "timed"])
        )

    columns = _most_telling(frames_of(np.arange(len(plain.centre)), np.zeros(1))[1], owners)
    span = max(1, min(reach // 2, round(_SPAN_SECONDS * rate)))
    lags = np.unique(np.linspace(0, span, min(_MOST_TAPS, _WIDTH // len(columns))).round())
    features, frames = frames_of(columns, lags)
    fitted = _fit(frames, len(lags), owners)
    usual = _usual(fitted, frames)
    some = frames.where(np.arange(0, len(frames.rows), 1 + len(frames.rows) // 20_000))
    change = np.array([survey(row, len(lags), np.empty_like(row))[1] for row in some.rows])
    lively = np.nan_to_num(_quantiles(change, owners[some.prototypes], classes, _LIVELY_SHARE[shape]))
    calm = np.where(lively > _LIVELY, np.log(_TOO_STILL * lively + 1e-30), NEVER_STILL).astype(np.float32)
    limits = (
        usual + _allowance(frames, replace(fitted, limits=usual)) + np.float32(_TIMED_MARGIN if shape == "timed" else 0)
    )
    return Prototypes(features, replace(fitted, standing=standing[standing < len(owners)], limits=limits, calm=calm))


def _gather(pool: Pool, labelled: Aligned, length: float) -> _Frames:
    """A run is about `length` frames. A class is split into folds by group, by take, or failing that in time."""
    total = sum(map(len, labelled.states))
    every = 1 + max(total // _MOST_FRAMES, total * len(pool.features) // (_MOST_FRAMES * _WIDTH))
    groups, sources = (defaultdict[int, dict[str | int, None]](dict) for _ in range(2))
    for example in labelled.examples:
        for c in example.spans[:, 2].tolist():
            groups[c][example.group or example.source] = sources[c][example.source] = None
    order = {unit: i for i, unit in enumerate(dict.fromkeys(unit for units in groups.values() for unit in units))}
    parts, runs = [], 0
    for example, prototypes in zip(*labelled, strict=True):
        run, fold = np.zeros((2, len(prototypes)), int)
        for first, stop, c in example.spans.tolist():
            pieces, along = max(1, int((stop - first) / length)), np.arange(stop - first) / (stop - first)
            run[first:stop], runs = runs + (along * pieces).astype(int), runs + pieces
            if len({order[unit] % _FOLDS for unit in groups[c]}) > 1:
                fold[first:stop] = order[example.group or example.source] % _FOLDS
            elif len(sources[c]) > 1:
                fold[first:stop] = list(sources[c]).index(example.source) % _FOLDS
            else:
                fold[first:stop] = np.arange(first, stop) * _FOLDS // len(prototypes)
        chosen = np.flatnonzero(prototypes >= 0)[::every]
        parts.append(_Frames(pool.compute(example.frames), prototypes, run, fold).where(chosen))
    return _Frames(*map(np.concatenate, zip(*parts, strict=True)))


def _means(rows: Array, labels: Array, count: int, prior: Array | float = 0.0) -> Array:
    """Of each label's known values. The `prior` stands in where there are none."""
    sums, seen = np.zeros((2, count, rows.shape[1]))
    order = np.argsort(labels, kind="stable")
    present, starts = np.unique(labels[order], return_index=True)
    if len(rows):
        sums[present] = np.add.reduceat(np.nan_to_num(rows[order]), starts, dtype=float)
        seen[present] = np.add.reduceat(~np.isnan(rows[order]), starts, dtype=float)
    return np.where(seen > 0, sums / np.maximum(seen, 1), prior)


def _quantiles(values: Array, labels: Array, count: int, share: float) -> Array:
    each = (values[~np.isnan(values) & (labels == c)] for c in range(count))
    return np.array([np.quantile(own, share) if len(own) else np.nan for own in each])


def _most_telling(frames: _Frames, owners: Array) -> Array:
    """Of the measurements that every class has, those that differ most between prototypes for how they vary in one."""
    prototypes = len(owners)
    present = _means(np.isfinite(frames.rows), owners[frames.prototypes], owners.max() + 1, 1.0).min(axis=0)
    means = _means(frames.rows, frames.prototypes, prototypes)
    within = _means((frames.rows - means[frames.prototypes]) ** 2, frames.prototypes, prototypes, 1.0).mean(axis=0)
    order = np.argsort(-means.var(axis=0) / (within + _SHRINKAGE), kind="stable")
    return np.asarray(np.sort(order[present[order] >= _LEAST_PRESENT * present.max()][:_WIDTH]))


def _fit(frames: _Frames, taps: int, owners: Array) -> Likeness:
    """With limits of 0, and no class too lively for a still frame."""
    count, width = len(owners), frames.rows.shape[1]
    overall = _means(frames.rows, frames.prototypes, count)
    complete = ~np.isnan(frames.rows.sum(axis=1))
    seldom = _means(complete[:, None], frames.prototypes, count)[frames.prototypes, 0] < _LEAST_PRESENT
    frames = frames.where(complete | seldom)
    rows, labels = frames.rows, frames.prototypes
    own = np.nan_to_num(rows - overall[labels])
    filled = own + overall[labels]
    poses = int(np.clip(len(rows) // max(_FRAMES_FOR_A_POSE * count, 10 * width), 1, _MOST_POSES))
    gate, bias = _poses(filled, own, poses)
    chosen = (filled @ gate + bias).argmax(axis=1)
    whitening, means = [], []
    for pose in range(poses):
        here = chosen == pose
        centres = _means(rows[here], labels[here], count, overall)
        left = np.nan_to_num(rows[here] - centres[labels[here]])
        spare = max(len(left) - len(np.unique(labels[here])), 0)
        covariance = (left.T @ left + np.eye(width) * (own.var() + _SHRINKAGE)) / (spare + 1)
        values, vectors = np.linalg.eigh(covariance)
        whitening.append(vectors / np.sqrt(values + _SHRINKAGE) @ vectors.T)
        means.append(centres @ whitening[-1])
    none = np.zeros(owners.max() + 1, np.float32)
    gate, bias, matrices, centres = (np.array(part, np.float32) for part in (gate, bias, whitening, means))
    return Likeness(taps, gate, bias, matrices, centres, owners, np.zeros(0, np.int32), none, none + NEVER_STILL)


def _poses(rows: Array, own: Array, count: int) -> tuple[Array, Array]:
    """k-means along the directions in which a class's `own` frames vary most, for how the classes differ there."""
    apart = rows - own - (rows - own).mean(axis=0)
    inverse = np.linalg.cholesky(
        np.linalg.inv(apart.T @ apart / len(rows) + (0.1 * own.var() + 1e-6) * np.eye(rows.shape[1]))
    )
    axes = inverse @ np.linalg.eigh(inverse.T @ (own.T @ own) @ inverse)[1][:, -_POSE_AXES:]
    points = rows[:: 1 + len(rows) // 20_000] @ axes
    centres = points[np.random.default_rng(0).permutation(len(points))[:count]]
    for _ in range(15):
        centres = _means(points, (2 * points @ centres.T - (centres**2).sum(axis=1)).argmax(axis=1), count, centres)
    return 2 * axes @ centres.T, -(centres**2).sum(axis=1)


def _by_run(likeness: Likeness, frames: _Frames, *, own: bool) -> tuple[Array, Array]:
    """Each run's mean strangeness, to its `own` class or to all the others, and that class."""
    frames = frames.where(np.arange(0, len(frames.rows), 1 + len(frames.rows) // 20_000))
    classes, found = likeness.owners[frames.prototypes], np.zeros((len(frames.rows), 1))

    def judge(c: int) -> None:
        limits = np.where((np.arange(len(likeness.limits)) == c) == own, likeness.limits, np.float32(-100))
        found[classes == c] = replace(likeness, limits=limits).compute(frames.rows[classes == c])

    on_all_cores(judge, np.unique(classes))
    _, first, runs = np.unique(frames.run, return_index=True, return_inverse=True)
    means = _means(np.where(found == 0, np.nan, found), runs, len(first), np.nan)[:, 0]
    return means[~np.isnan(means)], classes[first[~np.isnan(means)]]


def _usual(likeness: Likeness, frames: _Frames) -> Array:
    """How strange each class's own frames are, but not much below the others: a quiet class gets as much room."""
    medians = _quantiles(*_by_run(likeness, frames, own=True), len(likeness.limits), 0.5)
    return np.fmax(medians, -0.7).astype(np.float32)


def _held_out(frames: _Frames, like: Likeness) -> Iterator[list[Array]]:
    """For each fold, its runs' strangeness to their own class, and to the others, as if they were a stranger's."""
    for fold in np.unique(frames.fold):
        rest = frames.where(frames.fold != fold)
        judged = frames.where((frames.fold == fold) & np.isin(frames.prototypes, rest.prototypes))
        if len(judged.rows):
            likeness = _fit(rest, like.taps, like.owners)
            likeness = replace(likeness, limits=_usual(likeness, rest))
            yield [_by_run(likeness, judged, own=own)[0] for own in (True, False)]


def _allowance(frames: _Frames, like: Likeness) -> np.float32:
    """Half way from the known classes' usual run to the strangers' most familiar, if the two stand clear."""
    folds = [fold for fold in _held_out(frames, like) if len(fold[0])]
    if not folds:
        return np.float32(_MARGIN[1])
    own, other = map(np.concatenate, zip(*folds, strict=True))
    top = max(np.quantile(own, 0.99), own.mean() + 2 * own.std(), 0)
    usual = max(np.median(own), 0)
    stranger = min(np.quantile(runs, 0.02) for runs in (other, _by_run(like, frames, own=False)[0]))
    if stranger > usual + _CLEAR:  # a fold overstates the known takes' distances by up to their usual one
        return np.float32(np.clip((usual + stranger) / 2, top + _MARGIN[0] - usual, top + _MARGIN[1]))
    return np.float32(top + _MARGIN[0])
