"""What is inside a model, in words."""

from typing import Any

import numpy as np

from stream_sba.features.audio import Audio
from stream_sba.features.pool import CURVE, MEAN, SLOPE, SPREAD, VALUE
from stream_sba.kernel import Array
from stream_sba.model import Model
from stream_sba.observations import OnScores, first_stage

_CHANGES = {
    False: {VALUE: "", SLOPE: ", velocity", CURVE: ", acceleration"},
    True: {VALUE: "", SLOPE: ", slope", CURVE: ", curvature"},  # of audio
}


def _measurements(model: Model) -> list[str]:
    front = model.front
    if isinstance(front, Audio):
        return ["loudness", "spectral tilt", *(f"cepstrum {i}" for i in range(2, front.width))]
    names = front.input.names
    if front.signal == "channels":
        return [names[i].replace("_", " ") if names else f"channel {i + 1}" for i in front.pairs[:, 0]]
    points = (
        [name[:-2] for name in names[::3]] if names else [f"point {i + 1}" for i in range(front.input.channels // 3)]
    )
    return [f"{points[a]} speed" if a == b else f"{points[a]} to {points[b]} distance" for a, b in front.pairs]


def feature_names(model: Model) -> list[str]:
    """Such as 'left knee, velocity, 50 ms ago'. Times are from the frame that is being labelled."""
    pool, columns, step = model.pool, _measurements(model), 1000 / model.front.rate
    for i, weights in enumerate(pool.projections.T, 1):
        strength = (weights.reshape(len(pool.taps), -1) ** 2).sum(axis=0)
        leading = " and ".join(columns[pool.inputs[j]] for j in np.argsort(-strength)[:2])
        columns.append(f"blend {i} (led by {leading})")
    names = []
    for kind, column, lag, span in pool.features.tolist():
        if kind in (MEAN, SPREAD):
            names.append(f"{columns[column]}, {'mean' if kind == MEAN else 'spread'} over {span * step:.0f} ms")
            continue
        blended = column >= len(pool.centre)  # a blend is laid around the labelled frame already
        ago = round((lag + span * kind / 2 - (0 if blended else pool.lookahead)) * step)
        width = f" over {span * kind * step:.0f} ms" if kind != VALUE else ""
        when = f"{ago} ms ago" if ago > 0 else f"{-ago} ms ahead" if ago else "now"
        names.append(f"{columns[column]}{_CHANGES[model.signal == 'audio'][kind]}{width}, {when}")
    return names


def inspect(model: Model, top: int = 5) -> dict[str, Any]:
    """The model's input, delay and size, and the `top` features of it, of each class and of each state."""
    names, first, source = feature_names(model), model.topology.first, model.front.input
    reliance = first_stage(model.observations).reliance()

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
        "states": model.topology.states,
        "features": ranked(reliance.sum(axis=1), len(names)),
        "classes": classes,
    }
