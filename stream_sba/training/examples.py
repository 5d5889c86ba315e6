"""Labelled recordings as frames, ready to train on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stream_sba.errors import listing, naming, require
from stream_sba.features.audio import Audio
from stream_sba.features.motion import Motion
from stream_sba.kernel import Array
from stream_sba.model import MAX_LABELS
from stream_sba.recording import Recording

_PLENTY = 30  # segments of a class


@dataclass(frozen=True, eq=False)
class Example:
    frames: Array  # (n, measurements), from the front end
    spans: Array  # (segments, 3): the first frame, the one past the last, and the class
    source: int  # which recording it came from
    group: str | None
    altered: bool = False  # an augmented copy, which is never used to validate
    whole: bool = True

    def cut(self, first: int, stop: int) -> Example:
        spans = np.column_stack([np.clip(self.spans[:, :2], first, stop) - first, self.spans[:, 2]])
        return replace(self, frames=self.frames[first:stop], spans=spans[spans[:, 1] > spans[:, 0]], whole=False)


class Aligned(NamedTuple):
    """Examples, and for each the state of every frame, or -1."""

    examples: Sequence[Example]
    states: Sequence[Array]


def check_alike(recordings: Sequence[Recording]) -> None:
    require(recordings, "there are no recordings to train on")
    first = recordings[0]
    for other in recordings:
        require(
            other.signal == first.signal, f"{first.name} holds {first.signal}, but {other.name} holds {other.signal}"
        )
        require(
            (other.label is None) == (first.label is None),
            f"of {first.name} and {other.name}, one has timed labels and the other a single label",
        )


def classes_of(recordings: Sequence[Recording]) -> tuple[tuple[str, ...], dict[str, int]]:
    """The labels, and the class of every spelling.

    'Walk' and 'walk' are one class, spelt the commoner way. Labels of one or two characters keep their case,
    because phonetic alphabets tell 's' from 'S'.
    """

    def key(label: str) -> str:
        return label.casefold() if len(label) > 2 else label

    counts = Counter(segment.label for recording in recordings for segment in recording.truth)
    commonest = {key(label): label for label, _ in reversed(counts.most_common())}
    labels = tuple(sorted(commonest.values()))
    require(len(labels) > 1, f"training needs at least two labels, but found {listing(labels) or 'none'}")
    require(len(labels) <= MAX_LABELS, f"there are {len(labels)} labels, and the limit is {MAX_LABELS}")
    return labels, {label: labels.index(commonest[key(label)]) for label in counts}


def frames_of(recording: Recording, front: Audio | Motion) -> Array:
    with naming(recording.name):
        stream = front.open(recording.input)
        frames = np.concatenate([stream.push(recording.rows), stream.finish()])
        require(not np.isnan(frames).all(), "too short, or every value is missing")
    return frames


def make_example(recording: Recording, source: int, front: Audio | Motion, classes: dict[str, int]) -> Example:
    frames, rate = frames_of(recording, front), front.open(recording.input).rate
    spans = [(*segment.frames(rate, len(frames)), classes[segment.label]) for segment in recording.truth]
    return Example(frames, np.array(spans, np.int64).reshape(-1, 3), source, recording.group)


def segment_lengths(examples: Sequence[Example]) -> Array:
    """In frames."""
    return np.concatenate([example.spans[:, 1] - example.spans[:, 0] for example in examples])


def count_segments(examples: Sequence[Example]) -> int:
    """Without the altered copies."""
    return sum(len(example.spans) for example in examples if not example.altered)


def are_scarce(examples: Sequence[Example], classes: int) -> bool:
    """Whether a class has too few segments for trees to learn it by themselves."""
    return count_segments(examples) < _PLENTY * classes
