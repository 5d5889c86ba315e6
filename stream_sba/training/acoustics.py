"""Simulated rooms, noise and microphones."""

import numpy as np

from stream_sba.kernel import Array, round_up

_CHANCE_OF_ROOM, _CHANCE_OF_NOISE, _CHANCE_OF_HUM, _CHANCE_OF_TELEPHONE = 0.45, 0.55, 0.12, 0.06
_CHANCE_OF_CHANGE = 0.25  # that a noise throbs, and sets in late
_REVERBERATION_SECONDS = (0.15, 0.6)  # for an echo to fall by 60 dB
_DIRECT_DB = (-5, 10)  # over the echo
_SNR_DB, _HUM_DB = (8, 28), (0, 35)
_COLOUR_DB, _COLOUR_POINTS = 4, 9
_TELEPHONE_HZ = (3400, 4000)


def picked_up(samples: Array, level: float, rate: float, harshness: float, rng: np.random.Generator) -> Array:
    """`samples` (n,) as another microphone might hear them. Noise is set against `level`, their usual amplitude.

    `harshness`, up to 1, scales the chance of each fault.
    """
    count = len(samples) + round(_REVERBERATION_SECONDS[1] * rate)
    size = round_up(count, 1 << max(1, count.bit_length() - 3))  # one that the FFT is quick at
    hertz = np.fft.rfftfreq(size, 1 / rate).astype(np.float32)
    spectrum = np.fft.rfft(samples, size)
    if rng.random() < harshness * _CHANCE_OF_ROOM:
        spectrum *= np.fft.rfft(room(rate, rng.uniform(*_REVERBERATION_SECONDS), rng.uniform(*_DIRECT_DB), rng), size)
    noises = []
    if rng.random() < harshness * _CHANCE_OF_NOISE:
        tilt = np.float32(-max(0, rng.uniform(-0.4, 1)))  # white to brown
        white = rng.standard_normal(2 * len(hertz), np.float32).view(np.complex64)
        noises.append((white * (hertz + 60) ** tilt * _colour(hertz, rng), _SNR_DB))
    if rng.random() < harshness * _CHANCE_OF_HUM:
        hum, harmonics = np.zeros_like(spectrum), np.arange(1, rng.integers(2, 16))
        lines = np.round(harmonics * rng.uniform(45, 125) * size / rate).astype(int)
        hum[lines] = rng.standard_normal(2 * len(lines)).view(complex) * harmonics ** -rng.uniform(0, 2)
        noises.append((hum, _HUM_DB))
    for noise, decibels in noises:
        amplitude = np.sqrt(2) * np.linalg.norm(noise) / size
        if rng.random() < _CHANCE_OF_CHANGE:
            times = np.arange(size, dtype=np.float32) / np.float32(rate)
            throb = 1 + np.float32(rng.uniform(0, 0.4)) * np.sin(np.float32(rng.uniform(3, 150)) * times)
            noise = np.fft.rfft(np.fft.irfft(noise) * throb * (times > rng.uniform(-2, 2)))
        spectrum += noise * np.float32(level / amplitude * 10 ** (-rng.uniform(*decibels) / 20))
    spectrum *= _colour(hertz, rng) ** harshness
    if rng.random() < harshness * _CHANCE_OF_TELEPHONE:
        spectrum[hertz > rng.uniform(*_TELEPHONE_HZ)] = 0
    return np.fft.irfft(spectrum)[: len(samples)].astype(np.float32)


def room(rate: float, seconds: float, direct_db: float, rng: np.random.Generator) -> Array:
    """An impulse response of unit energy: the direct sound, then noise that dies away in `seconds`."""
    times = np.arange(round(seconds * rate)) / rate
    response = rng.standard_normal(len(times)) * 10 ** (-3 * times / seconds) * (times > 0.002)
    response[0] = np.linalg.norm(response) * 10 ** (direct_db / 20)
    return np.asarray(response / np.linalg.norm(response), np.float32)


def _colour(hertz: Array, rng: np.random.Generator) -> Array:
    """Gains that wander smoothly over the mel scale."""
    points = 700 * np.expm1(np.linspace(0, np.log1p(8000 / 700), _COLOUR_POINTS))
    return np.asarray(np.interp(hertz, points, 10 ** (rng.normal(0, _COLOUR_DB, len(points)) / 20)), np.float32)
