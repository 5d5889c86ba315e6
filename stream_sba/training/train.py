"""The Segmental Boosting Algorithm, and the HMM baseline that is its first step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stream_sba.boosting.ensemble import Ensemble
from stream_sba.features.audio import Audio
from stream_sba.features.motion import Motion
from stream_sba.features.pool import Pool
from stream_sba.hmm.kmeans import ClassHmm
from stream_sba.hmm.mixtures import Mixtures
from stream_sba.hmm.ngram import NGram
from stream_sba.hmm.topology import Topology
from stream_sba.kernel import on_all_cores
from stream_sba.model import Model
from stream_sba.progress import Progress, quietly
from stream_sba.recording import Recording, is_silence
from stream_sba.training import augment
from stream_sba.training.boost import Aligned, boost
from stream_sba.training.examples import Example, check_alike, classes_of, make_example
from stream_sba.training.hmms import Segments
from stream_sba.training.pools import Pools
from stream_sba.training.settings import Training
from stream_sba.training.tuning import Trial, first_guess
from stream_sba.training.validation import split

_COMPONENTS = (1, 2, 4, 8, 16, 32)
_COMPONENTS_TO_ALIGN = 4  # also the baseline's, when nothing can be held out
_TREES_UNVALIDATED = 300
_WORTH_REFITTING = 0.06  # the share of the data held out, above which the final model is trained again on all of it


class _Fit(NamedTuple):
    model: Model
    pool: Pool  # the model's features, computed from all of the front end's measurements
    size: int  # trees, or Gaussians a state


@dataclass(frozen=True)
class _Job:
    labels: tuple[str, ...]
    front: Audio | Motion
    timed: bool
    settings: Training
    rng: np.random.Generator
    progress: Progress


def _boosted(job: _Job, training: list[Example], validation: list[Example], trees: int | None) -> _Fit:
    pools = Pools.fit(training, job.front, timed=job.timed)
    core = pools.core(training, job.rng)
    segments = Segments(training, core, job.labels)
    # 1. An HMM for each class, by segmental k-means.
    hmms = segments.fit_hmms(_COMPONENTS_TO_ALIGN, job.progress, timed=job.timed)
    topology = Topology.of([hmm.chain for hmm in hmms])
    # 2. A state for each frame, by Viterbi.
    aligned = Aligned(training, segments.label_states(hmms))
    held_out = Aligned(validation, Segments(validation, core, job.labels).label_states(hmms))
    # 3. Boosting on the states, which selects features from the pool.
    pool = pools.wide(*aligned, job.rng, job.progress)
    most = job.settings.max_trees if validation else min(trees or _TREES_UNVALIDATED, job.settings.max_trees)
    selected, ensemble = boost(pool, topology, aligned, held_out, most, job.rng, job.progress).selection()
    # 4. HMMs on the ensemble: its scores take the place of the mixtures.
    return _assemble(
        job, training, replace(pool, features=pool.features[selected]), ensemble, hmms, len(ensemble.leaves)
    )


def _hmm(job: _Job, training: list[Example], validation: list[Example], components: int | None) -> _Fit:
    core = Pools.fit(training, job.front, timed=job.timed).core(training, job.rng)
    segments = Segments(training, core, job.labels)

    def fit(size: int) -> _Fit:
        hmms = segments.fit_hmms(size, job.progress, timed=job.timed)
        return _assemble(job, training, core, Mixtures.join([hmm.mixtures for hmm in hmms]), hmms, size)

    if not validation:
        return fit(components or _COMPONENTS_TO_ALIGN)
    return min(map(fit, _COMPONENTS), key=lambda tried: Trial(tried.model, core, validation).segment_error())


_METHODS: dict[str, tuple[Callable[[_Job, list[Example], list[Example], int | None], _Fit], str]] = {
    "boosted": (_boosted, "trees"),
    "hmm": (_hmm, "gaussians"),
}


def _assemble(
    job: _Job, training: list[Example], pool: Pool, observations: Ensemble | Mixtures, hmms: list[ClassHmm], size: int
) -> _Fit:
    """A model that measures only what the features of `pool` need."""
    originals = [example for example in training if not example.altered]
    ngram = NGram.fit((e.spans[:, 2].tolist() for e in originals), len(job.labels)) if job.timed else None
    measurements, trimmed = pool.trimmed(all_measurements=isinstance(job.front, Audio))  # one transform gives them all
    front = job.front.keeping(measurements) if isinstance(job.front, Motion) else job.front
    topology = Topology.of([hmm.chain for hmm in hmms])
    decoding = first_guess(originals, front.rate, timed=job.timed)
    return _Fit(Model(job.labels, front, trimmed, observations, topology, ngram, decoding), pool, size)


def train(recordings: Sequence[Recording], settings: Training, progress: Progress = quietly) -> Model:
    """Choose the model's size and decoding weights on a validation split, then train on everything."""
    check_alike(recordings)
    labels, classes = classes_of(recordings)
    rng = np.random.default_rng(settings.seed)
    front = Audio.fit(recordings) if recordings[0].signal == "audio" else Motion.fit(recordings, rng)
    job = _Job(labels, front, recordings[0].label is None, settings, rng, progress)
    examples = _examples(job, recordings, classes)
    method, size_name = _METHODS[settings.method]
    training, validation = split(examples, rng)
    model, pool, size = method(job, training, validation, None)
    notes = {"method": settings.method, "seed": settings.seed, "recordings": len(recordings), size_name: size}
    if validation:
        trial = Trial(model, pool, validation)
        decoding, notes["validation_error"] = trial.best_decoding(progress), round(trial.segment_error(), 4)
        if _frames(validation) > _WORTH_REFITTING * _frames(examples):
            again = replace(job, progress=lambda stage, done, total: progress(f"{stage}, all data", done, total))
            model = method(again, examples, [], size).model
        model = replace(model, decoding=decoding)
    return replace(model, training=notes)


def _frames(examples: list[Example]) -> int:
    return sum(len(example.frames) for example in examples if not example.altered)


def _examples(job: _Job, recordings: Sequence[Recording], classes: dict[str, int]) -> list[Example]:
    """Each recording's frames, and for audio those of some altered copies."""
    copies = augment.copies_wanted(sum(r.seconds for r in recordings)) if isinstance(job.front, Audio) else 0
    silence = next(filter(is_silence, job.labels), None) if job.timed else None
    generators, done = job.rng.spawn(len(recordings)), []

    def prepare(i: int) -> list[Example]:
        examples = [make_example(recordings[i], i, job.front, classes)]
        for _ in range(copies if recordings[i].seconds > augment.SHORTEST else 0):
            altered = augment.alter(recordings[i], silence, generators[i])
            examples.append(replace(make_example(altered, i, job.front, classes), altered=True))
        done.append(i)
        job.progress("Features", len(done), len(recordings))
        return examples

    return [example for group in on_all_cores(prepare, range(len(recordings))) for example in group]
