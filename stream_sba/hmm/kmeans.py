"""Segmental k-means: align, cluster each state's frames, re-estimate, repeat."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_sba.hmm.mixtures import Mixtures
from stream_sba.hmm.recursions import viterbi
from stream_sba.hmm.topology import Chain, reestimate
from stream_sba.kernel import Array, kernel

_ROUNDS = 4  # of alignment, at each mixture size
_FRAMES_TO_SPLIT = 60
_PRIOR_FRAMES = 2.0  # of the pooled variance in every component, so that few or constant frames give a usable one
_VARIANCE_FLOOR = 0.01  # of the pooled variance


class ClassHmm(NamedTuple):
    chain: Chain
    mixtures: Mixtures


def segmental_kmeans(segments: Sequence[Array], chain: Chain, components: int, pooled: Array) -> ClassHmm:
    """Fit one class's HMM to `segments`, each (T, features), growing up to `components` per state by splitting.

    `pooled` is each feature's variance over all classes, and must be positive.
    """
    frames, bounds = _joined(segments)
    states = len(chain.start)
    path = _first_path(frames, bounds, chain)
    owner = np.arange(states)
    mixtures = _estimate(frames, path, owner, pooled)
    for size in range(components.bit_length()):
        if size:
            mixtures = _split(mixtures, np.bincount(path, minlength=states))
        for _ in range(_ROUNDS):
            nearest = np.empty((len(frames), states), np.int32)
            _align(*chain, mixtures.score_components(frames, nearest), bounds, path)
            owner = np.repeat(np.arange(states), np.diff(mixtures.first))
            mixtures = _estimate(frames, nearest[np.arange(len(frames)), path].astype(np.int64), owner, pooled)
            chain = reestimate(chain, path, bounds)
    return ClassHmm(chain, mixtures)


def viterbi_states(hmm: ClassHmm, segments: Sequence[Array]) -> list[Array]:
    """The state of every frame. The frames of a segment that is shorter than its HMM are spread over the states."""
    frames, bounds = _joined(segments)
    path = _even_path(bounds, len(hmm.chain.start))
    _align(*hmm.chain, hmm.mixtures.score(frames), bounds, path)
    return np.split(path, bounds[1:-1])


def _joined(segments: Sequence[Array]) -> tuple[Array, Array]:
    return np.concatenate(segments), np.cumsum([0, *map(len, segments)])


def _even_path(bounds: Array, states: int) -> Array:
    lengths = np.diff(bounds)
    position = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)
    return np.asarray((position + 0.5) * states / np.repeat(lengths, lengths), np.int64)


def _first_path(frames: Array, bounds: Array, chain: Chain) -> Array:
    """Equal parts in time where states come in order. Otherwise equal parts, halved along their widest direction."""
    states = len(chain.start)
    if not chain.is_ergodic:
        return _even_path(bounds, states)
    path = np.zeros(len(frames), np.int64)
    for state in range(1, states):
        members = np.flatnonzero(path == np.bincount(path).argmax())
        centred = frames[members] - frames[members].mean(axis=0)
        direction = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        path[members[np.argsort(centred @ direction, kind="stable")[: len(members) // 2]]] = state
    return path


@kernel
def _align(start: Array, transitions: Array, end: Array, scores: Array, bounds: Array, path: Array) -> None:
    for i in range(len(bounds) - 1):
        viterbi(start, transitions, end, scores[bounds[i] : bounds[i + 1]], path[bounds[i] : bounds[i + 1]])


@kernel
def _accumulate(frames: Array, component: Array, sums: Array, squares: Array) -> None:
    for t in range(len(frames)):
        for d in range(frames.shape[1]):
            value = np.float64(frames[t, d])
            sums[component[t], d] += value
            squares[component[t], d] += value * value


def _estimate(frames: Array, component: Array, owner: Array, pooled: Array) -> Mixtures:
    """A Gaussian for each component's frames. Empty ones go, but every state keeps one, at the class's mean."""
    counts = np.bincount(component, minlength=len(owner))
    sums, squares = np.zeros((2, len(owner), frames.shape[1]))
    _accumulate(frames, component, sums, squares)
    n = counts[:, None]
    means = np.where(n > 0, sums / np.maximum(n, 1), sums.sum(axis=0) / len(frames))
    variances = np.maximum(
        (squares - n * means**2 + _PRIOR_FRAMES * pooled) / (n + _PRIOR_FRAMES), _VARIANCE_FLOOR * pooled
    )
    starved = np.bincount(owner, counts) == 0
    keep = (counts > 0) | (starved[owner] & (np.diff(owner, prepend=-1) > 0))
    weights, owner = np.maximum(counts[keep], 1), owner[keep]
    first = np.cumsum([0, *np.bincount(owner)]).astype(np.int32)
    return Mixtures(first, weights / np.bincount(owner, weights)[owner], means[keep], variances[keep])


def _split(mixtures: Mixtures, visits: Array) -> Mixtures:
    """Make two of every component that has frames enough, a little apart."""
    frames = mixtures.weights * np.repeat(visits, np.diff(mixtures.first))
    copies = 1 + (frames >= _FRAMES_TO_SPLIT)
    parent = np.repeat(np.arange(len(copies)), copies)
    side = (copies[parent] - 1) * np.where(np.diff(parent, prepend=-1) > 0, 0.2, -0.2)
    variances = mixtures.variances[parent]
    return Mixtures(
        np.cumsum([0, *copies])[mixtures.first].astype(np.int32),
        (mixtures.weights / copies)[parent],
        mixtures.means[parent] + side[:, None] * np.sqrt(variances),
        variances,
    )
