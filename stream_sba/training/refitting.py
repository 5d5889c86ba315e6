"""Refitting an ensemble for speech to the states' variants, on audio that is altered anew for every pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from stream_sba.boosting.ensemble import Ensemble
from stream_sba.boosting.refit import BATCH, Refit
from stream_sba.features.audio import Audio
from stream_sba.features.pool import Pool
from stream_sba.hmm.contexts import Contexts
from stream_sba.kernel import Array, on_all_cores
from stream_sba.progress import Progress
from stream_sba.recording import Recording
from stream_sba.training import augment
from stream_sba.training.boost import Aligned, draw
from stream_sba.training.examples import Example, frames_of

_PASSES = (16, 32)  # with few and with many voices
_UNALTERED = (0.5, 0.2)  # likewise: the chance that a recording is heard as it is
_SHUFFLED = 400_000  # frames that are mixed together
_WARMING = 0.02  # the share of the steps over which the pace rises. Then it falls to 0


def refitted(
    found: tuple[Pool, Ensemble],
    contexts: Contexts,
    variants: Aligned,
    recordings: Sequence[Recording],
    front: Audio,
    pause: int,
    rng: np.random.Generator,
    progress: Progress,
) -> Ensemble:
    """`pause` is the variant for the pauses that are added around a recording, or -1 for none."""
    pool, ensemble = found
    originals = [(example, columns) for example, columns in zip(*variants, strict=True) if not example.altered]
    parents, every = contexts.parents, np.concatenate(variants.states)
    counts = np.bincount(np.append(every[every >= 0], parents[every[every >= 0]]), minlength=contexts.width)
    refit = Refit(ensemble, parents, [0, len(contexts.columns), contexts.width], counts, rng)
    passes = _PASSES[anyone := augment.for_anyone(recordings)]
    order = np.concatenate([rng.permutation(len(originals)) for _ in range(passes)])
    per_pass = -(-sum(len(example.frames) for example, _ in originals) // _SHUFFLED)
    groups = np.array_split(order, passes * min(per_pass, len(originals)))
    for g, group in enumerate(groups):
        tasks = [(*originals[i], generator) for i, generator in zip(group, rng.spawn(len(group)), strict=True)]
        heard = on_all_cores(partial(_heard, recordings, front, pause, anyone, pool.stride), tasks)
        columns, targets = draw(pool, Aligned(*zip(*heard, strict=True)), 2**31, None, rng)
        both = np.column_stack([parents[targets], targets])
        for at in range(0, len(targets) - BATCH // 2, BATCH):
            done = (g + at / len(targets)) / len(groups)
            refit.learn(columns, at, both[at : at + BATCH], min(1 - done, 0.02 + done / _WARMING))
        progress("Refitting the leaves", g + 1, len(groups))
    return refit.ensemble()


def _heard(
    recordings: Sequence[Recording],
    front: Audio,
    pause: int,
    anyone: bool,
    stride: int,
    task: tuple[Example, Array, np.random.Generator],
) -> tuple[Example, Array]:
    """A copy of an example, and the variant of one of the frames that share each row of features."""
    example, variants, rng = task
    frames, recording = example.frames, recordings[example.source]
    if rng.random() > _UNALTERED[anyone] and recording.seconds > augment.SHORTEST:
        altered, lead = augment.alter(recording, "sil" if pause >= 0 else None, anyone, rng)
        frames = frames_of(altered, front)
        seconds = (np.arange(len(frames)) + 0.5) / front.rate * altered.input.rate / recording.input.rate - lead
        known = np.append(variants, -1)[np.clip(seconds * front.rate, 0, len(variants)).astype(int)]
        variants = np.where((seconds < 0) | (seconds > recording.seconds), pause, known)
    shift = rng.integers(min(stride, len(frames)))
    frames, variants = frames[shift:], variants[shift:]
    chosen = rng.integers(0, stride, len(frames))[np.arange(len(frames)) // stride] == np.arange(len(frames)) % stride
    return replace(example, frames=frames), np.where(chosen, variants, -1)
