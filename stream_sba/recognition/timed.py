"""The decoder for timed labels: class HMMs joined in a loop under an n-gram.

A *token* holds the forward probability of one HMM state after one n-gram history. Where paths meet their
probabilities add, and the token remembers the segments of the likeliest single path. Once the best token's oldest
segment ended `lag` frames ago, that segment is final, and the tokens that disagree with it are dropped.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from stream_sba.exponentials import exponentials
from stream_sba.hmm.contexts import Contexts
from stream_sba.hmm.ngram import NGram
from stream_sba.hmm.topology import Topology
from stream_sba.kernel import Array, inner, kernel
from stream_sba.model import Decoding
from stream_sba.recognition.event_rows import EVENT_FIELDS, NO_LABEL, write_event

_TOKENS = (64, 128)  # kept per frame without and with contexts, or one per label if that is more
_PENDING = 8  # ended segments that a token can hold; the best one's oldest becomes final early to make room
_WORST_FRAME = -30.0  # in logs below the best state: no single frame can rule a path out
_WIDEST_BEAM = 1e-30

_TOKEN = np.dtype(
    [
        ("history", "i4"),
        ("state", "i2"),
        ("neighbour", "i2"),  # the label before its own, or in a state that looks ahead, the one after
        ("mass", "f8"),
        ("strongest", "f8"),  # the probability of its likeliest path. By mass, a long wait would beat any fresh entry
        ("start", "i8"),  # of the segment that it is in
        ("support", "f8"),  # the probability of that segment's label, summed over its frames
        ("pending", "i8"),
        ("ends", "i8", _PENDING),
        ("labels", "i2", _PENDING),
        ("confidences", "f4", _PENDING),
    ],
    align=True,
)
_CANDIDATE = np.dtype(
    [
        *(("history", "i4"), ("state", "i2"), ("neighbour", "i2")),
        *(("mass", "f8"), ("strongest", "f8"), ("source", "i4"), ("enters", "?")),
    ],
    align=True,
)
_STREAM = np.dtype(
    [("now", "i8"), ("settled", "i8"), ("alive", "i8"), ("side", "i8"), ("leader", "i8"), ("beam", "f8")]
)


class _Loop(NamedTuple):
    label: Array  # (states,) the class that owns each state
    first: Array
    start: Array
    transitions: Array
    end: Array
    entries: Array  # the states that a segment may start in
    probabilities: Array
    successors: Array
    columns: Array
    ahead: Array


@lru_cache(maxsize=4)
def _loop(topology: Topology, ngram: NGram, contexts: Contexts | None, classes: int) -> _Loop:
    label = np.repeat(np.arange(topology.classes, dtype=np.uint32), np.diff(topology.first))
    entries = np.flatnonzero(topology.start[: topology.first[classes]]).astype(np.uint32)
    chains = topology.first, topology.start, topology.transitions, topology.end
    contexts = contexts or Contexts(np.arange(len(label), dtype=np.int32)[:, None], np.zeros(len(label), np.int8))
    return _Loop(label, *chains, entries, ngram.probabilities, ngram.successors, contexts.columns, contexts.ahead)


class TimedDecoder:
    """It enters only the first `classes`."""

    def __init__(
        self,
        topology: Topology,
        ngram: NGram,
        decoding: Decoding,
        rate: float,
        classes: int,
        contexts: Contexts | None = None,
    ) -> None:
        loop = _loop(topology, ngram, contexts, classes)
        kept = max(_TOKENS[contexts is not None], topology.classes)
        room = kept * (topology.transitions.shape[1] + 1) + len(loop.entries)
        self.probabilities = np.zeros(topology.classes)
        self._label = loop.label
        self._tokens = np.zeros((2, kept), _TOKEN)
        self._stream = np.array([(0, 0, 0, 0, NO_LABEL, 1e-6)], _STREAM)
        self.arguments = (
            *(loop, float(decoding.scale), math.exp(-decoding.penalty), round(decoding.lag * rate)),
            *(self._tokens, np.zeros(room, _CANDIDATE), np.zeros(2 << room.bit_length(), np.uint16)),
            *(np.zeros(max(topology.states + 1, loop.columns.max() + 1), np.float32), self._stream, self.probabilities),
        )

    def push(self, scores: Array) -> Array:
        out = np.empty((2 * len(scores), EVENT_FIELDS))
        return out[: decode_timed(scores, self.arguments, out)]

    def finish(self) -> Array:
        """The best token's segments that are not final yet."""
        now, settled, alive, side = self._stream[0].tolist()[:4]
        segments = [(NO_LABEL, now, 0.0)]
        if alive:
            tokens = self._tokens[side, :alive]
            best = tokens[tokens["mass"].argmax()]
            segments = list(zip(best["labels"], best["ends"], best["confidences"], strict=True))[: best["pending"]]
            segments.append((self._label[best["state"]], now, best["support"] / (now - best["start"])))
        events = []
        for label, end, confidence in segments:
            if settled < now:
                start, settled = settled, max(end, settled + 1)
                events.append((label, start, settled, confidence, True))
        return np.array(events, float).reshape(-1, EVENT_FIELDS)


@kernel
def decode_timed(scores: Array, arguments: tuple[Any, ...], out: Array) -> int:
    """Run the forward recursion over `scores` (n, states). Returns the number of events written to `out`."""
    loop, scale, toll, lag, tokens, candidates, slots, emission, streams, probabilities = arguments
    stream, count = streams[0], len(out[:0])  # a literal 0 would compile `_lead` twice
    for t in range(len(scores)):
        row = scores[t]
        if row.any():  # a blank frame is no evidence: time passes, and the tokens stay as they are
            exponentials(row, np.float32(scale), np.float32(_WORST_FRAME), emission)
            old = tokens[stream["side"], : stream["alive"]]
            stream["side"] = 1 - stream["side"]
            offered = _expand(old, loop, emission, toll, stream["beam"], candidates, slots)
            _prune(candidates[:offered], old, loop.label, streams, tokens[stream["side"]])
        stream["now"] += 1
        if stream["alive"]:
            alive = tokens[stream["side"], : stream["alive"]]
            count = _lead(alive, loop.label, streams, probabilities, out, count)
            count = _settle(alive, lag, streams, out, count)
    return count


@inner
def _expand(
    tokens: Array, loop: _Loop, emission: Array, toll: float, beam: float, candidates: Array, slots: Array
) -> int:
    """Move every token one frame on, into `candidates`. `slots` is a hash table that finds where paths meet."""
    label, first, start, transitions, end, entries, probabilities, successors, columns, ahead = loop
    last_neighbour = columns.shape[1] - 1

    def offer(count: int, history: int, state: int, neighbour: int, mass: float, source: int, enters: bool) -> int:
        path = mass * tokens[source]["strongest"] / tokens[source]["mass"] if len(tokens) else mass
        slot = (history * 40503 + state * 97 + neighbour * 1031) & (len(slots) - 1)
        while slots[slot]:
            other = candidates[slots[slot] - 1]
            if other["history"] == history and other["state"] == state and other["neighbour"] == neighbour:
                other["mass"] += mass
                if path > other["strongest"]:
                    other["strongest"], other["source"], other["enters"] = path, source, enters
                return count
            slot = (slot + 1) & (len(slots) - 1)
        if count < len(candidates):
            new = candidates[count]
            new["history"], new["state"], new["neighbour"] = history, state, neighbour
            new["mass"], new["strongest"], new["source"], new["enters"] = mass, path, source, enters
            slots[slot] = count + 1
        return count + 1

    while True:
        slots[:] = 0
        count, best = 0, 1e-300
        for i in range(len(tokens)):
            state, neighbour = np.uint32(tokens[i]["state"]), tokens[i]["neighbour"]
            base = first[label[state]]
            for to in range(base, first[label[state] + 1]):
                if transitions[state, to - base] > 0 and ahead[to] == ahead[state]:
                    mass = tokens[i]["mass"] * transitions[state, to - base] * emission[columns[to, neighbour]]
                    best = max(best, mass)
                    count = offer(count, tokens[i]["history"], to, neighbour, mass, i, False)
        threshold = best * beam
        for i in range(max(len(tokens), 1)):
            history, leaving, own = 0, 1.0, 0  # the first frame enters from the empty history
            if len(tokens):
                state = np.uint32(tokens[i]["state"])
                history, leaving, own = tokens[i]["history"], tokens[i]["mass"] * end[state] * toll, label[state]
                last = first[own + 1] - 1
                if tokens[i]["pending"] == _PENDING:
                    leaving = 0.0
                if ahead[state]:
                    chosen = tokens[i]["neighbour"]
                    for to in range(first[chosen], first[chosen + 1]):
                        mass = leaving * start[to] * emission[columns[to, own]]
                        if mass > threshold:
                            count = offer(count, history, to, own, mass, i, True)
                    continue
                choosing = tokens[i]["mass"] * transitions[state, last - first[own]] * ahead[last]
                if choosing > threshold:
                    chances = probabilities[history]
                    for k in range(len(chances)):
                        mass = choosing * chances[k] * emission[columns[last, k]]
                        if mass > threshold:
                            count = offer(count, successors[history, k], last, k, mass, i, False)
            if leaving > threshold:
                chances, neighbour = probabilities[history], min(own, last_neighbour)
                for state in entries:
                    mass = leaving * chances[label[state]] * start[state] * emission[columns[state, neighbour]]
                    if mass > threshold:
                        count = offer(count, successors[history, label[state]], state, neighbour, mass, i, True)
        if count <= len(candidates):
            return count
        beam *= 16


@inner
def _prune(candidates: Array, old: Array, label: Array, streams: Array, new: Array) -> None:
    """Make tokens of the best candidates. The beam narrows until they fit, and widens again while there is room."""
    stream = streams[0]
    best = strongest = 0.0
    for i in range(len(candidates)):
        best, strongest = max(best, candidates[i]["mass"]), max(strongest, candidates[i]["strongest"])
    beam = max(stream["beam"] / 2, _WIDEST_BEAM)
    while beam < 0.5:
        within = 0
        for i in range(len(candidates)):
            within += candidates[i]["mass"] >= best * beam
        if within <= len(new):
            break
        beam *= 2
    alive = 0
    for i in range(len(candidates)):
        candidate = candidates[i]
        if candidate["mass"] < best * min(beam, 1.0) or alive == len(new):
            continue
        token = new[alive]
        if len(old):
            new[alive] = old[candidate["source"]]
            if candidate["enters"]:
                last = token["pending"]
                token["ends"][last], token["labels"][last] = stream["now"], label[token["state"]]
                token["confidences"][last] = token["support"] / (stream["now"] - token["start"])
                token["pending"] = last + 1
        if candidate["enters"]:
            token["start"], token["support"] = stream["now"], 0.0
        token["history"], token["state"] = candidate["history"], candidate["state"]
        token["neighbour"] = candidate["neighbour"]
        token["mass"], token["strongest"] = candidate["mass"] / best, max(candidate["strongest"] / strongest, 1e-200)
        alive += 1
    stream["alive"], stream["beam"] = alive, beam


@inner
def _lead(tokens: Array, label: Array, streams: Array, probabilities: Array, out: Array, count: int) -> int:
    """Sum the tokens into each label's probability now, and write a partial event if another label leads."""
    stream = streams[0]
    probabilities[:] = 0
    for i in range(len(tokens)):
        probabilities[label[tokens[i]["state"]]] += tokens[i]["mass"]
    share, leader = 1 / probabilities.sum(), 0
    for k in range(len(probabilities)):
        probabilities[k] *= share
        leader = k if probabilities[k] > probabilities[leader] else leader
    start, strongest = 0, 0.0
    for i in range(len(tokens)):
        token = tokens[i]
        token["support"] += probabilities[label[token["state"]]]
        if label[token["state"]] == leader and token["mass"] > strongest:
            start, strongest = token["start"], token["mass"]
    if leader == stream["leader"]:
        return count
    stream["leader"] = leader
    return write_event(out, count, leader, max(start, stream["settled"]), stream["now"], probabilities[leader], False)


@inner
def _settle(tokens: Array, lag: int, streams: Array, out: Array, count: int) -> int:
    """Make the best token's oldest segment final if it is due. A path that won late has its boundary moved up."""
    stream = streams[0]
    best = tokens[0]
    for i in range(len(tokens)):
        if tokens[i]["mass"] > best["mass"]:
            best = tokens[i]
    due = stream["now"] - 1 - lag
    if best["pending"] == 0 or (best["ends"][0] > due and best["pending"] < _PENDING):
        return count
    label, end = best["labels"][0], max(best["ends"][0], due, stream["settled"] + 1)
    count = write_event(out, count, label, stream["settled"], end, best["confidences"][0], True)
    alive = 0
    for i in range(len(tokens)):
        token = tokens[i]
        if token["pending"] and token["labels"][0] == label:
            token["pending"] -= 1
            for k in range(token["pending"]):
                token["ends"][k], token["labels"][k] = token["ends"][k + 1], token["labels"][k + 1]
                token["confidences"][k] = token["confidences"][k + 1]
            tokens[alive] = token
            alive += 1
    stream["settled"], stream["alive"] = end, alive
    return count
