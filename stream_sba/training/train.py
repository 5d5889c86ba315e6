"""Recordings in, a model out: preparing the examples, running a method, and tuning on the validation split."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stream_sba.errors import require
from stream_sba.executors import LOCAL, Executor
from stream_sba.features.audio import Audio
from stream_sba.features.motion import MOST_OVERSAMPLING, Motion
from stream_sba.model import Model
from stream_sba.progress import Progress, Steps, all_steps, quietly
from stream_sba.recording import Recording, is_silence
from stream_sba.training import augment
from stream_sba.training.background import BACKGROUND, worth_learning
from stream_sba.training.corpus import Corpus, Maker, sample_of
from stream_sba.training.examples import Example, check_alike, classes_of
from stream_sba.training.flat_start import evenly_cut, realigned
from stream_sba.training.methods import METHODS, Fit, Job, guarded
from stream_sba.training.pools import Pools
from stream_sba.training.settings import Training
from stream_sba.training.shapes import Shape, one_shot
from stream_sba.training.tuning import Trial
from stream_sba.training.validation import split

_WORTH_REFITTING = 0.08  # the share of the data held out, above which the final model is trained again on all of it
_MOST_VALIDATED = 400_000  # frames
_SEGMENT_FRAMES = 8  # that motion is oversampled to give a typical timed label


def train(
    recordings: Sequence[Recording],
    settings: Training,
    progress: Progress = quietly,
    executor: Executor = LOCAL,
    steps: Steps = all_steps,
) -> Model:
    """Choose the model's size and decoding weights on a validation split, then train on everything."""
    if any(recording.sequence for recording in recordings):
        require(all(recording.sequence for recording in recordings), "only some recordings have a label sequence")
        recordings, unmixed = list(map(evenly_cut, recordings)), replace(settings, background=False)
        recordings = realigned(recordings, prepare(recordings, unmixed, progress, executor, augmented=False))
    whole = prepare(recordings, settings, progress, executor, steps)

    def method(job: Job) -> Fit:
        return guarded(job, METHODS[settings.method](job))

    training, validation = split(whole.training, whole.rng)
    corpus = whole.corpus.without({example.group for example in validation})
    validation = validation[:: 1 + _frames(validation) // _MOST_VALIDATED]
    model, pool = method(part := replace(whole, training=training, validation=validation, corpus=corpus))
    notes: dict[str, Any] = {
        "method": settings.method,
        "seed": settings.seed,
        "recordings": len(recordings),
        "shape": whole.shape,
        **whole.sizes,
    }
    if validation:
        trial = Trial(model, pool, validation)
        decoding, notes["validation_error"] = trial.best_decoding(progress), round(trial.segment_error(), 4)
        if _seconds(part) < (1 - _WORTH_REFITTING) * _seconds(whole):
            model = method(replace(whole, progress=lambda stage, *steps: progress(f"{stage}, all data", *steps))).model
        model = replace(model, decoding=decoding)
    return replace(model, training=notes)


def _frames(examples: list[Example]) -> int:
    return sum(len(example.frames) for example in examples if not example.altered)


def _seconds(job: Job) -> float:
    return _frames(job.training) / job.front.rate + job.corpus.seconds_beyond


def prepare(
    recordings: Sequence[Recording],
    settings: Training,
    progress: Progress = quietly,
    executor: Executor = LOCAL,
    steps: Steps = all_steps,
    *,
    augmented: bool = True,
) -> Job:
    """A job with nothing held out: the frames of a sample and its altered copies, or else of every recording."""
    check_alike(recordings)
    labels, classes = classes_of(recordings)
    rng, timed = np.random.default_rng(settings.seed), recordings[0].label is None
    front = _front(recordings, rng)
    seconds = sum(recording.seconds for recording in recordings)
    copies = augment.copies_wanted(seconds, front, timed=timed) if augmented else 0
    silence = next(filter(is_silence, labels), None) if timed else None
    maker = Maker(front, classes, silence, augment.for_anyone(recordings), copies, int(rng.integers(2**63)))
    sample, examples = sample_of(recordings, maker, rng) if augmented else range(len(recordings)), list[Example]()
    for done, made in enumerate(executor.map(maker.examples, [(i, recordings[i]) for i in sample]), 1):
        examples += made
        progress("Features", done, len(sample))
    shape = "timed" if timed else _shape([example for example in examples if not example.altered], front)
    if timed and settings.background is not False:
        filler = replace(maker, background=len(labels), everywhere=bool(settings.background))
        filled = list(map(filler.filled, examples))
        originals, more = [example for example in filled if not example.altered], (*labels, BACKGROUND)
        some = any(len(labels) in example.spans[:, 2] for example in originals)
        if some and (settings.background or worth_learning(originals, more, front, progress)):
            examples, labels, maker = filled, more, filler
    corpus = Corpus(recordings, sorted(set(range(len(recordings))).difference(sample)), maker, executor, steps)
    return Job(labels, front, shape, settings, rng, progress, examples, [], corpus)


def _shape(examples: list[Example], front: Audio | Motion) -> Shape:
    """Audio is judged on the cepstra that hold its words."""
    plain, takes = Pools.fit(examples, front, timed=False).plain, defaultdict(list)
    for example in examples[:: 1 + len(examples) // 2000]:
        rows = plain.compute(example.frames)[:, : 13 if isinstance(front, Audio) else None]
        takes[example.spans[0, 2]].append(np.nan_to_num(rows[:: 1 + len(rows) // 1000]))
    return "one-shot" if one_shot(list(takes.values())) else "repeating"


def _front(recordings: Sequence[Recording], rng: np.random.Generator) -> Audio | Motion:
    if recordings[0].signal == "audio":
        return Audio.fit(recordings)
    front = Motion.fit(recordings, rng)
    if recordings[0].label is not None:
        return front
    typical = np.median([end - start for recording in recordings for start, end, _ in recording.truth]) * front.rate
    return replace(front, oversampling=int(np.clip(np.ceil(_SEGMENT_FRAMES / typical), 1, MOST_OVERSAMPLING)))
