"""What is measured on points. Nothing here depends on where a body stands, which way it faces, or which way is up."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from stream_sba.kernel import Array, kernel

# A measurement is a row (kind, a, b, c). A CHANNEL is column a. The others are of points:
# the DISTANCE from a to b, the SPEED of a, the cosine of the ANGLE at b between a and c,
# and the POSITION of a along axis b of the body's frame.
CHANNEL, DISTANCE, SPEED, ANGLE, POSITION = MEASURES = range(5)
Vector = tuple[np.float32, np.float32, np.float32]

_MOST_PAIRS = 448
_MOST_POINTS = 128  # that get positions and angles
_ANCHOR_CANDIDATES = 20
_SAMPLE = 1500  # frames
_INCH = 0.0254


def visible(rows: Array) -> Array:
    """Rows as points (n, points, 3), with NaN for a hidden one."""
    points = rows.reshape(len(rows), -1, 3)
    hidden = ~(abs(points) < 1e15).all(axis=2) | ~points.any(axis=2)
    return np.where(np.expand_dims(hidden, 2), np.nan, points)


def choose_measures(takes: Sequence[Array], rng: np.random.Generator) -> tuple[Array, tuple[int, ...]]:
    """The measurements for recordings of `visible` points, and the three points that fix the body's frame, if any."""
    count = takes[0].shape[1]
    pairs = np.transpose(np.triu_indices(count, 1))
    pairs = pairs[np.sort(rng.permutation(len(pairs))[:_MOST_PAIRS])]
    measures = [(DISTANCE, a, b, 0) for a, b in pairs] + [(SPEED, a, 0, 0) for a in range(count)]
    some = np.sort(rng.permutation(count)[:_MOST_POINTS])
    length, wobble, restless = _survey([take[:, some] for take in takes[:: 1 + len(takes) // 100]])
    measures += [(ANGLE, some[a], some[b], some[c]) for a, b, c in _joints(length, wobble)]
    anchors = tuple(some[list(_anchors(length, wobble, restless))].tolist())
    measures += [(POSITION, a, axis, 0) for a in some for axis in range(3) if anchors and a not in anchors]
    return np.array(measures, np.int32), anchors


def _survey(takes: list[Array]) -> tuple[Array, Array, Array]:
    """The mean distances and how they vary within a take, as shares of the body's size, and each point's unrest."""
    lengths, wobbles, unrest = [], [], []
    for take in takes:
        points = np.ma.masked_invalid(take[:: 1 + len(take) * len(takes) // _SAMPLE].astype(float))
        distances = np.ma.sqrt(((points[:, :, None] - points[:, None]) ** 2).sum(axis=3))
        size = distances.mean() or 1
        lengths.append(distances.mean(axis=0) / size)
        wobbles.append(distances.std(axis=0) / size)
        travel = np.ma.sqrt(points.var(axis=0).sum(axis=1)) / size
        unrest.append(travel.filled(10) * (1 + 10 * np.isnan(take[..., 0]).mean(axis=0)))
    length, wobble = (np.ma.stack(found).mean(axis=0) for found in (lengths, wobbles))
    return length.filled(0), wobble.filled(1), np.mean(unrest, axis=0)


def _joints(length: Array, wobble: Array) -> list[tuple[int, int, int]]:
    """Two bones that meet. The bones are the spanning tree of the shortest and steadiest distances."""
    cost, inside, parents = length + 10 * wobble, [0], {0: 0}
    while len(inside) < len(cost):
        offers = cost[inside]
        offers[:, inside] = np.inf
        parent, point = divmod(int(offers.argmin()), len(cost))
        parents[point] = inside[parent]
        inside.append(point)
    return [(a, b, parents[b]) for a, b in parents.items() if min(length[a, b], length[b, parents[b]]) > 0.01]


def _anchors(length: Array, wobble: Array, restless: Array) -> tuple[int, ...]:
    """The widest and most rigid triangle among points that are seldom hidden and move little."""

    def cost(triangle: tuple[int, ...]) -> float:
        sides = triangle, np.roll(triangle, 1)
        half = length[sides].sum() / 2
        height = 2 * math.sqrt(max(0, half * np.prod(half - length[sides]))) / (length[sides].max() or 1)
        looseness = (wobble[sides].sum() + 0.005) * (restless[list(triangle)].sum() + 1e-6)
        return float(looseness / height) if height > 0.02 else np.inf

    best = min(combinations(np.argsort(restless)[:_ANCHOR_CANDIDATES].tolist(), 3), key=cost, default=())
    return best if best and cost(best) < np.inf else ()


@kernel
def size_of(row: Array, least: float) -> float:
    """The median distance of one frame's points from their middle. 0 unless the share `least` of them are not NaN."""
    points = row.reshape(-1, 3)
    seen = np.flatnonzero(~np.isnan(points[:, 0]))
    if len(seen) < max(2, least * len(points)):
        return 0.0
    squares, values = np.zeros(len(seen)), np.empty(len(seen))
    for axis in range(3):
        for i in range(len(seen)):
            values[i] = points[seen[i], axis]
        middle = _median(values)
        for i in range(len(seen)):
            squares[i] += (values[i] - middle) ** 2
    return math.sqrt(_median(squares))


@kernel
def _median(values: Array) -> float:
    """By insertion, which for so few is quicker than numpy's, to run and to compile."""
    order = values.copy()
    for i in range(len(order)):
        while i and order[i - 1] > order[i]:
            order[i - 1], order[i] = order[i], order[i - 1]
            i -= 1
    return float(order[(len(order) - 1) // 2] + order[len(order) // 2]) / 2


def sizes_of(takes: Sequence[Array], units: Sequence[float]) -> tuple[float, float, float]:
    """The smallest, usual and largest size in some takes of `visible` points, in the first one's `units`."""
    found: list[Array] = []
    for take, theirs in zip(takes, units, strict=True):
        sizes = np.array([size_of(row.ravel(), 0.5) for row in take[:: 1 + len(take) // 50]])
        if len(sizes := sizes[sizes > 0]):
            ratio = float(np.median(found[0]) / np.median(sizes)) if found else 1.0
            found.append(sizes * (theirs / units[0] if theirs and units[0] else likely_scale(ratio, units[0], theirs)))
    smallest, usual, largest = np.quantile(np.concatenate(found), [0.01, 0.5, 0.99]).tolist() if found else (0, 0, 0)
    return smallest, usual, largest


@kernel
def likely_scale(ratio: float, mine: float, theirs: float) -> float:
    """The change of units that brings points nearest to `ratio` times their size: a power of ten, or one of inches.

    `mine` and `theirs` are the two units in metres, or 0 where unknown. Inches need one of the two to be known.
    """
    base = _INCH if mine == _INCH else 1 / _INCH if theirs == _INCH else 1.0
    inches = _INCH / mine if mine else theirs / _INCH
    for scale in inches, 1.0:
        if 0.8 < scale / ratio < 1.25:
            return scale
    return float(10.0 ** round(math.log10(ratio * base)) / base)


@kernel
def _towards(row: Array, a: int, b: int) -> Vector:
    a, b = np.uint32(3 * a), np.uint32(3 * b)  # type: ignore[assignment]
    return row[b] - row[a], row[b + 1] - row[a + 1], row[b + 2] - row[a + 2]


@kernel
def _dot(u: Vector, v: Vector) -> np.float32:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@kernel
def _normal(u: Vector, v: Vector) -> Vector:
    w = u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]
    inverse = np.float32(1) / np.sqrt(_dot(w, w))
    return w[0] * inverse, w[1] * inverse, w[2] * inverse


@kernel
def measure(row: Array, before: Array, measures: Array, anchors: Array, out: Array) -> None:
    """The measurements of one frame. What rests on a NaN is NaN."""
    along, across = _towards(row, anchors[0], anchors[1]), _towards(row, anchors[0], anchors[2])
    third = _normal(along, across)
    second = _normal(third, along)
    axes = _normal(second, third), second, third
    for i in range(len(measures)):
        kind, a, b = measures[i, 0], measures[i, 1], measures[i, 2]
        if kind == DISTANCE:
            u = _towards(row, a, b)
            out[i] = np.sqrt(_dot(u, u))
        elif kind == POSITION:
            out[i] = _dot(_towards(row, anchors[0], a), axes[b])
        elif kind == ANGLE:
            u, v = _towards(row, b, a), _towards(row, b, measures[i, 3])
            out[i] = _dot(u, v) / np.sqrt(_dot(u, u) * _dot(v, v))
        else:
            u = row[3 * a] - before[3 * a], row[3 * a + 1] - before[3 * a + 1], row[3 * a + 2] - before[3 * a + 2]
            out[i] = np.sqrt(_dot(u, u))
