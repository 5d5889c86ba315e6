"""Times for labels that come only as a sequence: cut evenly, then fit HMMs and align in turn."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_sba.errors import naming
from stream_sba.hmm.mixtures import Mixtures
from stream_sba.hmm.topology import Topology
from stream_sba.kernel import on_all_cores
from stream_sba.progress import quietly
from stream_sba.recognition.alignment import best_spans
from stream_sba.recording import SILENCE, Recording, Segment, is_silence
from stream_sba.training.examples import Example
from stream_sba.training.hmms import Segments
from stream_sba.training.methods import Job, pools_of

_GAUSSIANS = (1, 1, 1, 1, 1, 1, 2, 2, 4, 4)  # in each pass: few at first, so that wrong cuts are not learnt


def evenly_cut(recording: Recording) -> Recording:
    """Audio is taken to begin and end with silence."""
    labels = list(recording.sequence or ())
    if recording.signal == "audio":
        labels = [SILENCE] * (not is_silence(labels[0])) + labels + [SILENCE] * (not is_silence(labels[-1]))
    times = np.linspace(0, recording.seconds, len(labels) + 1).tolist()
    return replace(recording, segments=tuple(map(Segment, times, times[1:], labels, strict=False)), offset=0)


def realigned(recordings: Sequence[Recording], job: Job) -> list[Recording]:
    """`job` holds the `evenly_cut` recordings, without altered copies."""
    core, examples = pools_of(job).core(job.training, job.rng), job.training
    silence = next((c for c, label in enumerate(job.labels) if is_silence(label)), None)
    sequences = [example.spans[:, 2].tolist() for example in examples]
    for done, gaussians in enumerate(_GAUSSIANS, 1):
        hmms = Segments(examples, core.compute, job.labels).fit_hmms(gaussians, quietly, "timed")
        models = Topology.of([hmm.chain for hmm in hmms]), Mixtures.join([hmm.mixtures for hmm in hmms])

        def aligned(example: Example, models: tuple[Topology, Mixtures] = models) -> Example:
            with naming(recordings[example.source].name):
                scores = models[1].score(core.compute(example.frames))
                return replace(example, spans=best_spans(models[0], scores, sequences[example.source], silence))

        examples = on_all_cores(aligned, examples)
        job.progress("Finding the labels' times", done, len(_GAUSSIANS))
    rate = job.front.rate
    found = ([Segment(a / rate, b / rate, job.labels[c]) for a, b, c in e.spans.tolist()] for e in examples)
    return [replace(r, segments=tuple(segments), sequence=None) for r, segments in zip(recordings, found, strict=True)]
