"""What is inside a model, in words."""

from typing import Any

import numpy as np

from stream_sba.boosting.ensemble import Ensemble
from stream_sba.features.audio import CEPSTRA, Audio
from stream_sba.features.motion import Motion
from stream_sba.features.points import ANGLE, DISTANCE, POSITION
from stream_sba.features.pool import BAND, CURVE, DRIFT, MEAN, MISMATCH, RAW, SLOPE, SPREAD, VALUE, Pool
from stream_sba.kernel import Array
from stream_sba.model import Model
from stream_sba.observations import OnScores, first_stage

_CHANGES = {
    False: {VALUE: "", SLOPE: ", velocity", CURVE: ", acceleration"},
    True: {VALUE: "", SLOPE: ", slope", CURVE: ", curvature"},  # of audio
}
_HEAD_START = 0.5  # of the shares, where there is one: it is not on the trees' scale
_RUNNING = {
    MEAN: "mean over {span:.0f} ms",
    SPREAD: "spread over {span:.0f} ms",
    DRIFT: "less its mean over {span:.0f} ms",
    BAND: "strength at {hertz:.2g} Hz",
    MISMATCH: "mismatch with {lag:.0f} ms before",
}


def _points(front: Motion) -> list[str]:
    names = front.input.names
    return [name[:-2] for name in names[::3]] if names else [f"point {i + 1}" for i in range(front.input.channels // 3)]


def _strengths(pool: Pool, blend: int) -> Array:
    """Of each input in a projection."""
    by_tap = pool.projections[:, blend].reshape(len(pool.taps), -1)
    return np.asarray(((by_tap @ pool.basis.T if len(pool.basis) else by_tap) ** 2).sum(axis=0))


def _measurements(model: Model) -> list[str]:
    front = model.front
    if isinstance(front, Audio):
        cepstra = ["loudness", "spectral tilt", *(f"cepstrum {i}" for i in range(2, CEPSTRA))]
        return [*cepstra, *(f"background {name}" for name in cepstra[: front.width - CEPSTRA])]
    names = front.input.names
    if front.signal == "channels":
        return [names[i].replace("_", " ") if names else f"channel {i + 1}" for i in front.measures[:, 1]]
    points = _points(front)

    def named(kind: int, a: int, b: int, c: int) -> str:
        if kind == POSITION:
            return f"{points[a]} position on body axis {b + 1}"
        if kind == ANGLE:
            return f"{points[b]} angle ({points[a]} to {points[c]})"
        return f"{points[a]} to {points[b]} distance" if kind == DISTANCE else f"{points[a]} speed"

    return [named(*row) for row in front.measures.tolist()]


def feature_names(model: Model) -> list[str]:
    """Such as 'left knee, velocity, 50 ms ago'. Times are from the frame that is being labelled."""
    pool, columns, step = model.pool, _measurements(model), 1000 / model.front.rate
    for blend in range(pool.projections.shape[1]):
        leading = " and ".join(columns[pool.inputs[j]] for j in np.argsort(-_strengths(pool, blend))[:2])
        columns.append(f"blend {blend + 1} (led by {leading})")
    names = []
    for kind, column, lag, span in pool.features.tolist():
        if kind in _RUNNING:
            how = _RUNNING[kind].format(span=span * step, lag=lag * step, hertz=model.front.rate / max(lag, 1))
            names.append(f"{columns[column]}, {how}")
            continue
        kind = VALUE if kind == RAW else kind
        blended = column >= len(pool.centre)  # a blend is laid around the labelled frame already
        ago = round((lag + span * kind / 2 - (0 if blended else pool.lookahead)) * step)
        width = f" over {span * kind * step:.0f} ms" if kind != VALUE else ""
        when = f"{ago} ms ago" if ago > 0 else f"{-ago} ms ahead" if ago else "now"
        names.append(f"{columns[column]}{_CHANGES[model.signal == 'audio'][kind]}{width}, {when}")
    return names


def _shares(reliance: Array) -> Array:
    return np.asarray(reliance / (reliance.sum() or 1))


def _reliance(model: Model) -> Array:
    reliance = first_stage(model.observations).reliance()
    if model.likeness and len(model.likeness.standing) and isinstance(model.observations, Ensemble):
        between = model.observations.reliance(model.topology.first) / (reliance.sum() or 1)
        return np.vstack([between * (1 - _HEAD_START), _shares(model.likeness.reliance()) * _HEAD_START])
    return reliance


def selected_points(model: Model, top: int = 8) -> list[dict[str, Any]]:
    """The measurements that a model of points leans on most, each with its points' numbers and names."""
    front, pool = model.front, model.pool
    if isinstance(front, Audio) or front.signal != "points":
        return []
    weights = _reliance(model).sum(axis=1)
    columns = np.bincount(pool.features[: len(weights), 1], weights, front.width + pool.projections.shape[1])
    for blend, weight in enumerate(columns[front.width :]):
        columns[pool.inputs] += weight * _shares(_strengths(pool, blend))
    names, points, found = _measurements(model), _points(front), []
    for i in np.argsort(-columns[: front.width], kind="stable")[:top].tolist():
        kind, *ends = front.measures[i].tolist()
        ends = ends[: {DISTANCE: 2, ANGLE: 3}.get(kind, 1)]
        found.append({"name": names[i], "points": [(end, points[end]) for end in ends]})
    return found


def inspect(model: Model, top: int = 5) -> dict[str, Any]:
    """The model's input, delay and size, and the `top` features of it, of each class and of each state."""
    names, first, source, reliance = feature_names(model), model.topology.first, model.front.input, _reliance(model)

    def ranked(weights: Array, count: int = top) -> list[dict[str, Any]]:
        best = [i for i in np.argsort(-weights, kind="stable")[:count] if weights[i] > 0]
        return [{"name": names[i], "share": round(float(weights[i] / weights.sum()), 4)} for i in best]

    # The paper's methods fit new states after boosting, so a class's ensembles are those of its first states.
    owners = np.array(model.observations.owners) if isinstance(model.observations, OnScores) else first
    classes = []
    for c, label in enumerate(model.labels):
        own = reliance[:, owners[c] : owners[c + 1]]
        by_state = [ranked(column) for column in own.T] if own.shape[1] > 1 else []
        classes.append(
            {
                "label": label,
                "states": int(first[c + 1] - first[c]),
                "features": ranked(own.sum(axis=1)),
                "by_state": by_state,
            }
        )
    return {
        "kind": "timed labels" if model.timed else "one label per recording",
        "training": model.training,
        "input": {
            "signal": model.signal,
            "rate": source.rate,
            "channels": source.names or source.channels,
            "units": source.units,
        },
        "delay": {"lookahead": round(model.pool.lookahead / model.front.rate, 4), "lag": model.decoding.lag},
        "labels": model.labels,
        "rejects": model.likeness is not None or model.topology.classes > len(model.labels),
        "states": int(first[-1]) if model.contexts else model.observations.states,
        "features": ranked(reliance.sum(axis=1), len(names)),
        "classes": classes,
    }
