"""Forced alignment: when each of a known sequence of labels begins and ends."""

import math
from collections.abc import Sequence

import numpy as np

from stream_sba.errors import SbaError, listing, require
from stream_sba.events import Event
from stream_sba.hmm.topology import Topology
from stream_sba.kernel import Array, kernel
from stream_sba.model import Model, Scorer
from stream_sba.recording import Recording, is_silence

_BAND = 768  # states around the best one that are searched, so that time and memory grow only with the recording
_PAUSE = 0.02  # the chance of a silence between two labels


def align(model: Model, recording: Recording, labels: Sequence[str]) -> list[Event]:
    """An event for each label, and for each silence that is found around them.

    Its confidence is the share of its frames on which the model by itself prefers that label.
    """
    require(model.timed, "only a model of timed labels can align")
    require(labels, "there are no labels to align")
    if unknown := sorted(set(labels) - set(model.labels)):
        raise SbaError(f"the model has no label {listing(unknown)}; it has {listing(model.labels, 60)}")
    scorer, first = Scorer(model, recording.input), model.topology.first
    scores = scorer.whole(recording.rows) * np.float32(model.decoding.scale)
    silence = next((c for c, label in enumerate(model.labels) if is_silence(label)), None)
    spans = best_spans(model.topology, scores, [model.labels.index(label) for label in labels], silence)
    preferred = np.searchsorted(first, scores[:, : first[len(model.labels)]].argmax(axis=1), side="right") - 1
    times = [*(round(at / scorer.rate, 6) for at in spans[:, 0].tolist()), round(recording.seconds, 6)]
    return [
        Event(model.labels[c], times[i], times[i + 1], round(float(np.mean(preferred[a:b] == c)), 4), True)
        for i, (a, b, c) in enumerate(spans.tolist())
    ]


def best_spans(topology: Topology, scores: Array, classes: Sequence[int], silence: int | None) -> Array:
    """Rows of (first frame, the one past the last, class) on the likeliest path. `silence` may come between any two."""
    units: list[tuple[int, bool]] = []  # a class, and whether it may be skipped
    for before, c in zip([None, *classes], [*classes, None], strict=True):
        units += [(silence, True)] if silence is not None and silence not in (before, c) else []
        units += [] if c is None else [(c, False)]
    chains = {c: topology.chain(c) for c, _ in units}
    bounds = np.cumsum([0, *(len(chains[c].start) for c, _ in units)])
    widest = topology.transitions.shape[1]
    # moves[s, k] is the chance of coming to state s from the state s + widest - 1 - k.
    moves, start, end = np.zeros((bounds[-1], 4 * widest)), np.zeros(bounds[-1]), np.zeros(bounds[-1])

    def link(source: int, target: int, chances: Array) -> None:
        sources, targets = np.nonzero(chances)
        rows = bounds[target] + targets
        moves[rows, rows - bounds[source] - sources + widest - 1] = chances[sources, targets]

    for i, (c, optional) in enumerate(units):
        link(i, i, chains[c].transitions)
        for j in (i - 1, i - 2) if i and units[i - 1][1] else (i - 1,):
            if j < 0:
                start[bounds[i] : bounds[i + 1]] = chains[c].start
            else:
                link(j, i, np.outer(chains[units[j][0]].end, chains[c].start) * (_PAUSE if optional else 1))
        if i == len(units) - 1 or (i == len(units) - 2 and units[-1][1]):
            end[bounds[i] : bounds[i + 1]] = chains[c].end
    states = np.concatenate([np.arange(*topology.first[c : c + 2]) for c, _ in units])
    path = np.zeros(len(scores), np.int64)
    with np.errstate(divide="ignore"):
        found = len(path) and _banded_viterbi(np.log(start), np.log(moves), np.log(end), states, scores, path)
    require(found, f"its {len(classes)} labels do not fit: it is too short for them, or holds something else")
    unit = np.searchsorted(bounds, path, side="right") - 1
    changes = np.flatnonzero(np.diff(unit, prepend=-1, append=-1))
    return np.column_stack([changes[:-1], changes[1:], np.array(units, int)[unit[changes[:-1]], 0]])


@kernel
def _banded_viterbi(start: Array, moves: Array, end: Array, states: Array, scores: Array, path: Array) -> bool:
    """All in logs. Writes the likeliest `path`, and says whether there is one."""
    count, width, ahead = len(states), min(_BAND, len(states)), moves.shape[1] // 4 - 1
    back, lows = np.zeros((len(scores), width), np.uint8), np.zeros(len(scores), np.int64)
    before, now = np.full(width, -np.inf), np.empty(width)
    for t in range(len(scores)):
        previous = lows[max(t - 1, 0)]
        lows[t] = low = max(previous, min(previous + before.argmax() - width // 2, count - width))
        for i in range(width):
            best = -math.inf if t else start[i]
            for k in range(moves.shape[1]):
                source = low + i + ahead - k - previous
                if 0 <= source < width and before[source] + moves[low + i, k] > best:
                    best, back[t, i] = before[source] + moves[low + i, k], k
            now[i] = best + scores[t, states[low + i]]
        before, now = now, before
    before += end[lows[-1] : lows[-1] + width]
    if before.max() == -math.inf:
        return False
    state = lows[-1] + before.argmax()
    for t in range(len(scores) - 1, -1, -1):
        path[t] = state
        state += ahead - back[t, state - lows[t]]
    return True
