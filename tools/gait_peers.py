"""The methods that the paper compares with on gait: nearest neighbour by DTW, and three ways to boost whole HMMs.

Each takes training windows (n, frames, features) with their classes, and test windows. It yields a prediction for each
of its settings, so that the caller can choose one on a validation split.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numba
import numpy as np
from dtaidistance import dtw_ndim
from scipy.special import logsumexp, softmax

STATES = (4, 8)
ROUNDS = 8
PASSES = 6  # of Baum-Welch
SHARES = np.linspace(0.05, 0.95, 19)  # that a new HMM may take of its mixture

Predictions = Iterator[tuple[tuple, np.ndarray]]


class Hmm(NamedTuple):
    transitions: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def densities(self, windows: np.ndarray) -> np.ndarray:
        constants = (self.means**2 / self.variances + np.log(2 * np.pi * self.variances)).sum(axis=1)
        return windows @ (self.means / self.variances).T - (windows**2 @ (1 / self.variances).T + constants) / 2

    def score(self, windows: np.ndarray) -> np.ndarray:
        """Log-likelihoods a frame. Those of whole windows differ so much that one window would take all the weight."""
        return expectations(self.densities(windows), self.transitions, np.zeros(len(windows)))[0] / windows.shape[1]


@numba.njit(cache=True)
def expectations(densities: np.ndarray, transitions: np.ndarray, weights: np.ndarray) -> tuple:
    """Forward and backward from a uniform start: log-likelihoods, and weighted counts of states and of moves."""
    count, frames, states = densities.shape
    likelihoods, visits, moves = np.zeros(count), np.zeros(densities.shape), np.zeros((states, states))
    alpha, beta, emitted, masses = (
        np.empty((frames, states)),
        np.empty((frames, states)),
        np.empty((frames, states)),
        np.empty(frames),
    )
    for n in range(count):
        for t in range(frames):
            peak, masses[t] = densities[n, t].max(), 0.0
            for j in range(states):
                reach = 0.0
                for i in range(states):
                    reach += alpha[t - 1, i] * transitions[i, j] if t else 1 / states**2
                emitted[t, j] = np.exp(densities[n, t, j] - peak)
                alpha[t, j] = reach * emitted[t, j]
                masses[t] += alpha[t, j]
            for j in range(states):
                alpha[t, j] /= masses[t]
            likelihoods[n] += peak + np.log(masses[t])
        if weights[n] > 0:
            beta[:-1], beta[-1] = 0, 1
            for t in range(frames - 2, -1, -1):
                for i in range(states):
                    for j in range(states):
                        onward = transitions[i, j] * emitted[t + 1, j] * beta[t + 1, j] / masses[t + 1]
                        beta[t, i] += onward
                        moves[i, j] += weights[n] * alpha[t, i] * onward
            visits[n] = weights[n] * alpha * beta
    return likelihoods, visits, moves


def weighted_hmm(windows: np.ndarray, weights: np.ndarray, states: int, rng: np.random.Generator) -> Hmm:
    """Maximum likelihood with a weight for each window. The features must be standardized."""
    weights, frames = weights / weights.mean(), windows.reshape(-1, windows.shape[2])
    seeds = windows[rng.choice(len(windows), p=weights / len(weights))]
    means = np.array([part.mean(axis=0) for part in np.array_split(seeds[: 2 * len(seeds) // 3], states)])
    hmm = Hmm(0.9 * np.eye(states) + 0.1 / states, means, np.tile(frames.var(axis=0) + 0.01, (states, 1)))
    for _ in range(PASSES):
        _, visits, moves = expectations(hmm.densities(windows), hmm.transitions, weights)
        visits = visits.reshape(-1, states)
        mass = visits.sum(axis=0)[:, None] + 1e-9
        means = visits.T @ frames / mass
        variances = np.maximum((visits.T @ frames**2 - mass * means**2 + 2) / (mass + 2), 0.01)
        hmm = Hmm((moves + 0.01) / (moves + 0.01).sum(axis=1, keepdims=True), means, variances)
    return hmm


def dtw(train: np.ndarray, classes: np.ndarray, test: np.ndarray, rng: np.random.Generator) -> Predictions:
    """Every third frame, in bands of several widths."""
    series = np.ascontiguousarray(np.concatenate([test, train])[:, ::3], np.float64)
    block = (0, len(test)), (len(test), len(series))
    for band in (4, 10, 20):
        distances = dtw_ndim.distance_matrix_fast(series, window=band, block=block, compact=True, parallel=False)
        yield (band,), classes[np.reshape(distances, (len(test), len(train))).argmin(axis=1)]


def bml(train: np.ndarray, classes: np.ndarray, test: np.ndarray, rng: np.random.Generator) -> Predictions:
    """Jing, Pavlovic and Rehg (2005): AdaBoost, where a weak classifier is one HMM for each class."""
    count = classes.max() + 1
    for states in STATES:
        weights, votes = np.ones(len(train)), np.zeros((len(test), count))
        for rounds in range(1, ROUNDS + 1):
            hmms = [weighted_hmm(train[classes == c], weights[classes == c], states, rng) for c in range(count)]
            wrong = np.argmax([hmm.score(train) for hmm in hmms], axis=0) != classes
            error = np.clip(np.average(wrong, weights=weights), 0.5 / len(train), 0.499)
            say = np.log((1 - error) / error)
            votes[np.arange(len(test)), np.argmax([hmm.score(test) for hmm in hmms], axis=0)] += say
            weights = weights * np.exp(say * wrong)
            yield (states, rounds), votes.argmax(axis=1)


def grown_mixtures(
    train: np.ndarray, classes: np.ndarray, test: np.ndarray, rng: np.random.Generator, conditional: bool
) -> Predictions:
    """Each class's mixture gains one HMM a round, and a line search gives it its share."""
    both, count, own = np.concatenate([train, test]), classes.max() + 1, (np.arange(len(train)), classes)

    def merit(scores: np.ndarray) -> float:
        return float(scores[own].sum() - (logsumexp(scores[: len(train)], axis=1).sum() if conditional else 0))

    for states in STATES:
        weights, scores = np.zeros(len(train)), None  # both in logs
        for rounds in range(1, ROUNDS + 1):
            hmms = (
                weighted_hmm(train[classes == c], softmax(weights[classes == c]), states, rng) for c in range(count)
            )
            new = np.column_stack([hmm.score(both) for hmm in hmms])
            if scores is None:
                scores = new
            else:
                scores = max((np.logaddexp(np.log1p(-s) + scores, np.log(s) + new) for s in SHARES), key=merit)
            weights = -scores[own]
            if conditional:
                weights += np.log1p(1e-9 - softmax(scores[: len(train)], axis=1)[own])
            yield (states, rounds), scores[len(train) :].argmax(axis=1)


def boost_ml(train: np.ndarray, classes: np.ndarray, test: np.ndarray, rng: np.random.Generator) -> Predictions:
    """Pavlovic (2004): a window weighs the inverse of its likelihood so far."""
    return grown_mixtures(train, classes, test, rng, conditional=False)


def mix_cml(train: np.ndarray, classes: np.ndarray, test: np.ndarray, rng: np.random.Generator) -> Predictions:
    """Kim and Pavlovic (2006): that weight times the other classes' probability: the conditional gradient."""
    return grown_mixtures(train, classes, test, rng, conditional=True)
