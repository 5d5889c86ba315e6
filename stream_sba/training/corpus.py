"""All the recordings of a training, of which only a sample need be in memory as frames."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stream_sba.executors import Executor
from stream_sba.features.audio import Audio
from stream_sba.features.motion import Motion
from stream_sba.kernel import Array
from stream_sba.progress import Steps
from stream_sba.recording import Recording
from stream_sba.training import augment
from stream_sba.training.background import with_background
from stream_sba.training.examples import Aligned, Example, make_example

Labeller = Callable[[Sequence[Example]], Sequence[Array]]  # gives each example's states

_SAMPLE_VALUES = 250_000_000  # measurements of frames: nine hours of audio and an altered copy


@dataclass(frozen=True)
class Maker:
    """Makes the same examples of a recording, on whichever machine."""

    front: Audio | Motion
    classes: dict[str, int]
    silence: str | None
    anyone: bool  # see `augment.for_anyone`
    copies: int
    seed: int
    background: int | None = None  # the class of unlabelled time
    everywhere: bool = False  # whether that includes recordings without any label

    def examples(self, item: tuple[int, Recording]) -> list[Example]:
        """The numbered recording's own example, and then those of its altered copies."""
        index, recording, rng = item[0], item[1].loaded(), np.random.default_rng([self.seed, item[0]])
        examples = [make_example(recording, index, self.front, self.classes)]
        for _ in range(self.copies if recording.seconds > augment.SHORTEST else 0):
            if isinstance(self.front, Audio):
                altered = augment.alter(recording, self.silence, self.anyone, rng)[0]
            else:
                altered = augment.move(recording, rng)
            examples.append(replace(make_example(altered, index, self.front, self.classes), altered=True))
        return list(map(self.filled, examples))

    def filled(self, example: Example) -> Example:
        wanted = self.background is not None and (len(example.spans) or self.everywhere)
        return with_background(example, self.background or 0, self.front.rate) if wanted else example


class Source(NamedTuple):
    """A recording, with its examples and their states if they are at hand."""

    number: int
    recording: Recording
    known: list[tuple[Example, Array]]


def aligned_from(sources: Sequence[Source], maker: Maker, labeller: Labeller | None) -> Aligned:
    fresh = [example for source in sources if not source.known for example in maker.examples(source[:2])]
    pairs = [pair for source in sources for pair in source.known]
    pairs += zip(fresh, labeller(fresh), strict=True) if fresh and labeller else []
    return Aligned(*zip(*sorted(pairs, key=lambda pair: pair[0].source), strict=True))


@dataclass(frozen=True)
class Corpus:
    recordings: Sequence[Recording]  # that the examples' `source` counts in
    beyond: Sequence[int]  # those that are trained on, but are not in the sample
    maker: Maker
    executor: Executor
    steps: Steps

    def without(self, groups: Collection[str | None]) -> Corpus:
        return replace(self, beyond=[i for i in self.beyond if (self.recordings[i].group or "") not in groups])

    @property
    def seconds_beyond(self) -> float:
        return sum(self.recordings[i].seconds for i in self.beyond)

    def sources(self, sample: Aligned, *, afresh: bool = False) -> list[Source]:
        """Of the `sample` and what is beyond it. `afresh` leaves out the examples that a `Maker` can make again."""
        known = defaultdict[int, list[tuple[Example, Array]]](list, {i: [] for i in self.beyond})
        for example, states in zip(*sample, strict=True):
            known[example.source] += [] if afresh and example.whole else [(example, states)]
        return [Source(i, self.recordings[i], known[i]) for i in sorted(known)]


def sample_of(recordings: Sequence[Recording], maker: Maker, rng: np.random.Generator) -> list[int]:
    """The numbers of as many recordings as the steps that see them all at once can use, with every class among them."""
    room, chosen, seen = _SAMPLE_VALUES / maker.front.width / maker.front.rate / (1 + maker.copies), [], set[int]()
    turns, order = Counter[str | None](), []
    for i in rng.permutation(len(recordings)).tolist():
        turns[recordings[i].label] += 1
        order.append((turns[recordings[i].label], i))
    for _, i in sorted(order, key=lambda turn: turn[0]):
        classes = {maker.classes[segment.label] for segment in recordings[i].truth}
        if room > 0 or not seen >= classes:
            room -= recordings[i].seconds
            seen |= classes
            chosen.append(i)
    return sorted(chosen)
