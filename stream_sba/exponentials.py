"""Exponentials of short rows, in plain arithmetic that vectorizes where calls to the C library do not."""

import numpy as np

from stream_sba.kernel import Array, kernel
from stream_sba.simd import fill, larger, load, top

_LANES = 8


@kernel
def largest(row: Array) -> np.float32:
    whole, peak = len(row) - len(row) % _LANES, row[0]
    peaks = fill(peak, _LANES)
    for k in range(0, whole, _LANES):
        peaks = larger(peaks, load(row, k, _LANES))
    peak = top(peaks)
    for k in range(whole, len(row)):
        peak = max(peak, row[k])
    return np.float32(peak)


@kernel
def exponentials(row: Array, scale: np.float32, least: np.float32, out: Array) -> np.float32:
    """`out = exp(max(scale * (row - row.max()), least))` for float32 rows and `least` from -40. Returns their sum.

    exp(x) is taken as (1 + y + y²/2 + y³/6) ** 128 with y = x / 128.
    """
    one, half, sixth = np.float32(1), np.float32(1 / 2), np.float32(1 / 6)
    peak, mass = largest(row), np.float32(0)
    for k in range(len(row)):
        x = scale * (row[k] - peak)
        y = (x if x > least else least) * np.float32(1 / 128)
        y = one + y * (one + y * (half + y * sixth))
        for _ in range(7):
            y *= y
        out[k] = y
        mass += y
    return mass
