"""The steps of the Segmental Boosting Algorithm, and the methods as compositions of them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_sba.boosting.ensemble import Ensemble
from stream_sba.boosting.stumps import Stumps
from stream_sba.features.audio import Audio
from stream_sba.features.motion import Motion
from stream_sba.features.pool import Pool
from stream_sba.hmm.contexts import Contexts
from stream_sba.hmm.mixtures import Mixtures
from stream_sba.hmm.ngram import NGram
from stream_sba.hmm.topology import Chain, Topology, looped
from stream_sba.kernel import Array
from stream_sba.model import Model
from stream_sba.observations import Observations, OnScores, ScoreSpace, Votes
from stream_sba.progress import Progress
from stream_sba.recording import is_silence
from stream_sba.training import boost, hmms, variants
from stream_sba.training.background import BACKGROUND
from stream_sba.training.boost import Alignment
from stream_sba.training.corpus import Corpus
from stream_sba.training.drawing import Prototypes
from stream_sba.training.examples import Aligned, Example, are_scarce, count_segments, segment_lengths
from stream_sba.training.hmms import Segments
from stream_sba.training.pools import PRINCIPAL, Pools, score_directions
from stream_sba.training.prototypes import NEVER_STILL, fit_likeness
from stream_sba.training.refitting import refitted
from stream_sba.training.settings import Training
from stream_sba.training.shapes import Shape
from stream_sba.training.tuning import Trial, first_guess

_GAUSSIANS = (1, 2, 4, 8, 16, 32)
_GAUSSIANS_TO_ALIGN = 4  # also the final number, when nothing can be held out
_TREES_UNVALIDATED = 300
_SEGMENTS_FOR_A_LEAF = 16  # a segment's frames are alike, so deeper trees would learn the segments by heart
_MOSTLY = 0.7  # of timed labels must be one-shot for a head start: on repeating ones it does harm
_MOST_STUMPS = 768  # in one ensemble
_MOST_REFITTED, _SEGMENTS_FOR_A_REFITTED = 1200, 30  # trees: more would not fit in the cache, or in the data
_LEAST_PHONEMES, _LONGEST_PHONEME, _MOST_PHONEME_LABELS = 3000, 0.2, 200  # segments, typical seconds, and classes


@dataclass(frozen=True)
class Job:
    labels: tuple[str, ...]  # the last may be BACKGROUND
    front: Audio | Motion
    shape: Shape
    settings: Training
    rng: np.random.Generator
    progress: Progress
    training: list[Example]  # of the sample
    validation: list[Example]
    corpus: Corpus
    sizes: dict[str, int] = field(default_factory=dict)  # the steps note what they chose, and reuse it unvalidated

    @property
    def timed(self) -> bool:
        return self.shape == "timed"

    @property
    def phonetic(self) -> bool:
        """Whether the labels are short sounds, and enough of them to learn how each is coloured by the next."""
        if not (self.timed and isinstance(self.front, Audio) and len(self.labels) <= _MOST_PHONEME_LABELS):
            return False
        many = sum(len(recording.truth) for recording in self.corpus.recordings) >= _LEAST_PHONEMES
        return many and bool(np.median(segment_lengths(self.training)) < _LONGEST_PHONEME * self.front.rate)

    @property
    def named(self) -> tuple[str, ...]:
        return tuple(label for label in self.labels if label != BACKGROUND)


class Boosted(NamedTuple):
    pool: Pool  # the features that were selected
    ensembles: Ensemble | Stumps


class Fit(NamedTuple):
    model: Model
    pool: Pool  # the model's features, computed from all of the front end's measurements


def boosted(job: Job) -> Fit:
    pools = pools_of(job)
    states = align(job, pools)
    if job.phonetic:
        return in_context(job, pools, states)
    one_shot = np.mean([not chain.is_ergodic for chain in states.chains[: len(job.named)]]) > _MOSTLY
    few_gestures = one_shot and are_scarce(job.training, len(job.labels))
    head_start = None if pools.audio or (job.timed and not few_gestures) else prototypes_of(job, pools, states)
    found = boost_jointly(job, states, wide_pool(job, pools, states), head_start)
    return _assemble(job, found.pool, found.ensembles, states.chains, head_start)


def in_context(job: Job, pools: Pools, states: Alignment) -> Fit:
    """Steps 3 and 4 for phonemes: the trees are grown for the states, and then refitted to score their variants."""
    topology, silence = states.topology, next((c for c, label in enumerate(job.named) if is_silence(label)), None)
    contexts, targets = variants.tied(pools.core(job.training, job.rng), topology, states.training, silence)
    wide = pools.wide(*targets, job.rng, job.progress, job.corpus.steps, phonetic=3 if job.corpus.maker.anyone else 1)
    most = min(job.settings.max_trees, _MOST_REFITTED, count_segments(job.training) // _SEGMENTS_FOR_A_REFITTED + 1)
    pool, trees = boost_jointly(replace(job, settings=replace(job.settings, max_trees=most)), states, wide)
    assert isinstance(trees, Ensemble) and states.labeller
    pause = -1 if silence is None else contexts.columns[topology.first[silence : silence + 2].sum() // 2, silence]
    labeller = partial(variants.label, contexts, topology, silence, states.labeller)
    trees = refitted((pool, trees), contexts, targets, job.corpus, labeller, pause, job.rng, job.progress)
    return _assemble(job, pool, trees, states.chains, contexts=contexts)


def paper(job: Job) -> Fit:
    pools = pools_of(job)
    states = align(job, pools)
    return gaussians_on_scores(job, states, boost_each(job, states, wide_pool(job, pools, states)))


def boosted_hmm(job: Job) -> Fit:
    classes = by_class(job)
    return gaussians_on_scores(job, classes, boost_each(job, classes, wide_pool(job, pools_of(job), classes)))


def adaboost(job: Job) -> Fit:
    classes = by_class(job)
    pool, stumps = boost_each(job, classes, wide_pool(job, pools_of(job), classes))
    assert isinstance(stumps, Stumps)
    return _assemble(job, pool, Votes(stumps), classes.chains)


def hmm(job: Job) -> Fit:
    """Step 1 alone. For motion, validation also chooses the number of principal components."""
    pools, tried = pools_of(job), []
    if pools.audio:
        core = pools.core(job.training, job.rng)
        return _gaussian_hmms(job, core, core.compute, lambda mixtures: mixtures)[1]
    counts = [n for n in PRINCIPAL if n == PRINCIPAL[0] or n < 2 * job.front.width]
    for count in counts if job.validation else [job.sizes.get("principal", counts[0])]:
        core, attempt = pools.core(job.training, job.rng, count), replace(job, sizes=job.sizes | {"principal": count})
        tried.append((*_gaussian_hmms(attempt, core, core.compute, lambda mixtures: mixtures), attempt.sizes))
    _, best, sizes = min(tried, key=lambda found: found[0])
    job.sizes.update(sizes)
    return best


METHODS = {"boosted": boosted, "paper": paper, "boosted-hmm": boosted_hmm, "adaboost": adaboost, "hmm": hmm}


def pools_of(job: Job) -> Pools:
    return Pools.fit(job.training, job.front, timed=job.timed)


def wide_pool(job: Job, pools: Pools, targets: Alignment) -> Pool:
    return pools.wide(*targets.training, job.rng, job.progress, job.corpus.steps)


def align(job: Job, pools: Pools, gaussians: int = _GAUSSIANS_TO_ALIGN) -> Alignment:
    """Steps 1 and 2: an HMM for each class by segmental k-means, and a state for each frame by Viterbi."""
    core = pools.core(job.training, job.rng).compute
    segments = Segments(job.training, core, job.labels)
    fitted = segments.fit_hmms(gaussians, job.progress, job.shape)
    labeller = partial(hmms.label_states, core, job.labels, fitted)
    return Alignment(
        [hmm.chain for hmm in fitted],
        Aligned(job.training, segments.label_states(fitted)),
        Aligned(job.validation, labeller(job.validation)),
        labeller,
    )


def by_class(job: Job) -> Alignment:
    """In place of steps 1 and 2, for the methods that ignore states: each class is one."""
    chain = hmms.one_state(job.training, timed=job.timed)
    training, validation = (
        Aligned(part, [hmms.label_classes(example) for example in part]) for part in (job.training, job.validation)
    )
    return Alignment([chain] * len(job.labels), training, validation)


def realign(old: Alignment, found: Boosted) -> Alignment:
    """Step 2 again, with the ensembles' scores. docs/paper.md has what it gains."""

    def scores(frames: Array) -> Array:
        return found.ensembles.score(found.pool.compute(frames))

    training, validation = (Aligned(e, hmms.relabel(old.chains, e, states, scores)) for e, states in old[1:3])
    return Alignment(old.chains, training, validation)


def prototypes_of(job: Job, pools: Pools, targets: Alignment) -> Prototypes:
    """Altered motion is left out: it would blur just the fine differences that tell a stranger."""
    kept = [(e, states) for e, states in zip(*targets.training, strict=True) if pools.audio or not e.altered]
    sizes = len(job.named), job.front.rate, pools.reach
    aligned = Aligned(*zip(*kept, strict=True))
    return fit_likeness(pools.plain, aligned, targets.topology, *sizes, job.shape)


def guarded(job: Job, fit: Fit) -> Fit:
    """With a likeness, to reject by. Timed audio gets none, since new voices and rooms are no reason for a null."""
    model = fit.model
    if model.likeness or (job.timed and model.signal == "audio"):
        return fit
    pools = pools_of(job)
    features, likeness = prototypes_of(job, pools, align(job, pools, 1))
    calm = np.minimum(likeness.calm, NEVER_STILL) if pools.audio else likeness.calm  # a held note is no idling
    prototypes = Prototypes(features, replace(likeness, standing=likeness.standing[:0], calm=calm))
    return _assemble(
        job, fit.pool, model.observations, list(map(model.topology.chain, range(len(job.labels)))), prototypes
    )


def _most(job: Job, name: str, limit: int) -> int:
    return limit if job.validation else min(job.sizes.get(name, _TREES_UNVALIDATED), limit)


def boost_jointly(job: Job, targets: Alignment, pool: Pool, head_start: Prototypes | None = None) -> Boosted:
    """Step 3: trees that all states share, which select features from the pool."""
    most = _most(job, "trees", job.settings.max_trees)
    leaves = count_segments(job.training) / _SEGMENTS_FOR_A_LEAF if job.timed else np.inf
    ensemble = boost.jointly(job.corpus, pool, targets, most, job.rng, job.progress, head_start, leaves)
    selected, ensemble = ensemble.selection()
    job.sizes["trees"] = len(ensemble.leaves)
    return Boosted(replace(pool, features=pool.features[selected]), ensemble)


def boost_each(job: Job, targets: Alignment, pool: Pool) -> Boosted:
    """Step 3 as in the paper: AdaBoost for each target against the rest."""
    most = _most(job, "stumps", min(job.settings.max_trees, _MOST_STUMPS))
    stumps, job.sizes["stumps"] = boost.each(pool, targets, most, job.rng, job.progress)
    selected, stumps = stumps.selection()
    return Boosted(replace(pool, features=pool.features[selected]), stumps)


def use_directly(job: Job, states: Alignment, found: Boosted) -> Fit:
    """Step 4: the ensembles' scores take the place of the mixtures."""
    return _assemble(job, found.pool, found.ensembles, states.chains)


def gaussians_on_scores(job: Job, targets: Alignment, found: Boosted) -> Fit:
    """Step 4 as in the paper: new HMMs, whose features are the ensembles' scores."""
    space = ScoreSpace(found.ensembles, score_directions(*found, targets.training, job.rng))
    observing = partial(OnScores, space, owners=tuple(targets.topology.first.tolist()))
    return _gaussian_hmms(job, found.pool, lambda frames: space.project(found.pool.compute(frames)), observing)[1]


def _gaussian_hmms(
    job: Job, pool: Pool, compute: Callable[[Array], Array], observing: Callable[[Mixtures], Observations]
) -> tuple[float, Fit]:
    """With the number of Gaussians doubled until it has twice failed to help. Also returns the validation error."""
    segments = Segments(job.training, compute, job.labels)
    fixed = job.settings.gaussians or (None if job.validation else job.sizes.get("gaussians", _GAUSSIANS_TO_ALIGN))
    tried: list[tuple[float, int, Fit]] = []
    for size in [fixed] if fixed else _GAUSSIANS:
        fitted = segments.fit_hmms(size, job.progress, job.shape)
        mixtures = Mixtures.join([hmm.mixtures for hmm in fitted])
        fit = _assemble(job, pool, observing(mixtures), [hmm.chain for hmm in fitted])
        tried.append((Trial(fit.model, pool, job.validation).segment_error() if job.validation else 0, size, fit))
        if size >= 4 * min(tried)[1]:
            break
    error, job.sizes["gaussians"], best = min(tried)
    return error, best


def _assemble(
    job: Job,
    pool: Pool,
    observations: Observations,
    chains: list[Chain],
    prototypes: Prototypes | None = None,
    contexts: Contexts | None = None,
) -> Fit:
    """A model that measures only what the features of `pool` and `prototypes` need."""
    originals = [example for example in job.training if not example.altered]
    if not job.timed:
        chains = [chain if (chain.end == 1).all() else looped(chain) for chain in chains]
    if prototypes:
        delayed = prototypes.features + np.array([0, 0, pool.lookahead, 0], np.int32)  # to the labelled frame
        pool = replace(pool, features=np.concatenate([pool.features, delayed]))
        chains = [*chains, hmms.one_state(originals, timed=True)] if job.timed else chains
    ngram = NGram.fit((e.spans[:, 2].tolist() for e in originals), len(chains)) if job.timed else None
    measurements, trimmed = pool.trimmed(all_measurements=isinstance(job.front, Audio))  # one transform gives them all
    front = job.front.keeping(measurements) if isinstance(job.front, Motion) else job.front
    decoding, likeness = (
        first_guess(originals, front.rate, timed=job.timed),
        prototypes.likeness if prototypes else None,
    )
    topology = Topology.of(chains)
    return Fit(Model(job.named, front, trimmed, observations, topology, ngram, decoding, {}, likeness, contexts), pool)
