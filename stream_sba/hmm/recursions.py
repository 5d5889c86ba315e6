"""The forward and Viterbi recursions: plain functions of probabilities and frame scores (log-likelihoods)."""

import math

import numpy as np

from stream_sba.hmm.topology import Topology
from stream_sba.kernel import Array, kernel


@kernel
def forward_step(start: Array, transitions: Array, scores: Array, alpha: Array, work: Array) -> float:
    """Advance `alpha` (S,), the probability of each state given the frames so far, by one frame of `scores` (S,).

    Returns the frame's log-likelihood given those before it. All zeros in `alpha` mean that no frame came before.
    Keeping `alpha` normalized costs one logarithm a frame, and cannot underflow however long the stream runs.
    """
    states = len(alpha)
    fresh = alpha.sum() == 0
    peak = -np.inf
    for to in range(states):
        reach = start[to] if fresh else 0.0
        for source in range(states):
            reach += alpha[source] * transitions[source, to]
        work[to] = reach
        if reach > 0:
            peak = max(peak, scores[to])
    if peak == -np.inf:
        return peak
    for to in range(states):
        alpha[to] = work[to] * math.exp(scores[to] - peak) if work[to] > 0 else 0.0
    mass = alpha.sum()
    for to in range(states):
        alpha[to] /= mass
    return peak + math.log(mass)


@kernel
def forward(start: Array, transitions: Array, end: Array, scores: Array) -> float:
    """The log-likelihood of a whole sequence of `scores` (T, S).

    This one works in logs: a path that is hopeless half way may be the only one to reach an allowed end.
    """
    states = len(start)
    alpha, following = np.empty(states), np.empty(states)
    for t in range(len(scores)):
        for to in range(states):
            following[to] = scores[t, to] + (_log_dot(alpha, transitions[:, to]) if t else math.log(start[to]))
        alpha, following = following, alpha
    return _log_dot(alpha, end)


@kernel
def _log_dot(logs: Array, weights: Array) -> float:
    peak, mass = -np.inf, 0.0
    for i in range(len(logs)):
        if weights[i] > 0:
            peak = max(peak, logs[i])
    if peak == -np.inf:
        return peak
    for i in range(len(logs)):
        if weights[i] > 0:
            mass += weights[i] * math.exp(logs[i] - peak)
    return peak + math.log(mass)


@kernel
def viterbi(start: Array, transitions: Array, end: Array, scores: Array, path: Array) -> float:
    """Write the likeliest states for `scores` (T, S) to `path` (T,), and return its log-probability.

    Where no path fits so few frames, that is minus infinity, and `path` is left as it was.
    """
    frames, states = scores.shape
    moves = np.log(transitions)
    best, following = np.empty(states), np.empty(states)
    back = np.zeros((frames, states), np.int16)
    for t in range(frames):
        for to in range(states):
            reach = -np.inf if t else math.log(start[to])
            for source in range(states if t else 0):
                if best[source] + moves[source, to] > reach:
                    reach, back[t, to] = best[source] + moves[source, to], source
            following[to] = reach + scores[t, to]
        best, following = following, best
    state, score = 0, -np.inf
    for last in range(states):
        if best[last] + math.log(end[last]) > score:
            state, score = last, best[last] + math.log(end[last])
    if score > -np.inf:
        for t in range(frames - 1, -1, -1):
            path[t] = state
            state = back[t, state]
    return score


@kernel
def _each_class(first: Array, start: Array, transitions: Array, end: Array, scores: Array, out: Array) -> None:
    for c in range(len(out)):
        a, b = first[c], first[c + 1]
        out[c] = forward(start[a:b], transitions[a:b], end[a:b], scores[:, a:b])


def class_log_likelihoods(topology: Topology, scores: Array) -> Array:
    """The forward log-likelihood of `scores` (T, states) under each class.

    A sequence too short to pass through every class's states is stretched until it can.
    """
    out = np.zeros(topology.classes)
    if len(scores):
        parts = topology.first, topology.start, topology.transitions, topology.end
        _each_class(*parts, scores, out)
        if np.isneginf(out).any() and len(scores) < (longest := topology.transitions.shape[1]):
            _each_class(*parts, scores[((np.arange(longest) + 0.5) * len(scores) / longest).astype(int)], out)
    return out
