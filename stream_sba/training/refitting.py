"""Refitting an ensemble for speech to the states' variants, on audio that is altered anew for every pass."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from stream_sba.boosting.ensemble import Ensemble
from stream_sba.boosting.refit import BATCH, Refit
from stream_sba.features.pool import Pool
from stream_sba.hmm.contexts import Contexts
from stream_sba.kernel import Array
from stream_sba.progress import Progress
from stream_sba.training import augment
from stream_sba.training.corpus import Corpus, Labeller, Maker, Source, aligned_from
from stream_sba.training.drawing import draw
from stream_sba.training.examples import Aligned, Example, frames_of

_PASSES = (16, 32)  # with few and with many voices
_UNALTERED = (0.5, 0.2)  # likewise: the chance that a recording is heard as it is
_SHUFFLED = 400_000  # frames that are mixed together
_WARMING = 0.02  # the share of the steps over which the pace rises. Then it falls to 0


def refitted(
    found: tuple[Pool, Ensemble],
    contexts: Contexts,
    variants: Aligned,
    corpus: Corpus,
    labeller: Labeller,
    pause: int,
    rng: np.random.Generator,
    progress: Progress,
) -> Ensemble:
    """`pause` is the variant for the pauses that are added around a recording, or -1 for none.

    Recordings beyond the sample take the place of repeats, so they cost no more steps until each is heard only once.
    """
    pool, ensemble = found
    parents, every = contexts.parents, np.concatenate(variants.states)
    counts = np.bincount(np.append(every[every >= 0], parents[every[every >= 0]]), minlength=contexts.width)
    refit = Refit(ensemble, parents, [0, len(contexts.columns), contexts.width], counts)
    sources = [source._replace(known=source.known[:1]) for source in corpus.sources(variants)]
    sampled = sum(len(source.known[0][1]) for source in sources if source.known)
    frames = sampled + corpus.seconds_beyond * corpus.maker.front.rate
    passes = math.ceil(_PASSES[corpus.maker.anyone] * sampled / frames)
    order, seed = np.concatenate([rng.permutation(len(sources)) for _ in range(passes)]), int(rng.integers(2**63))
    groups = np.array_split(order, passes * min(math.ceil(frames / _SHUFFLED), len(sources)))
    hear = partial(_heard, replace(corpus.maker, copies=0), labeller, pause, pool.stride)
    for g in corpus.steps(refit.state, len(groups)):
        rng = np.random.default_rng([seed, g])
        heard = corpus.executor.map(hear, [(sources[i], int(rng.integers(2**63))) for i in groups[g]])
        columns, targets = draw(pool, Aligned(*zip(*heard, strict=True)), 2**31, None, rng)
        both = np.column_stack([parents[targets], targets])
        for at in range(0, len(targets) - BATCH // 2, BATCH):
            done = (g + at / len(targets)) / len(groups)
            refit.learn(columns, at, both[at : at + BATCH], min(1 - done, 0.02 + done / _WARMING), rng)
        progress("Refitting the leaves", g + 1, len(groups))
    return refit.ensemble()


def _heard(
    maker: Maker, labeller: Labeller, pause: int, stride: int, task: tuple[Source, int]
) -> tuple[Example, Array]:
    """A copy of a recording's example, and the variant of one of the frames that share each row of features."""
    recording, rng, front = task[0].recording.loaded(), np.random.default_rng(task[1]), maker.front
    (example,), (variants,) = aligned_from([task[0]._replace(recording=recording)], maker, labeller)
    frames = example.frames
    if rng.random() > _UNALTERED[maker.anyone] and recording.seconds > augment.SHORTEST:
        altered, lead = augment.alter(recording, "sil" if pause >= 0 else None, maker.anyone, rng)
        frames = frames_of(altered, front)
        seconds = (np.arange(len(frames)) + 0.5) / front.rate * altered.input.rate / recording.input.rate - lead
        known = np.append(variants, -1)[np.clip(seconds * front.rate, 0, len(variants)).astype(int)]
        variants = np.where((seconds < 0) | (seconds > recording.seconds), pause, known)
    shift = rng.integers(min(stride, len(frames)))
    frames, variants = frames[shift:], variants[shift:]
    chosen = rng.integers(0, stride, len(frames))[np.arange(len(frames)) // stride] == np.arange(len(frames)) % stride
    return replace(example, frames=frames), np.where(chosen, variants, -1)
