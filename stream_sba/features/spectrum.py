"""Mel band energies of one window of audio, taken at the audio's own rate.

A resampler would hold back 20 to 40 ms. Instead the window and the Fourier transform grow with the rate, so the bins
lie about 31 Hz apart at every rate, and only the 256 of them below 8 kHz are computed.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stream_sba.features.linear import LANES, multiply
from stream_sba.kernel import Array, kernel, padded, round_up

WINDOW_SECONDS = 0.025
BANDS = 40
LOWEST_HZ = 60.0
HIGHEST_HZ = 7600.0
_RADIX = 16
_BINS = _RADIX * _RADIX
_BIN_HZ = 31.25


class Filterbank(NamedTuple):
    """A transform of 16 x `stride` points as two small matrix products (Cooley and Tukey), then the mel filters."""

    window: Array  # (samples,)
    first: Array  # (2 x 16, 16): a 16-point transform, real and imaginary rows in turn
    twiddles: Array  # (2 x 16, stride)
    second: Array  # (2 x stride, 32): real and imaginary parts in, those of 16 bins out
    filters: Array  # (256, padded bands), with bins in the order in which they are computed


def _mel(hertz: Array | float) -> Array:
    return np.asarray(np.log1p(hertz / 700))


@lru_cache(maxsize=64)
def filterbank(rate: float, highest: float) -> Filterbank:
    stride = round(rate / _BIN_HZ / _RADIX)
    size = _RADIX * stride
    window = np.hanning(round(rate * WINDOW_SECONDS) + 2)[1:-1]
    k, n = np.arange(_RADIX), np.arange(stride)

    def parts(turns: Array) -> Array:
        return np.stack([np.cos(2 * np.pi * turns), -np.sin(2 * np.pi * turns)], axis=1)

    real, imaginary = parts(np.outer(n, k) / stride).transpose(1, 0, 2)
    hertz = (k[:, None] + _RADIX * k).ravel() * rate / size
    centres, spacing = np.linspace(_mel(LOWEST_HZ), _mel(highest), BANDS + 2, retstep=True)
    triangles = np.maximum(0, 1 - abs(_mel(hertz)[:, None] - centres[1:-1]) / spacing)
    # A rising tilt keeps hum and rumble from setting the level. The divisor makes energies equal at all rates.
    weights = (hertz < rate / 2) * hertz**2 / (hertz**2 + 500**2) / (size * (window**2).sum())
    return Filterbank(
        window.astype(np.float32),
        parts(np.outer(k, k) / _RADIX).reshape(-1, _RADIX).astype(np.float32),
        parts(np.outer(k, n) / size).reshape(-1, stride).astype(np.float32),
        padded(np.block([[real, imaginary], [-imaginary, real]]), LANES),
        padded(triangles * weights[:, None], LANES),
    )


def workspace(bank: Filterbank) -> Array:
    """Scratch for `band_energies`: 16 rows of samples, then 2 for the products between."""
    return np.zeros((_RADIX + 2, round_up(bank.twiddles.shape[1], LANES)), np.float32)


@kernel
def band_energies(samples: Array, bank: Filterbank, rows: Array, scratch: Array, out: Array) -> None:
    """Energies of `samples` (window,) into `out` (padded bands,). `scratch` is (3, at least 256 and 2 x stride)."""
    window, first, twiddles, second, filters = bank
    stride = twiddles.shape[1]
    offset = np.float32(0)
    for i in range(len(window)):
        offset += samples[i] * window[i]
    offset *= np.float32(2 / (len(window) + 1))  # the Hann window's sum: this removes a DC offset exactly
    for row in range(_RADIX):
        part, taper = samples[row * stride :], window[row * stride :]
        for i in range(min(stride, len(taper))):
            rows[row, i] = (part[i] - offset) * taper[i]
    windowed, real, imaginary = rows[:_RADIX], rows[_RADIX], rows[_RADIX + 1]
    turned, bins, power = scratch[0], scratch[1], scratch[2]
    turned_imaginary = turned[stride:]
    for k in range(_RADIX):
        multiply(first[2 * k], windowed, real)
        multiply(first[2 * k + 1], windowed, imaginary)
        for i in range(stride):
            turned[i] = real[i] * twiddles[2 * k, i] - imaginary[i] * twiddles[2 * k + 1, i]
        for i in range(stride):
            turned_imaginary[i] = real[i] * twiddles[2 * k + 1, i] + imaginary[i] * twiddles[2 * k, i]
        multiply(turned, second, bins)
        for i in range(_RADIX):
            power[k * _RADIX + i] = bins[i] ** 2 + bins[_RADIX + i] ** 2
    multiply(power, filters, out)
