"""hmmlearn's Gaussian HMMs as a model, and a model's as hmmlearn's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
lazy from hmmlearn.hmm import GMMHMM, GaussianHMM

from stream_sba.errors import SbaError, naming, require
from stream_sba.features.motion import LARGEST, Motion
from stream_sba.features.pool import Pool
from stream_sba.hmm.gaussians import Gaussians
from stream_sba.hmm.mixtures import Mixtures
from stream_sba.hmm.topology import Chain, Topology
from stream_sba.kernel import Array
from stream_sba.model import Model
from stream_sba.observations import OnScores
from stream_sba.recording import Input
from stream_sba.training.tuning import first_guess


def from_hmmlearn(hmms: Mapping[Any, Any], rate: float, channels: Sequence[str] | None = None) -> Model:
    """A model of one label per recording, from a fitted `GaussianHMM` or `GMMHMM` for each label.

    It takes the features that they were fitted to, unchanged, at `rate` rows a second. `channels` names them.
    """
    require(isinstance(hmms, Mapping) and hmms, "expected a map from each label to its fitted HMM")
    chains, parts = [], list[list[Array]]()
    for label, hmm in hmms.items():
        with naming(f"the HMM of {label!r}"):
            chain, *mixtures = _take_apart(hmm)
            width = mixtures[1].shape[2]
            require(not parts or width == parts[0][1].shape[1], f"it takes {width} features, unlike the first")
        used = mixtures[0] > 0
        chains.append(chain)
        parts.append([*(part[used] for part in mixtures), used.sum(axis=1)])
    weights, means, covariances, sizes = map(np.concatenate, zip(*parts, strict=True))
    gaussians = Gaussians.of(np.cumsum([0, *sizes]).astype(np.int32), weights, means, covariances)
    source = Input.of(rate, width if channels is None else channels)
    require(source.channels == width, f"the HMMs take {width} features, but there are {source.channels} names")
    pool = replace(Pool.plain(np.zeros(width), np.ones(width)), outlier=LARGEST)
    decoding, notes = first_guess([], rate, timed=False), {"method": "hmmlearn"}
    return Model(
        tuple(map(str, hmms)), Motion.of_channels(source), pool, gaussians, Topology.of(chains), None, decoding, notes
    )


def _take_apart(hmm: Any) -> tuple[Chain, Array, Array, Array]:
    """The chain, weights (states, mixtures), means (..., d) and full covariances (..., d, d)."""
    try:
        start, transitions, means, covars = (
            np.array(part, np.float64) for part in (hmm.startprob_, hmm.transmat_, hmm.means_, hmm.covars_)
        )
    except AttributeError as error:
        raise SbaError("expected a GaussianHMM or GMMHMM that has been fitted") from error
    states, width = len(start), means.shape[-1]
    if means.ndim == 2:  # its `covars_` is always full, but repeats a fitted spherical one for each feature
        weights, means, covars = np.ones((states, 1)), means[:, None], covars[:: len(covars) // states, None]
    else:
        weights = np.array(hmm.weights_, np.float64)
        if hmm.covariance_type == "tied":
            covars = np.repeat(covars[:, None], means.shape[1], axis=1)
        elif hmm.covariance_type != "full":
            covars = covars.reshape(*weights.shape, -1, 1) * np.eye(width)
    used = weights > 0
    require(all(np.isfinite(p).all() for p in (start, transitions, weights, means[used], covars[used])), "it holds NaN")
    sums = np.array([start.sum(), *transitions.sum(axis=1)])
    require(np.allclose(sums, 1), "its start and transition probabilities do not sum to 1")
    require(np.linalg.eigvalsh(covars[used]).min() > 0, "it has a covariance that is not positive definite")
    return Chain(np.minimum(start, 1), np.minimum(transitions, 1), np.ones(states)), weights, means, covars


def to_hmmlearn(model: Model) -> dict[str, Any]:
    """For each label a `GaussianHMM`, or with mixtures a `GMMHMM`, which scores `model.features(frames)`.

    hmmlearn has no notion of leaving an HMM, so those of timed labels stay in their last state, and may end in any.
    """
    found = model.observations.mixtures if isinstance(model.observations, OnScores) else model.observations
    if not isinstance(found, Mixtures | Gaussians):
        raise SbaError("this model has no Gaussians: train with the method 'hmm', 'paper' or 'boosted-hmm'")
    spreads = found.variances if isinstance(found, Mixtures) else found.covariances
    kind, hmms = "diag" if spreads.ndim == 2 else "full", {}
    for c, label in enumerate(model.labels):
        bounds = found.first[model.topology.first[c] : model.topology.first[c + 1] + 1]
        sizes, chain = np.diff(bounds), model.topology.chain(c)
        # Every state must have as many components, so smaller mixtures repeat theirs and share out the weight.
        picks = bounds[:-1, None] + np.arange(sizes.max()) % sizes[:, None]
        if sizes.max() == 1:
            hmm, picks = GaussianHMM(len(sizes), kind, init_params=""), picks[:, 0]
        else:
            hmm = GMMHMM(len(sizes), int(sizes.max()), covariance_type=kind, init_params="")
            hmm.weights_ = found.weights[picks] / np.bincount(picks.ravel())[picks]
        hmm.n_features, hmm.means_, hmm.covars_ = found.width, found.means[picks], spreads[picks]
        hmm.startprob_, hmm.transmat_ = chain.start, chain.transitions / chain.transitions.sum(axis=1, keepdims=True)
        hmms[label] = hmm
    return hmms
