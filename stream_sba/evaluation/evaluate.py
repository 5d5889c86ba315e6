"""A model against labelled recordings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from stream_sba.errors import naming, require
from stream_sba.evaluation.folding import fold
from stream_sba.events import Event
from stream_sba.model import Model, Scorer
from stream_sba.recognition.recognizer import recognize
from stream_sba.recording import Recording, Segment
from stream_sba.tallies import (
    Decision,
    Tally,
    classify_segments,
    tally_decision,
    tally_decoding,
    tally_segments,
)


class Outcome(NamedTuple):
    """How one recording was recognized."""

    name: str
    group: str | None
    truth: list[Segment]
    events: list[Event]
    decisions: list[Decision]
    known: tuple[str, ...]  # the model's labels
    tally: Tally


def evaluate(model: Model, recordings: Iterable[Recording], **decoding: Any) -> dict[str, float]:
    return summarize([judge(model, recording, **decoding).tally for recording in recordings])


def summarize(tallies: Sequence[Tally]) -> dict[str, float]:
    """The error rates of some recordings, and the counts behind them."""
    total = sum(tallies, Tally())
    require(total.segments, "there is nothing to score: no labelled segment or whole window")
    counts = {"recordings": len(tallies), "segments": total.segments, "seconds": round(total.seconds, 3)}
    return total.rates() | counts


def judge_all(model: Model, reader: Callable[[], list[Recording]], **decoding: Any) -> list[Outcome]:
    return [judge(model, recording, **decoding) for recording in reader()]


def judge(
    model: Model, recording: Recording, *, lag: float | None = None, window: float | None = None, reject: bool = True
) -> Outcome:
    recording = recording.loaded()
    needed = "timed labels, in an 'annotation'" if model.timed else "one label per recording, in a 'label'"
    with naming(recording.name):
        require(
            model.timed == (recording.label is None) and not recording.sequence,
            f"this model is scored against {needed} column",
        )
        truth, known = fold(recording.truth, model.labels), model.labels
        if model.timed:
            scorer = Scorer(model, recording.input)
            decisions = classify_segments(model, scorer.whole(recording.rows), scorer.rate, truth, reject)
            events = recognize(model, recording, lag=lag, window=window, reject=reject)
            tally = tally_segments(decisions, known) + tally_decoding(events, truth, known)
        else:
            unbroken = replace(recording, gaps=())  # a long gap would end the decision, and not just be missing rows
            events = recognize(
                model, unbroken, lag=lag, window=recording.seconds if window is None else window, reject=reject
            )
            decisions = [(truth[0].label, event.label) for event in events]
            tally = sum(
                (tally_decision(e.label, Segment(e.start, e.end, truth[0].label), known) for e in events), Tally()
            )
    return Outcome(recording.name, recording.group, truth, events, decisions, known, tally)
