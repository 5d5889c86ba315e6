"""Counting a recognizer's errors."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import kaldialign
import numpy as np

from stream_sba.events import Event
from stream_sba.hmm.recursions import class_log_likelihoods
from stream_sba.kernel import Array
from stream_sba.model import Model
from stream_sba.recording import Segment, is_silence

Decision = tuple[str, str | None]  # the true label, and the one that was given


@dataclass(frozen=True)
class Tally:
    """Counts that add up over recordings."""

    segments: int = 0
    wrong_segments: int = 0
    rejected: int = 0
    labels: int = 0
    edits: int = 0
    seconds: float = 0.0
    wrong_seconds: float = 0.0

    def __add__(self, other: Tally) -> Tally:
        return Tally(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    def rates(self) -> dict[str, float]:
        return {
            "segment_error": self.wrong_segments / max(self.segments, 1),
            "label_error_rate": self.edits / max(self.labels, 1),
            "frame_error": self.wrong_seconds / (self.seconds or 1),
            "rejected": self.rejected / max(self.segments, 1),
        }


def is_right(decided: str | None, truth: str, known: Sequence[str]) -> bool:
    return decided == (truth if truth in known else None)


def tally_decision(label: str | None, truth: Segment, known: Sequence[str]) -> Tally:
    """One decision about a whole recording or window."""
    wrong, seconds = int(not is_right(label, truth.label, known)), truth.end - truth.start
    return Tally(1, wrong, int(label is None), 1, wrong, seconds, wrong * seconds)


def classify_segments(
    model: Model, scores: Array, rate: float, truth: Sequence[Segment], reject: bool = True
) -> list[Decision]:
    """Classify each segment but silence by itself, from its frames' `scores` and how common each class is."""
    assert model.ngram
    names = model.names[: model.topology.classes]
    candidates = [reject if name is None else not is_silence(name) for name in names]
    priors = np.where(candidates, np.log(model.ngram.probabilities[0]), -np.inf)
    decisions = []
    for segment in truth:
        if not is_silence(segment.label):
            frames = scores[slice(*segment.frames(rate, len(scores)))] * np.float32(model.decoding.scale)
            best = (class_log_likelihoods(model.topology, frames) + priors).argmax()
            decisions.append((segment.label, names[best] if frames.any() else None))
    return decisions


def tally_segments(decisions: Sequence[Decision], known: Sequence[str]) -> Tally:
    wrong = sum(not is_right(decided, truth, known) for truth, decided in decisions)
    return Tally(len(decisions), wrong, sum(decided is None for _, decided in decisions))


def tally_decoding(events: Sequence[Event], truth: Sequence[Segment], known: Sequence[str]) -> Tally:
    """Free decoding against the truth: the edits between the two sequences, and the time with the wrong label."""
    spoken = [segment.label for segment in truth if not is_silence(segment.label)]
    decoded = [event.label for event in events if event.label and not is_silence(event.label)]
    ends = [event.end for event in events]
    seconds = right = 0.0
    for segment in truth:
        seconds += segment.end - segment.start
        for event in events[bisect(ends, segment.start) : bisect(ends, segment.end) + 1]:
            if is_right(event.label, segment.label, known):
                right += max(0, min(event.end, segment.end) - max(event.start, segment.start))
    edits = int(kaldialign.edit_distance(spoken, decoded)["total"]) if spoken else len(decoded)
    return Tally(labels=len(spoken), edits=edits, seconds=seconds, wrong_seconds=max(0, seconds - right))
