"""The time between timed labels, as a class of its own that has a null label."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from stream_sba.features.audio import Audio
from stream_sba.features.motion import Motion
from stream_sba.hmm.mixtures import Mixtures
from stream_sba.hmm.recursions import class_log_likelihoods
from stream_sba.hmm.topology import Topology
from stream_sba.kernel import Array
from stream_sba.progress import Progress
from stream_sba.training.examples import Example, segment_lengths
from stream_sba.training.hmms import Segments
from stream_sba.training.pools import Pools

BACKGROUND = ""  # no file can give this label
_SHORTEST_SECONDS = 0.2
_LEAST_SHARE = 0.1  # of the time
_MOST_MISTAKEN = (0.2, 0.5)  # for labels that go on, and for one-shot ones, whose ends look like the time around them
_BLOCKS = 5
_PIECES, _PIECE_SECONDS = 2000, (0.5, 1.0)


def with_background(example: Example, background: int, rate: float) -> Example:
    """With a span of the class `background` wherever there is a stretch without a label.

    A long stretch before the first label or after the last is left out: whoever labelled may just have stopped there.
    """
    ends = list(accumulate(example.spans[:, 1].tolist(), max, initial=0))
    gaps = list(zip(ends, [*example.spans[:, 0].tolist(), len(example.frames)], strict=True))
    if len(gaps) > 2:
        longest = max((ends[-1] - gaps[0][1]) / 2, *(stop - first for first, stop in gaps[1:-1]))
        gaps = [(first, stop) for first, stop in gaps if stop - first <= longest]
    known = np.isfinite(example.frames).sum(axis=1) > 0
    added = [(a, b, background) for a, b in gaps if known[a:b].sum() >= max(1, _SHORTEST_SECONDS * rate)]
    return replace(example, spans=np.array(sorted([*map(tuple, example.spans), *added]), np.int64).reshape(-1, 3))


def worth_learning(
    examples: Sequence[Example], labels: Sequence[str], front: Audio | Motion, progress: Progress
) -> bool:
    """Whether there is much of the last class, and it is its own thing.

    Where people walk about between the labelled walks, a background would take its share of every walk. So Gaussian
    HMMs of all the classes must give most pieces of the background to the background.
    """
    last, spans = len(labels) - 1, np.concatenate([example.spans for example in examples])
    if np.diff(spans[spans[:, 2] == last, :2]).sum() < _LEAST_SHARE * np.diff(spans[:, :2]).sum():
        return False
    core = Pools.fit(examples, front, timed=True).core(examples, np.random.default_rng(0))
    segments = Segments(examples, core.compute, labels)
    hmms = segments.fit_hmms(4, progress, "timed")
    topology, mixtures = Topology.of([hmm.chain for hmm in hmms]), Mixtures.join([hmm.mixtures for hmm in hmms])
    length = np.clip(np.median(segment_lengths(examples)), *np.multiply(_PIECE_SECONDS, front.rate))
    pieces = [p for rows in segments.features[last] for p in np.array_split(rows, max(1, int(len(rows) / length)))]

    def winner(piece: Array) -> int:
        """In a few blocks, so that a gesture cannot rest in its first state and rush through the others."""
        starts = np.unique(np.linspace(0, len(piece), _BLOCKS, endpoint=False).astype(int))
        return int(class_log_likelihoods(topology, np.add.reduceat(mixtures.score(piece), starts)).argmax())

    shares = np.bincount([winner(p) for p in pieces[:: 1 + len(pieces) // _PIECES]], minlength=len(labels))
    repeating = np.array([hmm.chain.is_ergodic for hmm in hmms])
    return bool(((shares / shares.sum()) / np.where(repeating, *_MOST_MISTAKEN))[:last].sum() <= 1)
