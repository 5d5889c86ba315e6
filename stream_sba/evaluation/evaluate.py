"""A model against labelled recordings."""

from collections.abc import Iterable

from stream_sba.errors import naming, require
from stream_sba.evaluation.errors import Tally, tally_decision, tally_decoding, tally_segments
from stream_sba.evaluation.folding import fold
from stream_sba.model import Model, Scorer
from stream_sba.recognition.recognizer import recognize
from stream_sba.recording import Recording, Segment


def evaluate(
    model: Model, recordings: Iterable[Recording], lag: float | None = None, window: float | None = None
) -> dict[str, float]:
    """The error rates, and the counts behind them."""
    total, count = Tally(), 0
    for recording in recordings:
        with naming(recording.name):
            total += _tally(model, recording, lag, window)
        count += 1
    require(total.segments, "there is nothing to score: no labelled segment or whole window")
    return {**total.rates(), "recordings": count, "segments": total.segments, "seconds": round(total.seconds, 3)}


def _tally(model: Model, recording: Recording, lag: float | None, window: float | None) -> Tally:
    needed = (
        "timed labels, in an 'annotation' column" if model.timed else "one label per recording, in a 'label' column"
    )
    require(model.timed == (recording.label is None), f"this model is scored against {needed}")
    truth = fold(recording.truth, model.labels)
    if model.timed:
        scorer = Scorer(model, recording.input)
        given = tally_segments(model, scorer.whole(recording.rows), scorer.rate, truth)
        return given + tally_decoding(recognize(model, recording, lag, window), truth, model.labels)
    events = recognize(model, recording, lag, recording.seconds if window is None else window)
    return sum(
        (tally_decision(e.label, Segment(e.start, e.end, truth[0].label), model.labels) for e in events), Tally()
    )
