"""The paper's measures of how well a model's classes and states stand apart. docs/paper.md defines them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_sba.errors import SbaError
from stream_sba.evaluation.folding import fold
from stream_sba.hmm.gaussians import Gaussians
from stream_sba.hmm.mixtures import Mixtures
from stream_sba.hmm.recursions import class_log_likelihoods, viterbi
from stream_sba.kernel import Array
from stream_sba.model import Model, Scorer
from stream_sba.observations import first_stage
from stream_sba.recording import Recording, is_silence
from stream_sba.training import methods
from stream_sba.training.settings import Training
from stream_sba.training.train import prepare

_LEAST_FRAMES = 30  # of a state, for its kurtosis to count
_MOST_VALUES = 50_000_000  # that kurtosis and the quotient are estimated from


def diagnose(model: Model, recordings: Sequence[Recording]) -> dict[str, float]:
    """Distance, margin, kurtosis and the Rayleigh quotient, without silence. NaN where there is too little data.

    The last two are of the ensembles' scores, or of the features where the model has no ensembles.
    """
    stage, topology, kept = first_stage(model.observations), model.topology, 0
    by_class: dict[int, list[tuple[Array, int]]] = defaultdict(list)
    by_state: dict[int, list[Array]] = defaultdict(list)
    for recording in recordings:
        scorer = Scorer(model, recording.input, np.asarray)
        features = scorer.whole(recording.rows)
        scores, features = model.score(features), model.observed(features)
        points = features if isinstance(stage, Mixtures | Gaussians) else stage.score(features)
        for segment in fold(recording.truth, model.labels):
            span = np.arange(*segment.frames(scorer.rate, len(scores)))
            span = span[~np.isnan(features[span, 0])]
            if segment.label not in model.labels or is_silence(segment.label) or not len(span):
                continue
            c = model.labels.index(segment.label)
            by_class[c].append(
                (class_log_likelihoods(topology, scores[span])[: len(model.labels)] / len(span), len(span))
            )
            (a, b), path = topology.first[c : c + 2], np.full(len(span), -1)
            start, transitions, end = topology.chain(c)
            viterbi(start, transitions, end, scores[span, a:b].copy(), path)
            if (kept := kept + points[span].size) <= _MOST_VALUES:
                for state in np.unique(path[path >= 0]):
                    by_state[a + state].append(points[span[path == state]])
    spoken = np.array([not is_silence(label) for label in model.labels])
    leads = [_leads(c, segments, spoken) for c, segments in by_class.items()] if spoken.sum() > 1 else []
    distance, margin = np.mean(leads, axis=0) if leads else (np.nan, np.nan)
    states = [np.concatenate(parts, dtype=np.float64) for parts in by_state.values()]
    return {
        "distance": float(distance),
        "margin": float(margin),
        "kurtosis": kurtosis(states),
        "rayleigh": rayleigh(states),
    }


def _leads(c: int, segments: list[tuple[Array, int]], spoken: Array) -> list[float]:
    """How far class c is ahead of the others' mean on its own segments: in log-likelihood a frame, and in posterior."""
    likelihoods = np.where(spoken, np.array([row for row, _ in segments]), -np.inf)
    posteriors = np.exp(likelihoods - likelihoods.max(axis=1, keepdims=True))
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    others, lengths = spoken & (np.arange(len(spoken)) != c), [length for _, length in segments]
    return [float(np.average(v[:, c] - v[:, others].mean(axis=1), weights=lengths)) for v in (likelihoods, posteriors)]


def kurtosis(states: Sequence[Array]) -> float:
    """The mean over states and columns, where a Gaussian's is 3."""
    found = []
    for rows in states:
        squares = (rows - rows.mean(axis=0))[:, np.ptp(rows, axis=0) > 0] ** 2
        if len(rows) >= _LEAST_FRAMES and squares.size:
            found.append(np.mean((squares**2).mean(axis=0) / squares.mean(axis=0) ** 2))
    return float(np.mean(found)) if found else np.nan


def rayleigh(states: Sequence[Array]) -> float:
    """The greatest ratio, in any direction, of the scatter between the states to that within them."""
    if len(states) < 2 or sum(map(len, states)) < 2 * states[0].shape[1]:
        return np.nan
    means, sizes = np.array([rows.mean(axis=0) for rows in states]), [len(rows) for rows in states]
    within = sum((rows - mean).T @ (rows - mean) for rows, mean in zip(states, means, strict=True))
    apart = (means - np.average(means, axis=0, weights=sizes)) * np.sqrt(sizes)[:, None]
    return float(np.linalg.eigvalsh(apart @ np.linalg.pinv(within, rcond=1e-9, hermitian=True) @ apart.T)[-1])


def before_boosting(model: Model, recordings: Sequence[Recording]) -> dict[str, float] | None:
    """The same for HMMs of one Gaussian. A model does not keep its first HMMs, so these are fitted to `recordings`."""
    folded = [r if r.label else replace(r, segments=tuple(fold(r.segments or (), model.labels))) for r in recordings]
    try:
        plain = methods.hmm(prepare(folded, Training("hmm", gaussians=1, background=False), augmented=False)).model
    except SbaError:  # what can be scored cannot always be trained on, as when it has just one label
        return None
    return diagnose(plain, folded)
