"""A boosted model's stages in one call, since for a frame or two each call from Python costs more than its work.

The stages keep their own state and kernels. This only hands each one's output to the next.
"""

from typing import Any

import numpy as np
from numba import types
from numba.experimental import structref

from stream_sba.boosting.ensemble import Ensemble, ensemble_scores
from stream_sba.features.audio import AudioStream, audio_frames
from stream_sba.features.motion import motion_frames
from stream_sba.features.pool import pool_features
from stream_sba.kernel import Array, kernel
from stream_sba.likeness import compare
from stream_sba.model import Model, Scorer
from stream_sba.recognition.event_rows import EVENT_FIELDS
from stream_sba.recognition.timed import TimedDecoder, decode_timed
from stream_sba.recognition.whole import WholeDecoder, decode_whole

State = tuple[Any, ...] | None


@structref.register
class _BoxType(types.StructRef):
    pass


class _Box(structref.StructRefProxy):
    """Arguments that numba has unpacked once and for all."""


structref.define_proxy(_Box, _BoxType, ["arguments"])


class Fused:
    """After a `push`, its events are the first rows of `events`."""

    def __init__(self, model: Model, scorer: Scorer, decoder: TimedDecoder | WholeDecoder) -> None:
        assert isinstance(model.observations, Ensemble)
        front, likeness = scorer.front, model.likeness
        widths = model.front.width, len(model.pool.features), model.observations.states + bool(likeness)
        fronts = (front.arguments, None) if isinstance(front, AudioStream) else (None, front.arguments)
        decoders = (decoder.arguments, None) if model.timed else (None, decoder.arguments)
        middle = scorer.pool.arguments, model.observations.arguments, likeness and likeness.arguments(timed=model.timed)
        self._box, self._hop = _boxed((front.hop, widths, *fronts, *middle, *decoders)), front.hop
        self._room, self.events = -1, np.empty((0, EVENT_FIELDS))

    def push(self, rows: Array) -> tuple[int, int]:
        """The counts of frames scored and of events."""
        if len(rows) > self._room:
            self._room, self.events = len(rows), np.empty((2 * (int(len(rows) / self._hop) + 2), EVENT_FIELDS))
        return _push(rows, self.events, self._box)


@kernel
def _boxed(arguments: tuple[Any, ...]) -> _Box:
    return _Box(arguments)


@kernel
def _push(rows: Array, events: Array, box: Any) -> tuple[int, int]:
    return _stages(rows, events, *box.arguments)


@kernel
def _stages(
    rows: Array,
    events: Array,
    hop: float,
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
    frames, count = np.empty((int(len(rows) / hop) + 2, widths[0]), np.float32), 0
    if audio is not None:
        count = audio_frames(rows, audio, frames)
    if motion is not None:
        count = motion_frames(rows, motion, frames)
    features = np.empty((count, widths[1]), np.float32)
    features = features[: pool_features(frames[:count], pool, features)]
    scores = np.zeros((len(features), widths[2]), np.float32)
    ensemble_scores(features, trees, scores)
    if likeness is not None:
        compare(features, likeness, scores)
    if timed is not None:
        count = decode_timed(scores, timed, events)
    if whole is not None:
        count = decode_whole(scores, whole, events)
    return len(scores), count
