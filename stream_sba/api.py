"""`train`, `align`, `evaluate` and `cross_validate` as users call them: on a manifest, or on arrays."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_sba.cluster import executor_for
from stream_sba.errors import SbaError, naming, require
from stream_sba.evaluation import cross_validation
from stream_sba.evaluation import evaluate as evaluation
from stream_sba.evaluation.diagnostics import before_boosting, diagnose
from stream_sba.evaluation.folding import fold
from stream_sba.evaluation.inspection import inspect
from stream_sba.events import Event
from stream_sba.executors import reachable
from stream_sba.formats.atomic import write_atomically
from stream_sba.formats.checkpoint import Checkpoint
from stream_sba.formats.manifest import manifest_readers, read_corpus, read_manifest
from stream_sba.hmm.gaussians import Gaussians
from stream_sba.hmm.mixtures import Mixtures
from stream_sba.label_sets import renamed
from stream_sba.model import Model
from stream_sba.progress import Progress, all_steps, progress_bars, quietly
from stream_sba.recognition import alignment
from stream_sba.recording import SIGNALS, Input, Recording, Segment, Signal, as_rows, guess_signal
from stream_sba.training import train as training
from stream_sba.training.settings import Training
lazy from stream_sba.formats.report import render

Labels = Sequence[str | int | Iterable[tuple[float, float, str]]]


def train(
    recordings: str | os.PathLike[str] | Sequence[ArrayLike],
    labels: Labels | None = None,
    *,
    rate: float | None = None,
    channels: Sequence[str] | None = None,
    units: str | None = None,
    groups: Sequence[object] | None = None,
    signal: Signal | None = None,
    method: str = Training.method,
    seed: int = Training.seed,
    max_trees: int = Training.max_trees,
    gaussians: int | None = Training.gaussians,
    background: bool | None = Training.background,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    memory: float | None = None,
    cluster: str | None = None,
) -> Model:
    """Train a model on a manifest, or on arrays with their `labels` and `rate`.

    recordings: a manifest's path, or arrays of (n,), (n, channels) or (n, points, 3).
    labels: for each array, one label or a list of (start, end, label) in seconds.
    channels, units: the arrays' column names, and the units of points.
    groups: for each array, what must not be split between training and validation.
    signal: "audio", "points" or "channels", where the data does not show it.
    background: whether the time between timed labels is a class with a null label. By default, if it is distinct.
    progress: whether to draw bars on standard error. By default, if that is a terminal.
    checkpoint: a folder to keep progress in, and to go on from. It is removed at the end.
    memory: the GB of recordings and binned features, past which training works from disk.
    cluster: the address of a Dask scheduler.
    """
    settings = Training(method, seed, max_trees, gaussians, background)
    require(signal in (None, *SIGNALS), f"the signal must be one of {', '.join(SIGNALS)}, not {signal!r}")
    with executor_for(cluster, memory) as executor, _progress(progress) as report:

        def trained(loaded: Sequence[Recording]) -> Model:
            saved = None if checkpoint is None else Checkpoint(Path(checkpoint), settings, loaded)
            model = training.train(loaded, settings, report, executor, saved.steps if saved else all_steps)
            if saved:
                saved.remove()
            return model

        if isinstance(recordings, str | os.PathLike):
            unused = all(option is None for option in (labels, rate, channels, units, groups))
            require(unused, "a manifest gives its own labels, rate, channels, units and groups")
            loaded = read_corpus(reachable(recordings, executor), signal, executor, report)
            with naming(recordings):
                return trained(loaded)
        if labels is None or rate is None:
            raise SbaError("training on arrays needs their labels and their rate")
        for name, given in ("labels", labels), ("groups", labels if groups is None else groups):
            require(len(given) == len(recordings), f"there are {len(recordings)} recordings but {len(given)} {name}")
        loaded = []
        for i, (values, label) in enumerate(zip(recordings, labels, strict=True)):
            with naming(name := f"recording {i}"):
                rows = as_rows(values, audio=False)
                kind = signal or guess_signal(np.shape(values), rate, channels)
                source = Input.of(rate, rows.shape[1] if channels is None else channels, units)
                rows = as_rows(values, audio=kind == "audio", channels=source.channels)
                whole, segments = _labelled(label)
            loaded.append(
                Recording(name, rows, source, kind, whole, segments, None if groups is None else str(groups[i]))
            )
        return trained(loaded)


def _labelled(label: str | int | Iterable[tuple[float, float, str]]) -> tuple[str | None, tuple[Segment, ...] | None]:
    if isinstance(label, str | int | Integral):
        require(str(label).strip(), "its label is empty")
        return str(label), None
    try:
        segments = sorted(Segment(float(start), float(end), str(name)) for start, end, name in label)
    except (TypeError, ValueError) as error:
        raise SbaError("its labels must be one string, or a list of (start, end, label)") from error
    for start, end, name in segments:
        require(0 <= start <= end, f"the segment {name!r} cannot run from {start:g} to {end:g}")
    return None, tuple(segment for segment in segments if segment.label.strip())


def align(
    model: Model, recording: Recording, labels: str | Sequence[str], *, label_set: str | None = None
) -> list[Event]:
    """When each of `labels` begins and ends in a recording from `read_recording`. A string is split at its spaces."""
    given = [Segment(0, 0, label) for label in (labels.split() if isinstance(labels, str) else labels)]
    names = dict(zip(model.labels, renamed(model.labels, label_set) if label_set else model.labels, strict=True))
    with naming(recording.name):
        events = alignment.align(model, recording, [segment.label for segment in fold(given, model.labels)])
    return [event._replace(label=names[str(event.label)]) for event in events]


def evaluate(
    model: Model,
    manifest: str | os.PathLike[str],
    *,
    lag: float | None = None,
    window: float | None = None,
    reject: bool = True,
    report: str | os.PathLike[str] | None = None,
    title: str = "A model",
    cluster: str | None = None,
) -> dict[str, float]:
    """Error rates on a manifest's recordings, as `stream-sba evaluate --json` prints them.

    report: an HTML page to write, with the errors in detail. It calls the model `title`.
    """
    if report is not None:
        _check_report(report)
    signal: Signal | None = "audio" if model.signal == "audio" else None
    with executor_for(cluster) as executor:
        readers = manifest_readers(manifest := reachable(manifest, executor), signal)
        found = executor.map(partial(evaluation.judge_all, model, lag=lag, window=window, reject=reject), readers)
        if report is None:
            return evaluation.summarize([outcome.tally for part in found for outcome in part])
        outcomes = [outcome for part in found for outcome in part]
    loaded = list(read_manifest(manifest, signal))
    _write_report(report, f"{title} on {Path(manifest).name}", Path(manifest), outcomes, model, loaded)
    return evaluation.summarize([outcome.tally for outcome in outcomes])


def cross_validate(
    manifest: str | os.PathLike[str],
    *,
    folds: int = cross_validation.FOLDS,
    lag: float | None = None,
    window: float | None = None,
    reject: bool = True,
    report: str | os.PathLike[str] | None = None,
    signal: Signal | None = None,
    progress: bool | None = None,
    cluster: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """As `evaluate`, with each `group` tested by a model that was trained without it. `groups` has each one's rates.

    With more groups than `folds`, several are left out at once. The other options are those of `train`.
    """
    settings, outcomes = Training(**options), list[evaluation.Outcome]()
    if report is not None:
        _check_report(report)
    with executor_for(cluster) as executor, _progress(progress) as bars:
        recordings = read_corpus(manifest := reachable(manifest, executor), signal, executor, bars)
        with naming(manifest):
            for model, held_out in cross_validation.trained_folds(recordings, settings, folds, bars, executor):
                outcomes += executor.map(
                    partial(evaluation.judge, model, lag=lag, window=window, reject=reject), held_out
                )
    if report is not None:
        remark = "Each was tested by a model trained without its group. Features and diagnostics are the last fold's."
        title = f"Cross-validation of {Path(manifest).name}"
        _write_report(report, title, Path(manifest), outcomes, model, [r.loaded() for r in held_out], remark)
    scored = sorted({str(outcome.group) for outcome in outcomes if outcome.tally.segments})
    groups = {name: evaluation.summarize([o.tally for o in outcomes if o.group == name]) for name in scored}
    return {**evaluation.summarize([outcome.tally for outcome in outcomes]), "groups": groups}


def _progress(shown: bool | None) -> AbstractContextManager[Progress]:
    return progress_bars() if (sys.stderr.isatty() if shown is None else shown) else nullcontext(quietly)


def _check_report(path: str | os.PathLike[str]) -> None:
    """Before the work, and so that a slip among the arguments cannot replace a manifest or a model."""
    require(Path(path).suffix.lower() in (".html", ".htm"), f"{path}: a report's name must end in .html")
    require(os.access(Path(path).parent, os.W_OK), f"{path}: its folder does not exist or cannot be written to")


def _write_report(
    path: str | os.PathLike[str],
    title: str,
    manifest: Path,
    outcomes: Sequence[evaluation.Outcome],
    model: Model,
    recordings: Sequence[Recording],
    remark: str = "",
) -> None:
    diagnostics = {"this model": diagnose(model, recordings)}
    if not isinstance(model.observations, Mixtures | Gaussians) and (before := before_boosting(model, recordings)):
        diagnostics = {"before boosting": before, "after boosting": diagnostics["this model"]}
    # A report gets passed around, so it names files as the manifest does, and not by the folders above it.
    named = [o._replace(name=o.name.removeprefix(f"{manifest.parent}{os.sep}")) for o in outcomes]
    write_atomically(path, render(title, named, inspect(model, 3), diagnostics, remark).encode())
