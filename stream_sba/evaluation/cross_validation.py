"""Training and testing in turn on a manifest's groups."""

from collections.abc import Iterator, Sequence

from stream_sba.errors import listing, naming, require
from stream_sba.executors import LOCAL, Executor
from stream_sba.model import Model
from stream_sba.progress import Progress, quietly
from stream_sba.recording import Recording
from stream_sba.training.settings import Training
from stream_sba.training.train import train

FOLDS = 10


def folds(recordings: Sequence[Recording], most: int = FOLDS) -> Iterator[tuple[list[Recording], list[Recording]]]:
    """Recordings to train on and to test on. Each group is left out once: alone, or with others if there are many."""
    require(most >= 2, f"there must be at least two folds, not {most}")
    for recording in recordings:
        require(recording.group, f"cross-validation needs a 'group' for every recording, and {recording.name} has none")
    groups = sorted({str(recording.group) for recording in recordings})
    require(len(groups) > 1, f"cross-validation needs at least two groups, but found {listing(groups)}")
    for fold in range(min(most, len(groups))):
        out = set(groups[fold::most])
        yield [r for r in recordings if r.group not in out], [r for r in recordings if r.group in out]


def trained_folds(
    recordings: Sequence[Recording],
    settings: Training,
    most: int = FOLDS,
    progress: Progress = quietly,
    executor: Executor = LOCAL,
) -> Iterator[tuple[Model, list[Recording]]]:
    """Each fold's model, and the recordings that it has not seen."""
    parts = list(folds(recordings, most))
    for done, (training, held_out) in enumerate(parts):
        progress("Folds", done, len(parts))
        with naming(f"without {listing(sorted({str(r.group) for r in held_out}))}"):
            model = train(training, settings, executor=executor)
        yield model, held_out
    progress("Folds", len(parts), len(parts))
