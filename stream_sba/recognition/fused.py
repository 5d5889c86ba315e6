"""A boosted model's stages in one call, for one stream or many: for a frame or two, a call costs more than its work.

The stages keep their own state and kernels. This only hands each one's output to the next.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numba
import numpy as np

from stream_sba.boosting.ensemble import Ensemble, ensemble_scores
from stream_sba.features.audio import AudioStream, audio_frames
from stream_sba.features.motion import motion_frames
from stream_sba.features.pool import pool_features
from stream_sba.kernel import Array, inner, kernel
from stream_sba.likeness import compare
from stream_sba.model import Model, Scorer
from stream_sba.recognition.borrowing import Box, address_of, borrowed, box_at
from stream_sba.recognition.event_rows import EVENT_FIELDS
from stream_sba.recognition.timed import TimedDecoder, decode_timed
from stream_sba.recognition.whole import WholeDecoder, decode_whole

State = tuple[Any, ...] | None
Found = tuple[int, list[list[float]]]  # the count of frames that were scored, and the events' rows

# A job is one stream's part of a call. The kernel writes the last two.
_ADDRESS, _BYTES, _CHANNELS, _ITEM, _FRAMES, _EVENTS = range(6)


class Fused:
    """It takes whole rows as bytes: float32, or int16 where the `item` size is 2."""

    def __init__(self, model: Model, scorer: Scorer, decoder: TimedDecoder | WholeDecoder) -> None:
        assert isinstance(model.observations, Ensemble)
        front, likeness = scorer.front, model.likeness
        widths = model.front.width, len(model.pool.features), model.observations.states + bool(likeness)
        fronts = (front.arguments, None) if isinstance(front, AudioStream) else (None, front.arguments)
        decoders = (decoder.arguments, None) if model.timed else (None, decoder.arguments)
        trees, guard = model.observations.arguments(), likeness and likeness.arguments(timed=model.timed)
        self._owned = (front.hop, widths), (*fronts, scorer.pool.arguments, trees, guard, *decoders)
        self._box, self.address = _boxed(self._owned)
        self._hop, self._call = front.hop, _compiled(self._box._numba_type_)
        self._job = np.array([[self.address, 2**62, 0, 0, 0, 0]])
        self._form, self._room, self._events = (0, 0), -1, np.empty((0, EVENT_FIELDS))

    def push(self, data: bytes, form: tuple[int, int]) -> Found:
        """`form` is the count of channels, and the size of an item."""
        if len(data) > self._room or form != self._form:
            self._job[0, _CHANNELS : _ITEM + 1] = self._form = form
            self._room, self._events = len(data), np.empty((self._most_events(data, form), EVENT_FIELDS))
        frames, count = self._call(self._box, self._job, data, self._events)
        return frames, self._events[:count].tolist() if count else []

    def _most_events(self, data: bytes, form: tuple[int, int]) -> int:
        return 2 * (int(len(data) // (form[0] * form[1]) / self._hop) + 2)

    @staticmethod
    def push_all(pushes: Sequence[tuple[Fused, bytes, tuple[int, int]]]) -> list[Found]:
        """`push` for several streams of one model."""
        first = pushes[0][0]
        jobs = np.array([(fused.address, len(data), *form, 0, 0) for fused, data, form in pushes])
        events = np.empty((sum([fused._most_events(data, form) for fused, data, form in pushes]), EVENT_FIELDS))
        count = first._call(first._box, jobs, b"".join([data for _, data, _ in pushes]), events)[1]
        rows, start = events[:count].tolist(), 0
        return [(frames, rows[start : (start := end)]) for frames, end in jobs[:, _FRAMES:].tolist()]


@cache
def _compiled(box: Any) -> Callable[..., tuple[int, int]]:
    """The kernel without the dispatcher, which would look at its arguments' types on every call."""
    arguments = np.zeros((1, 1), np.int64), b"", np.zeros((1, 1))
    dispatcher: Any = _push
    function: Callable[..., tuple[int, int]] = dispatcher.compile((box, *map(numba.typeof, arguments)))
    return function


@kernel
def _boxed(arguments: tuple[Any, ...]) -> tuple[Any, int]:
    box = Box(borrowed(arguments))
    return box, address_of(box)


@kernel
def _push(like: Any, jobs: Array, data: bytes, events: Array) -> tuple[int, int]:
    """Returns the counts of frames and events. A job's own count of events includes those of the jobs before it."""
    raw, start, frames, count = np.frombuffer(data, np.uint8), 0, 0, 0
    for job in jobs:
        (hop, widths), stages = box_at(job[_ADDRESS], like).arguments
        own = raw[start : start + job[_BYTES]]
        rows = np.empty((len(own) // (job[_CHANNELS] * job[_ITEM]), job[_CHANNELS]), np.float32)
        work = np.empty((int(len(rows) / hop) + 2) * sum(widths), np.float32)
        job[_FRAMES], found = _stages((own, rows, work, events[count:]), widths, *stages)
        start, frames, count = start + len(own), frames + job[_FRAMES], count + found
        job[_EVENTS] = count
    return frames, count


@inner
def _stages(
    arrays: tuple[Array, Array, Array, Array],
    widths: tuple[int, int, int],
    audio: State,
    motion: State,
    pool: tuple[Any, ...],
    trees: tuple[Any, ...],
    likeness: State,
    timed: State,
    whole: State,
) -> tuple[int, int]:
    """numba compiles only the stages that are not None."""
    data, rows, work, events = borrowed(arrays)
    if len(data) == 4 * rows.size:
        copy = rows.reshape(-1).view(np.uint8)
        for i in range(len(data)):
            copy[i] = data[i]
    else:
        flat, gain = rows.reshape(-1), np.float32(1 if audio is None else 2**-15)
        for i in range(len(flat)):
            flat[i] = np.int16(data[2 * i] | data[2 * i + 1] << 8) * gain
    room, count = len(work) // sum(widths), 0
    frames, work = work[: room * widths[0]].reshape(room, widths[0]), work[room * widths[0] :]
    features, work = work[: room * widths[1]].reshape(room, widths[1]), work[room * widths[1] :]
    if audio is not None:
        count = audio_frames(rows, audio, frames)
    if motion is not None:
        count = motion_frames(rows, motion, frames)
    features = features[: pool_features(frames[:count], pool, features)]
    scores = work.reshape(room, widths[2])[: len(features)]
    ensemble_scores(features, trees, scores)
    if likeness is not None:
        compare(features, likeness, scores)
    if timed is not None:
        count = decode_timed(scores, timed, events)
    if whole is not None:
        count = decode_whole(scores, whole, events)
    return len(scores), count
