"""The decoder for one label per recording: a running forward likelihood for each class, which slowly forgets."""

import math
from typing import Any

import numpy as np

from stream_sba.hmm.recursions import forward_step
from stream_sba.hmm.topology import Topology
from stream_sba.kernel import Array, kernel
from stream_sba.likeness import IDLE
from stream_sba.model import Decoding
from stream_sba.recognition.event_rows import EVENT_FIELDS, NO_LABEL, write_event

MEMORY_SECONDS = 1.0
_HOLD_SECONDS = 0.2  # that a label must lead for a partial event, so that a close race does not flicker
_WORST_FRAME = -10.0  # in logs below the best class: bounds how long a newcomer takes to catch up
_STRANGEST = 1.5  # the same for strangeness
_DOUBT = 0.1  # running strangeness this near to 0 leaves the stream accepted or rejected as it was
_ODDS_OF_STRANGENESS = 8.0  # in logs, for each unit of it
_FORGETTING = 8  # times faster while the label is null: whom a stranger resembles says nothing of who comes next
_REST = 0.25  # what stillness counts for in a verdict, where long rests may lie around a gesture
_UNHEARD = -2

_STREAM = np.dtype(
    [(name, "i8") for name in ("label", "leader", "shown", "now", "start", "since", "heard")]
    + [(name, "f8") for name in ("strangeness", "all_strangeness")]
)
_TOTAL, _EVIDENCE, _SUPPORT, _FRAME, _PROBABILITY = _ROWS = range(5)


class WholeDecoder:
    """A label is *settled* once it has led for `lag`. Its segment becomes final when another one settles.

    With `reject`, the scores' last column is the frame's strangeness, and the null label leads while that is positive.
    """

    def __init__(self, topology: Topology, decoding: Decoding, rate: float, reject: bool) -> None:
        self._stream = np.array([(_UNHEARD, _UNHEARD, _UNHEARD, 0, 0, 0, 0, 0, 0)], _STREAM)
        self._classes = np.zeros((len(_ROWS), topology.classes + 1))  # the last is the null label's
        self._scale, self._memory, self._reject = float(decoding.scale), MEMORY_SECONDS * rate, reject
        self.probabilities = self._classes[_PROBABILITY, :-1]
        self.arguments = (
            *(topology.first, topology.start, topology.transitions, self._scale, math.exp(-1 / self._memory), reject),
            *(round(min(_HOLD_SECONDS, decoding.lag) * rate), round(decoding.lag * rate)),
            *(np.zeros((2, topology.states)), self._classes, self._stream),
        )

    def push(self, scores: Array) -> Array:
        out = np.empty((2 * len(scores), EVENT_FIELDS))
        return out[: decode_whole(scores, self.arguments, out)]

    def finish(self) -> Array:
        """The last segment. If it is the only one, its label is the likeliest over all frames, with none forgotten."""
        label, start, support = self._stream["label"][0], self._stream["start"][0], self._classes[_SUPPORT]
        return self._until_now(label, start, support[label] / support.sum()) if start else self.verdict()

    def verdict(self) -> Array:
        """One event for all frames so far. More of them than the memory spans add no confidence: they are alike."""
        heard, total = self._stream["heard"][0], self._classes[_TOTAL, :-1]
        if not heard:
            return self._until_now(NO_LABEL, 0, 0)
        strangeness = self._stream["all_strangeness"][0] / heard
        accepted = _acceptance(strangeness) if self._reject else 1
        if strangeness > 0:
            return self._until_now(NO_LABEL, 0, 1 - accepted)
        odds = np.exp(self._scale * min(1, self._memory / heard) * (total - total.max()))
        return self._until_now(int(total.argmax()), 0, accepted / odds.sum())

    def _until_now(self, label: int, start: int, confidence: float) -> Array:
        now = self._stream["now"][0]
        return np.array([(label, start, now, confidence, True)] if now else [], float).reshape(-1, EVENT_FIELDS)


@kernel
def _acceptance(strangeness: float) -> float:
    return 1 / (1 + math.exp(_ODDS_OF_STRANGENESS * strangeness))


@kernel
def decode_whole(scores: Array, arguments: tuple[Any, ...], out: Array) -> int:
    """Run each class's forward recursion over `scores` (n, states). Returns the number of events written to `out`."""
    first, start, transitions, scale, fade, reject, hold, lag, alphas, classes, streams = arguments
    stream, count, labels = streams[0], 0, len(first) - 1
    total, evidence, support = classes[_TOTAL], classes[_EVIDENCE], classes[_SUPPORT]
    frame, probability = classes[_FRAME], classes[_PROBABILITY]
    for t in range(len(scores)):
        stream["now"] += 1
        if not scores[t].any():  # a blank frame is no evidence, so it cannot settle a label either
            continue
        stream["heard"] += 1
        best, leader, mass, accepted = -np.inf, 0, 0.0, 1.0
        for c in range(labels):
            a, b = first[c], first[c + 1]
            frame[c] = forward_step(start[a:b], transitions[a:b], scores[t, a:b], alphas[0, a:b], alphas[1, a:b])
            best = max(best, frame[c])
        kept = fade**_FORGETTING if stream["leader"] == NO_LABEL else fade
        for c in range(labels):
            total[c] += frame[c] - best
            evidence[c] = kept * evidence[c] + max(frame[c] - best, _WORST_FRAME) - 1e-30  # never subnormal
            leader = c if evidence[c] > evidence[leader] else leader
        for c in range(labels):
            probability[c] = math.exp(max(scale * (evidence[c] - evidence[leader]), -80.0))
            mass += probability[c]
        if reject:
            stream["all_strangeness"] += scores[t, -1] * (_REST if 0 < scores[t, -1] <= IDLE else 1)
            step = max(1 - fade * fade, 1 / stream["heard"])
            stream["strangeness"] += step * (min(max(scores[t, -1], -_STRANGEST), _STRANGEST) - stream["strangeness"])
            accepted = _acceptance(stream["strangeness"])
            if stream["strangeness"] > (-_DOUBT if stream["leader"] == NO_LABEL else _DOUBT):
                leader = NO_LABEL
        for c in range(labels):
            probability[c] /= mass
        if leader != stream["leader"]:
            stream["leader"], stream["since"] = leader, stream["now"] - 1
        led = stream["now"] - stream["since"]
        if leader != stream["shown"] and led > hold:
            stream["shown"], confidence = leader, accepted * probability[leader] if leader >= 0 else 1 - accepted
            count = write_event(out, count, leader, stream["since"], stream["now"], confidence, False)
        if leader != stream["label"] and led > lag:
            if stream["label"] != _UNHEARD:
                confidence = support[stream["label"]] / support.sum()
                count = write_event(out, count, stream["label"], stream["start"], stream["since"], confidence, True)
                stream["start"] = stream["since"]
            stream["label"] = leader
            support[:] = 0
        if leader == stream["label"]:  # the frames in which a change is still settling are not this segment's
            for c in range(labels):
                support[c] += accepted * probability[c]
            support[labels] += 1 - accepted
    return count
