"""The audio front end: samples in, 120 frames of normalized cepstra a second out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream_sba.errors import naming, require
from stream_sba.features.linear import LANES, multiply
from stream_sba.features.spectrum import BANDS, HIGHEST_HZ, band_energies, filterbank, workspace
from stream_sba.kernel import Array, inner, kernel, padded, round_up
from stream_sba.recording import MIN_AUDIO_RATE, Input, Recording

FRAME_RATE = 120
CEPSTRA = LANES - 3  # the rest of a frame are the first cepstra of the background noise
_WAVES = np.cos(np.pi / BANDS * np.outer(np.arange(BANDS) + 0.5, np.arange(CEPSTRA))) / BANDS**0.5
_COSINES = padded(np.vstack([np.pad(_WAVES, ((0, 0), (0, 3))), np.pad(_WAVES[:, :3], ((0, 0), (CEPSTRA, 0)))]), LANES)

_MOST_CHANNELS = 64
_LOUDEST = 1e6  # a sample beyond this is a fault, not a sound
_DIGITAL_SILENCE = 1e-13
_MEMORY = 4 * FRAME_RATE  # frames of sound that the running means span
_TRUST_IN_COLOUR = FRAME_RATE  # frames of sound that the training data's colour counts for
_GATE = 2.0  # natural log of energy, about 9 dB over the noise floor
_FLOOR_RISE = 0.003
_RANGE = 1e-7  # bands are floored this far below the level
_SMOOTHING, _NOISE_FALL, _NOISE_RISE = 0.25, 0.2, 0.004  # shares, a frame
_PATIENCE = 2 * FRAME_RATE  # frames above the noise, after which its estimate rises ever faster
_STEADY, _CALM_FRAMES = 2.0, FRAME_RATE // 2  # so many times the noise, for so long, is nothing but noise
_OVERSUBTRACTION, _LEAST_LEFT = 1.5, 0.1

# Slots of a stream's state.
_SAMPLES, _FRAMES, _FILLED, _HELD, _SOUNDS, _FLOOR, _LEVEL, _CALM = _SLOTS = range(8)
_COLOUR, _SMOOTH, _NOISE, _AGE = _TRACKS = range(4)  # rows of what it keeps for each band


@dataclass(frozen=True, eq=False)
class Audio:
    """The training audio's lowest rate, and the level and colour that a new stream is taken to have."""

    input: Input
    level: float
    colour: Array  # (BANDS,) mean amplitude, relative to the level

    signal = "audio"
    rate = FRAME_RATE
    width = LANES

    def __post_init__(self) -> None:
        _check(self.input)
        require(0 < self.level < _LOUDEST, "impossible audio level")
        require(
            self.colour.shape == (BANDS,) and ((self.colour > 0) & (self.colour < _LOUDEST)).all(),
            "impossible audio colour",
        )

    @classmethod
    def fit(cls, recordings: Sequence[Recording]) -> Audio:
        for recording in recordings:
            with naming(recording.name):
                _check(recording.input)
        audio = cls(Input(min(recording.input.rate for recording in recordings), 1), 0.03, np.full(BANDS, 0.1))
        states = []
        for recording in recordings[:: max(1, len(recordings) // 200)]:
            stream = AudioStream(audio, recording.input.rate, trust=0)
            stream.push(recording.loaded().rows[: int(10 * recording.input.rate)])
            states.append(np.append(stream.state, stream.tracks[_COLOUR]))
        mean = np.average(states, axis=0, weights=[state[_SOUNDS] + 1e-6 for state in states])
        return replace(audio, level=float(mean[_LEVEL]), colour=mean[len(_SLOTS) :])

    def open(self, source: Input) -> AudioStream:
        _check(source)
        return AudioStream(self, source.rate, _TRUST_IN_COLOUR)


def _check(source: Input) -> None:
    require(
        source.rate >= MIN_AUDIO_RATE and source.channels <= _MOST_CHANNELS,
        f"expected audio, at {MIN_AUDIO_RATE} Hz or more and in at most {_MOST_CHANNELS} channels, "
        f"but found {source.channels} channels at {source.rate:g} Hz",
    )


class AudioStream:
    """Frame t is centred on (t + 0.5) / 120 s, to the sample, so frames do not drift at any rate."""

    rate: float = FRAME_RATE

    def __init__(self, audio: Audio, rate: float, trust: float) -> None:
        self.hop = rate / FRAME_RATE
        bank = filterbank(rate, min(HIGHEST_HZ, 0.475 * audio.input.rate))
        self._window = np.zeros(len(bank.window), np.float32)
        rows = workspace(bank)
        scratch = np.zeros((4, round_up(max(256, 2 * rows.shape[1]), LANES)), np.float32)
        self.state, self.tracks = np.zeros(len(_SLOTS)), np.zeros((len(_TRACKS), BANDS), np.float32)
        self.state[_FLOOR], self.state[_LEVEL], self.tracks[_COLOUR] = np.inf, audio.level, audio.colour
        self.arguments = self.hop, float(trust), bank, _COSINES, self._window, rows, scratch, self.state, self.tracks

    def push(self, rows: Array) -> Array:
        out = np.empty((int(len(rows) / self.hop) + 2, LANES), np.float32)
        return out[: audio_frames(rows, self.arguments, out)]

    def finish(self) -> Array:
        """The frames whose windows reach past the last sample."""
        owed = round(self.state[_SAMPLES] / self.hop) - int(self.state[_FRAMES])
        return self.push(np.full((len(self._window), 1), np.nan, np.float32))[: max(0, owed)]


@inner
def _track_noise(bands: Array, tracks: Array) -> None:
    """Each band's noise follows its smoothed energy down quickly, and up slowly."""
    one, fresh = np.float32(1), tracks[_SMOOTH, 0] == 0
    for band in range(BANDS):
        energy, age = bands[band] + np.float32(_DIGITAL_SILENCE / BANDS), tracks[_AGE, band]
        smooth, noise = (energy, energy) if fresh else (tracks[_SMOOTH, band], tracks[_NOISE, band])
        smooth += np.float32(_SMOOTHING) * (energy - smooth)
        risen = min(noise * (one + np.float32(_NOISE_RISE) * (one + age * age)), smooth)
        tracks[_NOISE, band] = noise + np.float32(_NOISE_FALL) * (smooth - noise) if smooth < noise else risen
        tracks[_SMOOTH, band], tracks[_AGE, band] = smooth, age + np.float32(1 / _PATIENCE) if risen < smooth else 0


@inner
def _normalize(bands: Array, trust: float, state: Array, tracks: Array) -> None:
    """Take the noise, and the running level and colour of the voice and microphone, out of energies (BANDS,).

    They are compressed by a root, which noise disturbs less than a logarithm, and the noise's are put after them.
    Only frames above the noise floor move the means, so the first word after a long silence finds them as they were.
    """
    energy = bands[:BANDS].sum()
    sound = False
    if energy > _DIGITAL_SILENCE:
        _track_noise(bands, tracks)
        loudness = math.log(energy)
        floor = state[_FLOOR]
        state[_FLOOR] = loudness if loudness < floor else floor + _FLOOR_RISE * (loudness - floor)
        steady = tracks[_SMOOTH].sum() < _STEADY * tracks[_NOISE].sum()
        state[_CALM] = state[_CALM] + 1 if steady else 0
        sound = loudness > floor + _GATE and state[_CALM] <= _CALM_FRAMES
        if state[_CALM] > _CALM_FRAMES:  # a hum beats against the window, and its peaks would pass for a voice
            for band in range(BANDS):
                bands[band] = min(bands[band], tracks[_NOISE, band])
    if sound:
        state[_SOUNDS] = min(state[_SOUNDS] + 1, _MEMORY)
        amplitude = min(math.sqrt(energy), 10 * state[_LEVEL])  # a click must not deafen the stream
        state[_LEVEL] += (amplitude - state[_LEVEL]) / (state[_SOUNDS] + 1)
    gain, least = np.float32(state[_LEVEL] ** -2), np.float32(_RANGE)
    step = np.float32(1 / (state[_SOUNDS] + trust) if sound else 0.0)
    for band in range(BANDS):
        noise = tracks[_NOISE, band]
        left = max(bands[band] - np.float32(_OVERSUBTRACTION) * noise, np.float32(_LEAST_LEFT) * bands[band])
        size = np.sqrt(left * gain + least)
        tracks[_COLOUR, band] = colour = tracks[_COLOUR, band] + step * (size - tracks[_COLOUR, band])
        bands[band], bands[BANDS + band] = size / colour, np.sqrt(noise * gain + least) / colour
    for band in range(2 * BANDS):
        bands[band] = np.sqrt(np.sqrt(np.sqrt(bands[band])))
    for band in range(BANDS):
        bands[band] *= bands[band] * bands[band]


@kernel
def audio_frames(samples: Array, arguments: tuple[Any, ...], out: Array) -> int:
    """Mix `samples` (n, channels) into `window`, and write a row of `out` each time it fills. Returns their count.

    A missing sample repeats the one before it, which makes silence without a click.
    """
    hop, trust, bank, cosines, window, rows, scratch, state, tracks = arguments
    size, channels = len(window), samples.shape[1]
    frame, filled, held = int(state[_FRAMES]), int(state[_FILLED]), np.float32(state[_HELD])
    bands, share = scratch[3], np.float32(1 / channels)
    count = 0
    for i in range(len(samples)):
        value = samples[i, 0]
        for channel in range(1, channels):
            value += samples[i, channel]
        if abs(value) < _LOUDEST:
            held = value * share
        if filled == 0:
            filled = size // 2 - int(0.5 * hop)
            window[:filled] = held
        window[filled] = held
        filled += 1
        if filled == size:
            band_energies(window, bank, rows, scratch, bands)
            _normalize(bands, trust, state, tracks)
            multiply(bands, cosines, out[count])
            count += 1
            frame += 1
            kept = window[int((frame + 0.5) * hop) - int((frame - 0.5) * hop) :]
            filled = len(kept)
            for j in range(filled):
                window[j] = kept[j]
    state[_SAMPLES] += len(samples)
    state[_FRAMES], state[_FILLED], state[_HELD] = frame, filled, held
    return count
