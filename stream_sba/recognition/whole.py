"""The decoder for one label per recording: a running forward likelihood for each class, which slowly forgets."""

import math

import numpy as np

from stream_sba.hmm.recursions import forward_step
from stream_sba.hmm.topology import Topology
from stream_sba.kernel import Array, kernel
from stream_sba.model import Decoding
from stream_sba.recognition.event_rows import EVENT_FIELDS, NO_LABEL, write_event

_MEMORY_SECONDS = 1.0
_WORST_FRAME = -10.0  # in logs below the best class: bounds how long a newcomer takes to catch up

_STREAM = np.dtype([("now", "i8"), ("start", "i8"), ("label", "i8"), ("leader", "i8"), ("since", "i8")])
_TOTAL, _EVIDENCE, _SUPPORT, _FRAME, _PROBABILITY = _ROWS = range(5)


class WholeDecoder:
    """A label is *settled* once it has led for `lag`. Its segment becomes final when another one settles."""

    def __init__(self, topology: Topology, decoding: Decoding, rate: float) -> None:
        self._stream = np.array([(0, 0, NO_LABEL, NO_LABEL, 0)], _STREAM)
        self._classes = np.zeros((len(_ROWS), topology.classes))
        self.probabilities = self._classes[_PROBABILITY]
        self._arguments = (
            *(topology.first, topology.start, topology.transitions),
            *(decoding.scale, math.exp(-1 / (_MEMORY_SECONDS * rate)), round(decoding.lag * rate)),
            *(np.zeros((2, topology.states)), self._classes, self._stream),
        )

    def push(self, scores: Array) -> Array:
        out = np.empty((2 * len(scores), EVENT_FIELDS))
        return out[: _decode(scores, *self._arguments, out)]

    def finish(self) -> Array:
        """The last segment. If it is the only one, its label is the likeliest over all frames, with none forgotten."""
        return self.verdict() if self._stream["start"][0] == 0 else self._segment(int(self._stream["label"][0]))

    def verdict(self) -> Array:
        """One event for all frames so far."""
        heard = self._stream["leader"][0] != NO_LABEL
        event = self._segment(int(self._classes[_TOTAL].argmax()) if heard else NO_LABEL)
        event[:, 1] = 0
        return event

    def _segment(self, label: int) -> Array:
        now, start = self._stream[0].tolist()[:2]
        support = self._classes[_SUPPORT]
        confidence = support[label] / support.sum() if support.any() else 0.0
        return np.array([(label, start, now, confidence, True)] if now else [], float).reshape(-1, EVENT_FIELDS)


@kernel
def _decode(
    scores: Array,
    first: Array,
    start: Array,
    transitions: Array,
    scale: float,
    fade: float,
    lag: int,
    alphas: Array,
    classes: Array,
    streams: Array,
    out: Array,
) -> int:
    """Run each class's forward recursion over `scores` (n, states). Returns the number of events written to `out`."""
    stream, count = streams[0], 0
    total, evidence, support = classes[_TOTAL], classes[_EVIDENCE], classes[_SUPPORT]
    frame, probability = classes[_FRAME], classes[_PROBABILITY]
    for t in range(len(scores)):
        stream["now"] += 1
        if not scores[t].any():  # a blank frame is no evidence, so it cannot settle a label either
            continue
        for c in range(len(total)):
            a, b = first[c], first[c + 1]
            frame[c] = forward_step(start[a:b], transitions[a:b], scores[t, a:b], alphas[0, a:b], alphas[1, a:b])
        best, leader = frame.max(), 0
        for c in range(len(total)):
            total[c] += frame[c] - best
            evidence[c] = fade * evidence[c] + max(frame[c] - best, _WORST_FRAME) - 1e-30  # never subnormal
            leader = c if evidence[c] > evidence[leader] else leader
        for c in range(len(total)):
            probability[c] = math.exp(max(scale * (evidence[c] - evidence[leader]), -80.0))
        share = 1 / probability.sum()
        for c in range(len(total)):
            probability[c] *= share
            support[c] += probability[c]
        if leader != stream["leader"]:
            stream["leader"], stream["since"] = leader, stream["now"] - 1
            count = write_event(out, count, leader, stream["since"], stream["now"], probability[leader], False)
        if leader != stream["label"] and stream["now"] - stream["since"] > lag:
            if stream["label"] != NO_LABEL:
                confidence = support[stream["label"]] / support.sum()
                count = write_event(out, count, stream["label"], stream["start"], stream["since"], confidence, True)
                stream["start"] = stream["since"]
                support[:] = probability
            stream["label"] = leader
    return count
