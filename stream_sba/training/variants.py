"""Which variant of its state each frame is, given the labels around it."""

from collections.abc import Sequence

import numpy as np

from stream_sba.features.pool import Pool
from stream_sba.hmm.contexts import Contexts, can_look_ahead
from stream_sba.hmm.topology import Topology
from stream_sba.kernel import Array
from stream_sba.training.corpus import Labeller
from stream_sba.training.examples import Aligned, Example, count_segments

_SEGMENTS_FOR_A_VARIANT = 50
_MOST_VARIANTS = 512


def tied(core: Pool, topology: Topology, aligned: Aligned, silence: int | None) -> tuple[Contexts, Aligned]:
    """Neighbours share a variant where they leave the `core` features alike. Also returns each frame's variant."""
    ahead, classes, width = can_look_ahead(topology), topology.classes, len(core.features)
    cells = [_cells(example, states, ahead, classes, silence) for example, states in zip(*aligned, strict=True)]
    counts, sums = np.zeros(topology.states * classes), np.zeros((topology.states * classes, width))
    scatter = np.zeros((width, width))
    for example, cell in zip(aligned.examples, cells, strict=True):
        if not example.altered:
            rows = core.compute(example.frames)[cell >= 0].astype(float)
            np.add.at(counts, cell[cell >= 0], 1)
            np.add.at(sums, cell[cell >= 0], rows)
            scatter += rows.T @ rows
    values, vectors = np.linalg.eigh((scatter - (sums.T / np.maximum(counts, 1)) @ sums) / counts.sum())
    whitened = (sums @ (vectors / np.sqrt(np.maximum(values, 1e-6)))).reshape(-1, classes, width)
    wanted = min(count_segments(aligned.examples) // _SEGMENTS_FOR_A_VARIANT, _MOST_VARIANTS)
    contexts = Contexts.tied(counts.reshape(-1, classes), whitened, ahead, wanted)
    return contexts, Aligned(aligned.examples, [_variants(contexts, cell) for cell in cells])


def label(
    contexts: Contexts, topology: Topology, silence: int | None, labeller: Labeller, examples: Sequence[Example]
) -> list[Array]:
    """The variants of other examples, whose states `labeller` gives."""
    rest = can_look_ahead(topology), topology.classes, silence
    return [_variants(contexts, _cells(e, s, *rest)) for e, s in zip(examples, labeller(examples), strict=True)]


def _variants(contexts: Contexts, cells: Array) -> Array:
    return np.where(cells < 0, -1, contexts.columns.ravel()[cells]).astype(np.int32)


def _cells(example: Example, states: Array, ahead: Array, classes: int, silence: int | None) -> Array:
    """Each frame's state and neighbour as one number, or -1. Silence is taken to lie around a recording."""
    labels, neighbours = example.spans[:, 2].tolist(), np.zeros(len(states), int)
    around = [
        *(labels[:1] if silence is None else [silence]),
        *labels,
        *(labels[-1:] if silence is None else [silence]),
    ]
    for i, (first, stop, _) in enumerate(example.spans.tolist()):
        neighbours[first:stop] = np.where(ahead[states[first:stop]], around[i + 2], around[i])
    return np.where(states < 0, -1, states * classes + neighbours)
