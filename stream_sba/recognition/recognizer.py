"""Rows in, events out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_sba.boosting.ensemble import Ensemble
from stream_sba.errors import SbaError, require
from stream_sba.events import Event
from stream_sba.kernel import Array
from stream_sba.label_sets import MOUTHS, members, renamed
from stream_sba.model import Decoding, Model, Scorer
from stream_sba.recognition.fused import Fused
from stream_sba.recognition.timed import TimedDecoder
from stream_sba.recognition.whole import WholeDecoder
from stream_sba.recording import DTYPES, Input, Recording, as_rows, check_axis

_LONGEST_BRIDGED_GAP = 1.0  # seconds
SMOOTHING_SECONDS = 0.03
_LONGEST_WINDOW = 86_400.0


class Recognizer:
    """Recognizes one stream. The final events do not depend on how the stream is cut into chunks.

    rate: rows a second. Audio needs it; otherwise it defaults to the model's.
    channels: their count or their names. Defaults to the model's, or for audio to that of the first chunk.
    dtype: "float32" or "int16", for chunks that are bytes.
    units: of points: "m", "cm", "mm" or "in". By default they are told from the body's size.
    up: the vertical axis of points. No feature depends on it, so it may always be left out.
    lag: seconds to wait before a segment is final. Defaults to the model's.
    window: seconds. A one-label model then gives one event for each whole window, from its rows alone.
    reject: whether input that is none of the classes gets a null label, or the nearest class's.
    label_set: "oculus" or "rhubarb" for mouth shapes in place of ARPAbet phonemes, or "ipa".
    """

    def __init__(
        self,
        model: Model,
        rate: float | None = None,
        *,
        channels: int | Sequence[str] | None = None,
        dtype: str = "float32",
        units: str | None = None,
        up: str | None = None,
        lag: float | None = None,
        window: float | None = None,
        reject: bool = True,
        label_set: str | None = None,
    ) -> None:
        check_axis(up)
        self.model = model
        self._audio = model.signal == "audio"
        require(rate is not None or not self._audio, "the model takes audio, so the sample rate must be given")
        require(dtype in DTYPES, f"dtype must be {' or '.join(DTYPES)}, not {dtype!r}")
        usual = model.front.input
        self._input = Input.of(
            usual.rate if rate is None else rate, usual.channels if channels is None else channels, units
        )
        self._channels_known = channels is not None or not self._audio
        self._dtype = DTYPES[dtype]
        self._decoding = model.decoding if lag is None else replace(model.decoding, lag=lag)
        self._reject, self._names, self.labels = bool(reject), model.names, model.labels
        if label_set is not None:
            names, self.labels = renamed(model.labels, label_set), members(label_set)
            self._names, self._members = (*names, None, None), np.array([self.labels.index(name) for name in names])
        self._label_set, self._weights, self._weighed = label_set, np.zeros(len(self.labels)), 0
        self._window = 0.0 if window is None else window * self._input.rate  # in rows
        count = self._input.channels
        self._one_frame = () if self._audio or window else ((count,), (1, count), (count / 3, 3), (1, count / 3, 3))
        self.frames = 0  # scored so far
        self.restart(0)
        frame = 1 / self._scorer.rate  # making the scorer refuses input that does not suit the model
        if window is not None:
            require(not model.timed, "a window applies only to models with one label per recording")
            require(
                frame <= window <= _LONGEST_WINDOW,
                f"a window must last from one frame to a day, not {window:g} s",
            )

    @property
    def probabilities(self) -> Array:
        """Each label's probability now, in the order of `labels`. Mouth shapes' are smoothed. Zeros at first."""
        now = self._decoder.probabilities[: len(self.model.labels)]
        if self._label_set is None:
            return now.astype(np.float32)
        smooth = self._label_set in MOUTHS and self._weights.any()
        kept = math.exp((self._weighed - self.frames) / self._scorer.rate / SMOOTHING_SECONDS) if smooth else 0
        self._weights = kept * self._weights + (1 - kept) * np.bincount(self._members, now, len(self.labels))
        self._weighed = self.frames
        return self._weights.astype(np.float32)

    def push(self, chunk: ArrayLike | bytes) -> list[Event]:
        """Take any number of rows, as (n,), (n, channels) or (n, points, 3), and return the events that they bring."""
        if type(chunk) is np.ndarray and chunk.shape in self._one_frame and chunk.dtype.kind == "f":
            return self._advance(chunk.astype(np.float32, "C").reshape(1, -1))  # a short cut for the commonest call
        rows = self._rows(chunk)
        if len(rows) <= self._scorer.block and not self._window:
            return self._advance(rows)
        events: list[Event] = []
        while len(rows):
            room = min(self._scorer.block, self._window_end() - self.rows) if self._window else self._scorer.block
            found, rows = self._advance(rows[:room]), rows[room:]
            if not self._window:
                events += found
            elif self.rows == self._window_end():
                events += self._flush()
                self.restart(self.rows)
        return events

    def skip(self, rows: int) -> list[Event]:
        """Let the time of `rows` missing rows pass. A gap of over a second ends all segments and has no label."""
        if rows <= _LONGEST_BRIDGED_GAP * self._input.rate:
            channels = self._input.channels
            blank = np.full((min(rows, self._scorer.block), channels), np.nan, np.float32)
            return [event for at in range(0, rows, max(len(blank), 1)) for event in self.push(blank[: rows - at])]
        events = [] if self._window else self._flush()
        before = self.rows
        self.restart(before + rows)
        return [*events, Event(None, self._seconds(before), self._seconds(self.rows), 0.0, True)]

    def finish(self) -> list[Event]:
        """End the stream and return its remaining events. What is pushed next starts a new stream at time 0."""
        events = [] if self._window else self._flush()
        self.restart(0)
        return events

    def restart(self, row: int) -> None:
        """Forget the stream so far, and go on from the time of `row`."""
        self.rows = self._origin = row
        for stage in "_scorer", "_decoder", "_fused":  # each is made again when it is next needed
            vars(self).pop(stage, None)

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.model, self._input)

    @cached_property
    def _decoder(self) -> TimedDecoder | WholeDecoder:
        return decoder_for(self.model, self._decoding, self._scorer.rate, self._reject)

    @cached_property
    def _fused(self) -> Fused | None:
        return Fused(self.model, self._scorer, self._decoder) if isinstance(self.model.observations, Ensemble) else None

    def _window_end(self) -> int:
        """Windows lie on a grid from the start of the stream, so that a fractional length does not drift."""
        return round((int((self._origin + 0.501) / self._window) + 1) * self._window)

    def _rows(self, chunk: ArrayLike | bytes) -> Array:
        channels = self._input.channels
        if isinstance(chunk, bytes):
            row = channels * self._dtype.itemsize
            if len(chunk) % row:
                raise SbaError(f"{len(chunk)} bytes are not whole rows of {channels} channels ({row} bytes each)")
            chunk = np.frombuffer(chunk, self._dtype).reshape(-1, channels)
        rows = as_rows(chunk, audio=self._audio, channels=channels if self._channels_known else None)
        if not self._channels_known and len(rows):
            source = replace(self._input, channels=rows.shape[1])
            self.model.front.open(source)  # refuses audio that lies the wrong way round
            self._input, self._channels_known = source, True
        return rows

    def _advance(self, rows: Array) -> list[Event]:
        self.rows += len(rows)
        if fused := self._fused:
            frames, count = fused.push(rows)
            self.frames += frames
            return self._events(fused.events[:count]) if count else []
        scores = self._scorer.push(rows)
        self.frames += len(scores)
        found = self._decoder.push(scores)
        return self._events(found) if len(found) else []

    def _flush(self) -> list[Event]:
        found = self._decoder.push(self._scorer.finish())
        if self._window and isinstance(self._decoder, WholeDecoder):
            events = self._events(self._decoder.verdict())
        else:
            events = self._events(np.concatenate([found, self._decoder.finish()]))
        if events:  # the last frame of audio may end a little before or after the last sample
            events[-1] = events[-1]._replace(end=self._seconds(self.rows))
        return events

    def _seconds(self, rows: int) -> float:
        return round(rows / self._input.rate, 6)

    def _events(self, found: Array) -> list[Event]:
        origin, rate = self._origin / self._input.rate, self._scorer.rate
        return [
            Event(
                self._names[int(k)], round(origin + a / rate, 6), round(origin + b / rate, 6), self._sure(p), final > 0
            )
            for k, a, b, p, final in found.tolist()
        ]

    def _sure(self, confidence: float) -> float:
        slope, offset = self._decoding.calibration
        if 0 < confidence < 1:
            confidence = 0.5 + math.tanh((slope * math.log(confidence / (1 - confidence)) + offset) / 2) / 2
        return round(confidence, 4)


def decoder_for(model: Model, decoding: Decoding, rate: float, reject: bool = True) -> TimedDecoder | WholeDecoder:
    if model.ngram:
        classes = model.topology.classes if reject else len(model.labels)
        return TimedDecoder(model.topology, model.ngram, decoding, rate, classes)
    return WholeDecoder(model.topology, decoding, rate, reject and model.likeness is not None)


def recognizer_for(model: Model, source: Input, **decoding: Any) -> Recognizer:
    return Recognizer(model, source.rate, channels=source.names or source.channels, units=source.units, **decoding)


def recognize(model: Model, recording: Recording, **decoding: Any) -> list[Event]:
    """The final events of a whole recording, timed from its first row."""
    recognizer, events = recognizer_for(model, recording.input, **decoding), []
    for missing, rows in recording.chunks():
        events += recognizer.skip(missing) + recognizer.push(rows)
    return [event for event in events + recognizer.finish() if event.final]


def weights(model: Model, recording: Recording, label_set: str, fps: float) -> Array:
    """The `probabilities` (n, labels) at times n / fps, with the delays of look-ahead and smoothing taken out."""
    recognizer, rate = recognizer_for(model, recording.input, label_set=label_set), model.front.rate
    times, found = [], []
    for rows in np.array_split(recording.rows, math.ceil(recording.seconds * rate)):
        scored = recognizer.frames
        recognizer.push(rows)
        if recognizer.frames > scored:
            times.append((recognizer.frames - 0.5) / rate - SMOOTHING_SECONDS * (label_set in MOUTHS))
            found.append(recognizer.probabilities)
    require(found, "it is too short")
    wanted = np.arange(math.ceil(recording.seconds * fps)) / fps
    return np.transpose([np.interp(wanted, times, column) for column in np.transpose(found)])


def warm_up(model: Model) -> None:
    """Compile or load every kernel that the model's streams will call."""
    recognizer = Recognizer(model, model.front.input.rate)
    recognizer.push(np.ones((1, model.front.input.channels)))
    recognizer.finish()
