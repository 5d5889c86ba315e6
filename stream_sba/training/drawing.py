"""Drawing labelled frames from examples, as columns of features."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_sba.boosting.binning import bin_rows
from stream_sba.boosting.shard import STEP
from stream_sba.features.pool import Pool, PoolStream
from stream_sba.kernel import Array, on_all_cores
from stream_sba.likeness import Likeness
from stream_sba.training.examples import Aligned, Example

_BLOCK = 4096


class Prototypes(NamedTuple):
    features: Array  # RAW, for the end of a pool
    likeness: Likeness


def draw(
    pool: Pool,
    aligned: Aligned,
    most: int,
    edges: Array | None,
    rng: np.random.Generator | None,
    head_start: Prototypes | None = None,
    zeros: Callable[..., Array] = np.zeros,
) -> tuple[Array, Array]:
    """Up to `most` labelled frames, shuffled by any `rng`: features (features, n), binned by any `edges`, and states.

    Any `head_start` follows the features, as steps below 0.
    Features are computed a block at a time, so that the whole pool never exists as floats.
    """
    states = np.concatenate(aligned.states)
    labelled = np.flatnonzero(states >= 0)
    chosen = (rng.permutation(labelled) if rng else labelled)[:most]
    places = np.full(len(states), -1)
    places[chosen] = np.arange(len(chosen))
    width, more = len(pool.features), len(head_start.likeness.standing) if head_start else 0
    out = np.empty((len(chosen), width + more), np.float32 if edges is None else np.uint8)
    pool = replace(pool, features=np.concatenate([pool.features, head_start.features])) if head_start else pool

    def fill(job: tuple[Example, Array]) -> None:
        example, left = job
        stream = PoolStream(pool)
        for at in range(0, len(example.frames) + _BLOCK, _BLOCK):
            rows = stream.push(example.frames[at : at + _BLOCK]) if at < len(example.frames) else stream.finish()
            here, left = left[: len(rows)], left[len(rows) :]
            rows, here = rows[here >= 0], here[here >= 0]
            if head_start:
                out[here, width:] = np.rint(head_start.likeness.compute(rows)[:, :-1] / -STEP)
            rows = np.nan_to_num(np.ascontiguousarray(rows[:, :width]), copy=False)
            out[here, :width] = rows if edges is None else bin_rows(rows, edges)

    bounds = np.cumsum([len(part) for part in aligned.states])[:-1]
    on_all_cores(fill, zip(aligned.examples, np.split(places, bounds), strict=True))
    columns = zeros(out.shape[::-1], out.dtype)
    for at in range(0, len(out), _BLOCK):  # numpy's transpose of the whole would miss the cache on every element
        columns[:, at : at + _BLOCK] = out[at : at + _BLOCK].T
    return columns, states[chosen]
