"""Altered copies of the recordings, so that a model meets other voices, speeds and sensors before its users do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_sba.features.audio import Audio
from stream_sba.features.motion import Motion
from stream_sba.kernel import Array
from stream_sba.recording import MAX_RATE, MIN_AUDIO_RATE, Input, Recording, Segment
from stream_sba.training import acoustics

SHORTEST = 0.05  # seconds: less audio than this is not worth altering
_ENOUGH_SECONDS = 9000
_MOST_COPIES = 5
_MANY_VOICES = 20  # groups
_HARSHNESS = (0.35, 1)  # with few and with many
_SPEED = 0.1
_GAIN_DB = (-32, 10)
_LONGEST_PAUSE = 2.5
_ENOUGH_MOTION_FRAMES = (60_000, 1_100_000)  # without and with timed labels
_MOST_MOTION_COPIES = 2
_PACE = 0.12
_HIDDEN, _BURST_SECONDS = (-0.1, 0.1), 0.3  # the share of samples, so that half of the copies lose none
_MIXING, _OFFSET = 0.6, 0.25  # of a channel's spread
_CHANCE_OF_PAUSE = 0.3


def copies_wanted(seconds: float, front: Audio | Motion, *, timed: bool) -> int:
    if isinstance(front, Audio):
        return int(np.clip(_ENOUGH_SECONDS // max(seconds, 1), 1, _MOST_COPIES))
    return int(np.clip(_ENOUGH_MOTION_FRAMES[timed] // max(seconds * front.rate, 1), 1, _MOST_MOTION_COPIES))


def move(recording: Recording, rng: np.random.Generator) -> Recording:
    """Motion at another speed. Points are hidden in bursts, and channels mix a little, as when a sensor sits askew."""
    rows, rate = recording.rows.copy(), recording.input.rate
    if recording.signal == "points":
        points, burst = rows.reshape(len(rows), -1, 3), max(1, round(_BURST_SECONDS * rate))
        for _ in range(int(rng.uniform(*_HIDDEN) * rows.size / 3 / burst)):
            first = rng.integers(len(rows))
            points[first : first + rng.integers(1, 2 * burst + 1), rng.integers(points.shape[1])] = np.nan
    elif recording.label is None:
        known = np.ma.masked_invalid(rows)
        spread = known.std(axis=0).filled(0)
        mixing = rng.normal(0, _MIXING / np.sqrt(len(spread)), (len(spread), len(spread)))
        rows += ((known - known.mean(axis=0)) / spread).filled(0) @ mixing * spread
        rows += rng.normal(0, _OFFSET, len(spread)) * spread
    return _played(recording, rows, recording.truth, rate * (1 + rng.uniform(-_PACE, _PACE)))


def for_anyone(recordings: Sequence[Recording]) -> bool:
    """A model of many voices must serve anyone anywhere. One of a few is likely to stay with them, in their room."""
    return len({recording.group for recording in recordings}) >= _MANY_VOICES


def alter(recording: Recording, silence: str | None, anyone: bool, rng: np.random.Generator) -> tuple[Recording, float]:
    """Another speed, level and microphone, and by chance a room, noise, and a pause labelled `silence` at either end.

    Also returns the seconds of the first pause, before the change of speed.
    """
    rate = recording.input.rate
    samples = np.nan_to_num(recording.rows, posinf=0, neginf=0).mean(axis=1)
    level, start = float(samples.std(dtype=np.float64)), 0.0
    segments = list(recording.truth)
    if silence and rng.random() < _CHANCE_OF_PAUSE:
        before, after = rng.integers(1, int(_LONGEST_PAUSE * rate), 2)
        samples = np.pad(samples, (before, after))
        start, end = before / rate, before / rate + recording.seconds
        shifted = [Segment(a + start, b + start, label) for a, b, label in segments]
        segments = [Segment(0, start, silence), *shifted, Segment(end, len(samples) / rate, silence)]
    samples = acoustics.picked_up(samples, level, rate, _HARSHNESS[anyone], rng) * np.float32(
        10 ** (rng.uniform(*_GAIN_DB) / 20)
    )
    # The front end takes any rate, so the same samples at another one are a faster and higher voice.
    played = float(np.clip(round(rate * (1 + rng.uniform(-_SPEED, _SPEED)), -2), MIN_AUDIO_RATE, MAX_RATE))
    return _played(replace(recording, input=Input(rate, 1)), samples[:, None], segments, played), start


def _played(recording: Recording, rows: Array, segments: Sequence[Segment], played: float) -> Recording:
    """The `rows` and their `segments` at another rate than the recording's."""
    rate = recording.input.rate
    stretched = tuple(Segment(a * rate / played, min(b * rate, len(rows)) / played, label) for a, b, label in segments)
    timed = stretched if recording.label is None else None
    return replace(recording, rows=rows, input=replace(recording.input, rate=played), segments=timed, offset=0)
