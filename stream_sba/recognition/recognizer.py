"""Rows in, events out."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_sba.boosting.ensemble import Ensemble
from stream_sba.errors import SbaError, require
from stream_sba.events import Event
from stream_sba.kernel import Array, in_threads
from stream_sba.label_sets import MOUTHS, members, renamed
from stream_sba.model import Decoding, Model, Scorer
from stream_sba.recognition.fused import Found, Fused
from stream_sba.recognition.timed import TimedDecoder
from stream_sba.recognition.whole import WholeDecoder
from stream_sba.recording import DTYPES, Chunk, Input, Recording, as_rows, check_axis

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
        self._dtype = np.dtype(DTYPES[dtype])
        self._decoding = model.decoding if lag is None else replace(model.decoding, lag=lag)
        self._reject, self._names, self.labels = bool(reject), model.names, model.labels
        if label_set is not None:
            names, self.labels = renamed(model.labels, label_set), members(label_set)
            self._names, self._members = (*names, None, None), np.array([self.labels.index(name) for name in names])
        self._label_set, self._weights, self._weighed = label_set, np.zeros(len(self.labels)), 0
        self._window = 0.0 if window is None else window * self._input.rate  # in rows
        count = self._input.channels
        self._one_frame = () if self._audio else ((count,), (count / 3, 3), (1, count / 3, 3))
        self._items = {kind: kind.itemsize for kind in map(np.dtype, DTYPES.values())}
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
        if self._direct:  # a short cut for the commonest calls
            count = self._input.channels
            if type(chunk) is np.ndarray and chunk.nbytes <= self._direct:
                shape = chunk.shape
                if shape[1:] == (count,) or shape in self._one_frame or len(shape) == count == 1:
                    plain = chunk.astype(np.float32) if chunk.dtype.char == "d" else chunk
                    if item := self._items.get(plain.dtype):
                        return self._fused_push(plain.tobytes(), (count, item))
            elif type(chunk) is bytes and self._suits(chunk):
                return self._fused_push(chunk, (count, self._dtype.itemsize))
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

    @staticmethod
    def push_all(pushes: Sequence[tuple[Recognizer, bytes]], threads: int = 1) -> list[list[Event]]:
        """`push` for several streams at once. Those of one boosted model share a kernel call, or one a thread."""
        if len(pushes) <= 1:
            return [stream.push(data) for stream, data in pushes]
        out: list[list[Event]] = []
        groups: defaultdict[Model, list[tuple[int, tuple[Fused, bytes, tuple[int, int]]]]] = defaultdict(list)
        for i, (stream, data) in enumerate(pushes):
            if stream._suits(data) and stream._fused:
                groups[stream.model].append(
                    (i, (stream._fused, data, (stream._input.channels, stream._dtype.itemsize)))
                )
                out.append([])
            else:
                out.append(stream.push(data))
        for group in groups.values():
            calls = min(threads, 1 + len(group) // 2)
            parts = [group[k::calls] for k in range(calls)]
            results = in_threads(lambda part: Fused.push_all([job for _, job in part]), parts, threads)
            for (i, (_, data, form)), found in zip(chain(*parts), chain(*results), strict=True):
                out[i] = pushes[i][0]._note(len(data) // (form[0] * form[1]), found)
        return out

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
        self._direct = 0  # the most bytes that may go straight to the fused kernel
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

    def _suits(self, data: bytes) -> bool:
        return 0 < len(data) <= self._direct and not len(data) % (self._input.channels * self._dtype.itemsize)

    def _advance(self, rows: Array) -> list[Event]:
        if not self._fused:
            scores = self._scorer.push(rows)
            return self._note(len(rows), (len(scores), self._decoder.push(scores).tolist()))
        if self._channels_known and not self._window:
            self._direct = self._scorer.block * rows.shape[1] * 4
        return self._fused_push(rows.tobytes(), (rows.shape[1], 4)) if len(rows) else []

    def _fused_push(self, data: bytes, form: tuple[int, int]) -> list[Event]:
        assert self._fused
        return self._note(len(data) // (form[0] * form[1]), self._fused.push(data, form))

    def _note(self, rows: int, found: Found) -> list[Event]:
        self.rows += rows
        self.frames += found[0]
        return self._events(found[1]) if found[1] else []

    def _flush(self) -> list[Event]:
        found = self._decoder.push(self._scorer.finish())
        if self._window and isinstance(self._decoder, WholeDecoder):
            events = self._events(self._decoder.verdict().tolist())
        else:
            events = self._events(np.concatenate([found, self._decoder.finish()]).tolist())
        if events:  # the last frame of audio may end a little before or after the last sample
            events[-1] = events[-1]._replace(end=self._seconds(self.rows))
        return events

    def _seconds(self, rows: int) -> float:
        return round(1e6 * rows / self._input.rate) / 1e6

    def _events(self, found: list[list[float]]) -> list[Event]:
        """Rounding to a whole number is several times quicker than rounding to places."""
        origin, tick, names = 1e6 * self._origin / self._input.rate, 1e6 / self._scorer.rate, self._names
        return [
            Event(names[int(k)], round(origin + a * tick) / 1e6, round(origin + b * tick) / 1e6, self._sure(p), end > 0)
            for k, a, b, p, end in found
        ]

    def _sure(self, confidence: float) -> float:
        slope, offset = self._decoding.calibration
        if 0 < confidence < 1:
            confidence = 0.5 + math.tanh((slope * math.log(confidence / (1 - confidence)) + offset) / 2) / 2
        return round(confidence * 1e4) / 1e4


def decoder_for(model: Model, decoding: Decoding, rate: float, reject: bool = True) -> TimedDecoder | WholeDecoder:
    if model.ngram:
        classes = model.topology.classes if reject else len(model.labels)
        return TimedDecoder(model.topology, model.ngram, decoding, rate, classes, model.contexts)
    return WholeDecoder(model.topology, decoding, rate, reject and model.likeness is not None)


def recognizer_for(model: Model, source: Input, **decoding: Any) -> Recognizer:
    return Recognizer(model, source.rate, channels=source.names or source.channels, units=source.units, **decoding)


def final_events(model: Model, source: Input, chunks: Iterable[Chunk], **decoding: Any) -> Iterator[list[Event]]:
    """Those of each chunk, and then of the end."""
    recognizer = recognizer_for(model, source, **decoding)
    for missing, rows in chunks:
        yield [event for event in recognizer.skip(missing) + recognizer.push(rows) if event.final]
    yield [event for event in recognizer.finish() if event.final]


def recognize(model: Model, recording: Recording, **decoding: Any) -> list[Event]:
    """The final events of a whole recording, timed from its first row."""
    return list(chain.from_iterable(final_events(model, recording.input, recording.chunks(), **decoding)))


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
