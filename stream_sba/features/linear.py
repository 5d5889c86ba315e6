"""The matrix product for one frame, where a call to BLAS would cost more than the arithmetic."""

import numpy as np

from stream_sba.kernel import Array, kernel
from stream_sba.simd import fill, load, store

LANES = 32


@kernel
def multiply(vector: Array, matrix: Array, out: Array) -> None:
    """`out[:m] = vector[:n] @ matrix` for a float32 matrix (n, m), with m a multiple of LANES.

    Sums stay in registers. Even and odd rows have a sum each, so that one addition need not wait for the last.
    """
    rows, columns = matrix.shape
    for column in range(0, columns, LANES):
        even = odd = fill(np.float32(0), LANES)
        for row in range(0, rows - 1, 2):
            even += fill(vector[row], LANES) * load(matrix, row * columns + column, LANES)
            odd += fill(vector[row + 1], LANES) * load(matrix, (row + 1) * columns + column, LANES)
        if rows % 2:
            even += fill(vector[rows - 1], LANES) * load(matrix, (rows - 1) * columns + column, LANES)
        store(out, column, even + odd)


@kernel
def multiply_rows(rows: Array, matrix: Array, out: Array) -> None:
    """Unlike BLAS, it gives a row the same result however many others come with it."""
    for t in range(len(rows)):
        multiply(rows[t], matrix, out[t])
