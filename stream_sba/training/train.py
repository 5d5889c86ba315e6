"""Recordings in, a model out: preparing the examples, running a method, and tuning on the validation split."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stream_sba.errors import require
from stream_sba.features.audio import Audio
from stream_sba.features.motion import MOST_OVERSAMPLING, Motion
from stream_sba.kernel import on_all_cores
from stream_sba.model import Model
from stream_sba.progress import Progress, quietly
from stream_sba.recording import Recording, is_silence
from stream_sba.training import augment
from stream_sba.training.background import BACKGROUND, with_background, worth_learning
from stream_sba.training.examples import Example, check_alike, classes_of, make_example
from stream_sba.training.flat_start import evenly_cut, realigned
from stream_sba.training.methods import METHODS, Fit, Job, guarded
from stream_sba.training.pools import Pools
from stream_sba.training.settings import Training
from stream_sba.training.shapes import Shape, one_shot
from stream_sba.training.tuning import Trial
from stream_sba.training.validation import split

_WORTH_REFITTING = 0.06  # the share of the data held out, above which the final model is trained again on all of it
_SEGMENT_FRAMES = 8  # that motion is oversampled to give a typical timed label


def train(recordings: Sequence[Recording], settings: Training, progress: Progress = quietly) -> Model:
    """Choose the model's size and decoding weights on a validation split, then train on everything."""
    if any(recording.sequence for recording in recordings):
        require(all(recording.sequence for recording in recordings), "only some recordings have a label sequence")
        recordings = list(map(evenly_cut, recordings))
        recordings = realigned(
            recordings, prepare(recordings, replace(settings, background=False), progress, augmented=False)
        )
    whole = prepare(recordings, settings, progress)

    def method(job: Job) -> Fit:
        return guarded(job, METHODS[settings.method](job))

    training, validation = split(whole.training, whole.rng)
    model, pool = method(replace(whole, training=training, validation=validation))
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
        if _frames(validation) > _WORTH_REFITTING * _frames(whole.training):
            model = method(replace(whole, progress=lambda stage, *steps: progress(f"{stage}, all data", *steps))).model
        model = replace(model, decoding=decoding)
    return replace(model, training=notes)


def _frames(examples: list[Example]) -> int:
    return sum(len(example.frames) for example in examples if not example.altered)


def prepare(
    recordings: Sequence[Recording], settings: Training, progress: Progress = quietly, *, augmented: bool = True
) -> Job:
    """A job with nothing held out: each recording's frames, and those of some altered copies."""
    check_alike(recordings)
    labels, classes = classes_of(recordings)
    rng, timed = np.random.default_rng(settings.seed), recordings[0].label is None
    front = _front(recordings, rng)
    seconds = sum(recording.seconds for recording in recordings)
    copies = augment.copies_wanted(seconds, front, timed=timed) if augmented else 0
    silence = next(filter(is_silence, labels), None) if timed else None
    generators, anyone, done = rng.spawn(len(recordings)), augment.for_anyone(recordings), []

    def examples_of(i: int) -> list[Example]:
        recording, audio = recordings[i], isinstance(front, Audio)
        examples = [make_example(recording, i, front, classes)]
        for _ in range(copies if recording.seconds > augment.SHORTEST else 0):
            altered = (
                augment.alter(recording, silence, anyone, generators[i])[0]
                if audio
                else augment.move(recording, generators[i])
            )
            examples.append(replace(make_example(altered, i, front, classes), altered=True))
        done.append(i)
        progress("Features", len(done), len(recordings))
        return examples

    groups = on_all_cores(examples_of, range(len(recordings)))
    examples = [example for group in groups for example in group]
    shape = "timed" if timed else _shape([group[0] for group in groups], front)
    if timed and settings.background is not False:
        filled = [
            with_background(e, len(labels), front.rate) if len(e.spans) or settings.background else e for e in examples
        ]
        originals, more = [example for example in filled if not example.altered], (*labels, BACKGROUND)
        some = any(len(labels) in example.spans[:, 2] for example in originals)
        if some and (settings.background or worth_learning(originals, more, front, progress)):
            examples, labels = filled, more
    return Job(labels, front, shape, settings, rng, progress, examples, [], recordings)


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
