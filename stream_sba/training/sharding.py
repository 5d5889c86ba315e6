"""Dealing the recordings into shards, and making each one where it is to be held."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from stream_sba.boosting.shard import Shard
from stream_sba.executors import on_disk
from stream_sba.features.pool import Pool
from stream_sba.kernel import Array, aligned
from stream_sba.training.corpus import Corpus, Labeller, Maker, Source, aligned_from
from stream_sba.training.drawing import Prototypes, draw
from stream_sba.training.examples import Aligned

_MOST_FRAMES = 3_000_000  # that altered copies may bring the count up to
_SHARD_FRAMES, _MOST_SHARDS, _WORTH_TWO = 300_000, 256, 20_000  # never set by the machines, so nor is the model


@dataclass(frozen=True)
class Binning:
    pool: Pool
    edges: Array
    states: int
    head_start: Prototypes | None

    def shard(
        self, examples: Aligned, most: int, rng: np.random.Generator | None, zeros: Callable[..., Array] = aligned
    ) -> Shard:
        columns, states = draw(self.pool, examples, most, self.edges, rng, self.head_start, zeros)
        handicaps = columns[len(self.edges) :] if self.head_start else None
        return Shard(columns[: len(self.edges)], states, self.states, handicaps, zeros)


def held_shards(
    corpus: Corpus, sample: Aligned, labeller: Labeller | None, binning: Binning, rng: np.random.Generator
) -> list[Any]:
    sources, executor = corpus.sources(sample, afresh=corpus.executor.remote), corpus.executor
    own = sum(source.recording.seconds for source in sources) * corpus.maker.front.rate
    frames = own * (1 + corpus.maker.copies)
    share = min(1, max(_MOST_FRAMES, own) / frames)
    count = min(max(math.ceil(frames / _SHARD_FRAMES), 1 + (frames > _WORTH_TWO)), _MOST_SHARDS, len(sources))
    size = share * frames * (len(binning.edges) + 2 * binning.states)
    make = partial(_made, corpus.maker, labeller, binning, share, aligned if executor.has_room(1.5 * size) else on_disk)
    order = rng.permutation(len(sources))
    dealt = ([sources[i] for i in order[k::count]] for k in range(count))
    return executor.hold([partial(make, part, int(rng.integers(2**63))) for part in dealt])


def _made(
    maker: Maker,
    labeller: Labeller | None,
    binning: Binning,
    share: float,
    zeros: Callable[..., Array],
    sources: Sequence[Source],
    seed: int,
) -> Shard:
    examples = aligned_from(sources, maker, labeller)
    most = math.ceil(share * sum(map(len, examples.states)))
    return binning.shard(examples, most, np.random.default_rng(seed), zeros)
