"""`train` and `evaluate` as users call them: on a manifest, or on arrays."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from stream_sba.errors import SbaError, naming, require
from stream_sba.evaluation import evaluate as evaluation
from stream_sba.formats.manifest import read_manifest
from stream_sba.model import Model
from stream_sba.progress import progress_bars, quietly
from stream_sba.recording import SIGNALS, Input, Recording, Segment, Signal, as_rows, guess_signal
from stream_sba.training import train as training
from stream_sba.training.settings import Training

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
    progress: bool | None = None,
) -> Model:
    """Train a model on a manifest, or on arrays with their `labels` and `rate`.

    recordings: a manifest's path, or arrays of (n,), (n, channels) or (n, points, 3).
    labels: for each array, one label or a list of (start, end, label) in seconds.
    channels, units: the arrays' column names, and the units of points.
    groups: for each array, what must not be split between training and validation.
    signal: "audio", "points" or "channels", where the data does not show it.
    progress: whether to draw bars on standard error. By default, if that is a terminal.
    """
    settings = Training(method, seed, max_trees)
    require(signal in (None, *SIGNALS), f"the signal must be one of {', '.join(SIGNALS)}, not {signal!r}")
    shown = sys.stderr.isatty() if progress is None else progress
    with progress_bars() if shown else nullcontext(quietly) as report:
        if isinstance(recordings, str | os.PathLike):
            unused = all(option is None for option in (labels, rate, channels, units, groups))
            require(unused, "a manifest gives its own labels, rate, channels, units and groups")
            loaded = list(read_manifest(recordings, signal, report))
            with naming(recordings):
                return training.train(loaded, settings, report)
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
        return training.train(loaded, settings, report)


def _labelled(label: str | int | Iterable[tuple[float, float, str]]) -> tuple[str | None, tuple[Segment, ...] | None]:
    if isinstance(label, str | int | Integral):
        return str(label), None
    try:
        segments = sorted(Segment(float(start), float(end), str(name)) for start, end, name in label)
    except (TypeError, ValueError) as error:
        raise SbaError("its labels must be one string, or a list of (start, end, label)") from error
    for start, end, name in segments:
        require(0 <= start <= end, f"the segment {name!r} cannot run from {start:g} to {end:g}")
    return None, tuple(segments)


def evaluate(
    model: Model, manifest: str | os.PathLike[str], *, lag: float | None = None, window: float | None = None
) -> dict[str, float]:
    """Error rates on a manifest's recordings, as `stream-sba evaluate --json` prints them."""
    signal: Signal | None = "audio" if model.signal == "audio" else None
    return evaluation.evaluate(model, read_manifest(manifest, signal), lag, window)
