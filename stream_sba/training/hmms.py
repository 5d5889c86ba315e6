"""Steps 1 and 2: an HMM for each class, and a state for each frame."""

from collections.abc import Callable, Sequence
from itertools import count

import numpy as np

from stream_sba.errors import require
from stream_sba.hmm.kmeans import ClassHmm, segmental_kmeans, viterbi_states
from stream_sba.hmm.recursions import viterbi
from stream_sba.hmm.topology import Chain, ergodic
from stream_sba.kernel import Array, on_all_cores
from stream_sba.progress import Progress
from stream_sba.training.examples import Example, are_scarce, segment_lengths
from stream_sba.training.shapes import Shape, chain_for

_MOST_FRAMES = 100_000  # of one class, to fit its HMM to


class Segments:
    """What `compute` makes of the examples' frames, cut at their labels and sorted by class."""

    def __init__(self, examples: Sequence[Example], compute: Callable[[Array], Array], labels: Sequence[str]) -> None:
        features = on_all_cores(lambda example: compute(example.frames), examples)
        self._labels, self._lengths = labels, [len(rows) for rows in features]
        self._scarce = are_scarce(examples, len(labels))
        self.features: list[list[Array]] = [[] for _ in labels]
        self._places: list[list[tuple[int, slice | Array]]] = [[] for _ in labels]
        for i, (example, rows) in enumerate(zip(examples, features, strict=True)):
            blank = np.isnan(rows[:, 0])
            gaps = blank.any()
            for first, stop, c in example.spans.tolist():
                frames = first + np.flatnonzero(~blank[first:stop]) if gaps else slice(first, stop)
                if len(segment := rows[frames]):
                    self.features[c].append(segment)
                    self._places[c].append((i, frames))

    def fit_hmms(self, components: int, progress: Progress, shape: Shape) -> list[ClassHmm]:
        """Segmental k-means, with up to `components` Gaussians a state."""
        for label, segments in zip(self._labels, self.features, strict=True):
            require(segments, f"every value is missing wherever the label is {label!r}")
        variance = np.concatenate([s for segments in self.features for s in _some(segments)]).var(axis=0, dtype=float)
        pooled = np.maximum(variance, 1e-4 * variance.max() + 1e-12)
        done = count(1)

        def fit(segments: list[Array]) -> ClassHmm:
            chain = chain_for(segments, shape, len(self.features), scarce=self._scarce)
            hmm = segmental_kmeans(_some(segments), chain, components, pooled)
            progress(f"HMMs of {components} Gaussians", next(done), len(self.features))
            return hmm

        return on_all_cores(fit, self.features)

    def label_states(self, hmms: Sequence[ClassHmm]) -> list[Array]:
        """For each example, the Viterbi state of every frame, counted through all classes. Unlabelled frames get -1."""
        states = [np.full(length, -1, np.int32) for length in self._lengths]
        paths = on_all_cores(
            lambda c: viterbi_states(hmms[c], self.features[c]) if self.features[c] else [], range(len(hmms))
        )
        first = 0
        for hmm, places, class_paths in zip(hmms, self._places, paths, strict=True):
            for (i, frames), path in zip(places, class_paths, strict=True):
                states[i][frames] = first + path
            first += hmm.mixtures.states
        return states


def label_states(
    compute: Callable[[Array], Array], labels: Sequence[str], hmms: Sequence[ClassHmm], examples: Sequence[Example]
) -> list[Array]:
    return Segments(examples, compute, labels).label_states(hmms)


def label_classes(example: Example) -> Array:
    """The class of every frame, or -1 where it has no label or no values."""
    classes = np.full(len(example.frames), -1, np.int32)
    for first, stop, c in example.spans.tolist():
        classes[first:stop] = c
    classes[np.isnan(example.frames).all(axis=1)] = -1
    return classes


def one_state(examples: Sequence[Example], *, timed: bool) -> Chain:
    """The same for all classes, so that their durations say nothing."""
    return ergodic(1, 1 / (1 + segment_lengths(examples).mean()) if timed else None)


def relabel(
    chains: Sequence[Chain], examples: Sequence[Example], old: Sequence[Array], scores: Callable[[Array], Array]
) -> list[Array]:
    """The Viterbi states under other `scores` of an example's frames. A segment that no path fits keeps the `old`."""
    first = np.cumsum([0, *(len(chain.start) for chain in chains)])

    def states_of(i: int) -> Array:
        found, states = scores(examples[i].frames), old[i].astype(np.int64)
        for start, stop, c in examples[i].spans.tolist():
            path = states[start:stop] - first[c]
            chain = chains[c]
            viterbi(chain.start, chain.transitions, chain.end, found[start:stop, first[c] : first[c + 1]].copy(), path)
            states[start:stop] = path + first[c]
        return np.where(old[i] < 0, -1, states).astype(np.int32)

    return on_all_cores(states_of, range(len(examples)))


def _some(segments: list[Array]) -> list[Array]:
    return segments[:: 1 + sum(map(len, segments)) // _MOST_FRAMES]
