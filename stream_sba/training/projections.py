"""Directions through many measurements at once, for trees that can only ask about one feature at a time."""

from collections.abc import Callable

import numpy as np

from stream_sba.kernel import Array
from stream_sba.progress import Progress, Steps

_SHRINKAGE = 0.01  # of a standardized measurement's variance
_FAINTEST = 0.03  # likewise: a direction of less variance is not blown up to full size
_BATCH = 512
_PASSES = 8
_STEPS = (200, 8000)
_LEARNING_RATE = 0.004
_DECAY = 0.05
_DROPOUT = 0.2


def principal(rows: Array, count: int, whitening: float = 0) -> Array:
    """The `count` directions (columns, count) of greatest variance. A `whitening` of 0.5 would make theirs equal."""
    centred = rows - rows.mean(axis=0)
    values, vectors = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(rows))
    values, vectors = np.maximum(values[::-1][:count], 1e-4), vectors[:, ::-1][:, :count]
    gains = values**-whitening / np.sqrt((values ** (1 - 2 * whitening)).mean()) if whitening else 1
    return np.asarray(vectors * gains, np.float32)


def whitening(rows: Array) -> Array:
    """A matrix that nearly decorrelates the columns. Gradient descent is slow on neighbouring frames without it."""
    values, vectors = np.linalg.eigh(np.cov(rows.T))
    return np.asarray(vectors / np.sqrt(values + _FAINTEST) @ vectors.T, np.float32)


def discriminant(rows: Array, states: Array, count: int) -> Array:
    """Fisher's linear discriminants of the states, best first."""
    centred = rows - rows.mean(axis=0)
    order = np.argsort(states, kind="stable")
    _, starts, sizes = np.unique(states[order], return_index=True, return_counts=True)
    sums = np.array([centred[part].sum(axis=0, dtype=np.float64) for part in np.split(order, starts[1:])])
    between = (sums.T / sizes) @ sums / len(rows)
    values, vectors = np.linalg.eigh(centred.T @ centred / len(rows) - between)
    whitening = vectors / np.sqrt(np.maximum(values, 0) + _SHRINKAGE)
    directions = np.linalg.eigh(whitening.T @ between @ whitening)[1][:, ::-1]
    return np.asarray(whitening @ directions[:, : max(1, min(count, len(sizes) - 1))])


def learnt(
    rows_at: Callable[[Array], Array],
    states: Array,
    count: int,
    rng: np.random.Generator,
    progress: Progress,
    steps: Steps,
    effort: int = 1,
) -> Array:
    """Directions whose thresholded values predict the state, by gradient descent (AdamW) on the softmax loss.

    Discriminants see only the states' means. These also find where a state has several forms. The thresholds and
    the weights that read them out are thrown away, since the trees find their own.
    """
    width, classes = rows_at(np.arange(1)).shape[1], states.max() + 1
    directions = rng.standard_normal((width, count), np.float32) / np.float32(np.sqrt(width))
    thresholds, readout, bias = (np.zeros(shape, np.float32) for shape in (count, (count, classes), classes))
    weights = directions, thresholds, readout, bias
    moments = [np.zeros((2, *weight.shape), np.float32) for weight in weights]
    total, seed = int(np.clip(_PASSES * len(states) // _BATCH, _STEPS[0], effort * _STEPS[1])), int(rng.integers(2**63))
    dropout = _DROPOUT * min(1, _STEPS[1] / total) ** 2  # with frames enough for so many steps, little is overfitted
    for done in steps([*weights, *moments], total):
        step, rng = done + 1, np.random.default_rng([seed, done])
        batch = rng.integers(0, len(states), min(_BATCH, len(states)))
        rows = rows_at(batch)
        hidden = rows @ directions + thresholds
        active = (hidden > 0) & (rng.integers(0, 256, hidden.shape, np.uint8) >= int(256 * dropout))
        hidden *= active
        scores = hidden @ readout + bias
        error = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30))
        error /= error.sum(axis=1, keepdims=True)
        error[np.arange(len(batch)), states[batch]] -= 1
        blame = (error @ readout.T) * active
        gradients = rows.T @ blame, blame.sum(axis=0), hidden.T @ error, error.sum(axis=0)
        rate = _LEARNING_RATE * min(step / 50, 1 - step / total)
        for weight, gradient, (mean, square) in zip(weights, gradients, moments, strict=True):
            mean += 0.1 * (gradient - mean) + 1e-20  # the tiny terms keep a dead direction from going subnormal
            square += 0.01 * (gradient * gradient - square) + 1e-20
            weight -= rate * (mean / (np.sqrt(square) + 1e-6) + _DECAY * weight)
        progress("Learning projections", step, total)
    return directions
