"""Recordings in, a model out: preparing the examples, running a method, and tuning on the validation split."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stream_sba.features.audio import Audio
from stream_sba.features.motion import Motion
from stream_sba.kernel import on_all_cores
from stream_sba.model import Model
from stream_sba.progress import Progress, quietly
from stream_sba.recording import Recording, is_silence
from stream_sba.training import augment
from stream_sba.training.examples import Example, check_alike, classes_of, make_example
from stream_sba.training.methods import METHODS, Job
from stream_sba.training.settings import Training
from stream_sba.training.tuning import Trial
from stream_sba.training.validation import split

_WORTH_REFITTING = 0.06  # the share of the data held out, above which the final model is trained again on all of it


def train(recordings: Sequence[Recording], settings: Training, progress: Progress = quietly) -> Model:
    """Choose the model's size and decoding weights on a validation split, then train on everything."""
    whole, method = prepare(recordings, settings, progress), METHODS[settings.method]
    training, validation = split(whole.training, whole.rng)
    model, pool = method(replace(whole, training=training, validation=validation))
    notes: dict[str, Any] = {
        "method": settings.method,
        "seed": settings.seed,
        "recordings": len(recordings),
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
    """A job with nothing held out: each recording's frames, and for audio those of some altered copies."""
    check_alike(recordings)
    labels, classes = classes_of(recordings)
    rng, timed = np.random.default_rng(settings.seed), recordings[0].label is None
    front = Audio.fit(recordings) if recordings[0].signal == "audio" else Motion.fit(recordings, rng)
    copies = augment.copies_wanted(sum(r.seconds for r in recordings)) if augmented and isinstance(front, Audio) else 0
    silence = next(filter(is_silence, labels), None) if timed else None
    generators, done = rng.spawn(len(recordings)), []

    def examples_of(i: int) -> list[Example]:
        examples = [make_example(recordings[i], i, front, classes)]
        for _ in range(copies if recordings[i].seconds > augment.SHORTEST else 0):
            altered = augment.alter(recordings[i], silence, generators[i])
            examples.append(replace(make_example(altered, i, front, classes), altered=True))
        done.append(i)
        progress("Features", len(done), len(recordings))
        return examples

    examples = [example for group in on_all_cores(examples_of, range(len(recordings))) for example in group]
    return Job(labels, front, timed, settings, rng, progress, examples, [])
