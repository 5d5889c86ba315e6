"""Step 3: boosting on the state labels, for as many trees as the validation frames reward."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_sba.boosting.binning import bin_edges, bin_rows
from stream_sba.boosting.ensemble import Ensemble
from stream_sba.boosting.joint import Booster, Frames
from stream_sba.features.pool import Pool, PoolStream
from stream_sba.hmm.topology import Topology
from stream_sba.kernel import Array, on_all_cores
from stream_sba.progress import Progress
from stream_sba.training.examples import Example

_MOST_FRAMES = 3_000_000
_FRAMES_FOR_EDGES = 16_384
_BLOCK = 4096
_CHECK_EVERY = 25  # trees
_PATIENCE = 150  # trees without gain, or a quarter of those so far if that is more
_GAIN = 0.002  # the share of the validation loss that counts as one


class Aligned(NamedTuple):
    """Examples, and for each the state of every frame, or -1."""

    examples: Sequence[Example]
    states: Sequence[Array]


def boost(
    pool: Pool,
    topology: Topology,
    training: Aligned,
    validation: Aligned,
    most_trees: int,
    rng: np.random.Generator,
    progress: Progress,
) -> Ensemble:
    """Grow up to `most_trees` over the whole pool. Without validation examples, grow just that many."""
    edges = bin_edges(_draw(pool, training, _FRAMES_FOR_EDGES, None, rng)[0].T)
    booster = Booster(Frames(*_draw(pool, training, _MOST_FRAMES, edges, rng)), topology.states, most_trees, rng)
    held_out = booster.follow(Frames(*_draw(pool, validation, _MOST_FRAMES, edges, rng))) if validation.examples else []
    best, least = booster.most_trees, np.inf
    while booster.trees < booster.most_trees:
        booster.add_tree()
        trees = booster.trees
        progress("Boosting", trees, booster.most_trees)
        if held_out and (trees % _CHECK_EVERY == 0 or trees == booster.most_trees):
            if (loss := booster.loss(held_out, topology.first)) < least * (1 - _GAIN):
                best, least = trees, loss
            elif trees - best >= max(_PATIENCE, best // 4):
                break
    progress("Boosting", booster.trees, booster.trees)
    return booster.ensemble(edges, best)


def _draw(
    pool: Pool, aligned: Aligned, most: int, edges: Array | None, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Up to `most` labelled frames in random order: features (features, n), binned by any `edges`, and states.

    Features are computed a block at a time, so that the whole pool never exists as floats.
    """
    states = np.concatenate(aligned.states)
    chosen = rng.permutation(np.flatnonzero(states >= 0))[:most]
    places = np.full(len(states), -1)
    places[chosen] = np.arange(len(chosen))
    out = np.empty((len(chosen), len(pool.features)), np.float32 if edges is None else np.uint8)

    def fill(job: tuple[Example, Array]) -> None:
        example, left = job
        stream = PoolStream(pool)
        for at in range(0, len(example.frames) + _BLOCK, _BLOCK):
            rows = stream.push(example.frames[at : at + _BLOCK]) if at < len(example.frames) else stream.finish()
            here, left = left[: len(rows)], left[len(rows) :]
            rows = np.nan_to_num(rows[here >= 0], copy=False)
            out[here[here >= 0]] = rows if edges is None else bin_rows(rows, edges)

    bounds = np.cumsum([len(part) for part in aligned.states])[:-1]
    on_all_cores(fill, zip(aligned.examples, np.split(places, bounds), strict=True))
    columns = np.empty(out.shape[::-1], out.dtype)
    for at in range(0, len(out), _BLOCK):  # numpy's transpose of the whole would miss the cache on every element
        columns[:, at : at + _BLOCK] = out[at : at + _BLOCK].T
    return columns, states[chosen]
