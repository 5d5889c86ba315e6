"""Which features are on offer: a few for the first HMMs, and a wide pool for boosting to select from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from stream_sba.boosting.ensemble import Ensemble
from stream_sba.boosting.stumps import Stumps
from stream_sba.features.audio import CEPSTRA, Audio
from stream_sba.features.motion import Motion
from stream_sba.features.pool import BAND, CURVE, DRIFT, MAX_LAG, MEAN, MISMATCH, SLOPE, SPREAD, VALUE, Pool
from stream_sba.kernel import Array, on_all_cores
from stream_sba.progress import Progress, Steps, all_steps
from stream_sba.training import projections
from stream_sba.training.drawing import draw
from stream_sba.training.examples import Aligned, Example, count_segments, segment_lengths

_SAMPLE_VALUES = 40_000_000  # that statistics and discriminants are estimated from
_MOST_STACKED = 2048
_MOST_MEASURED = 160  # features of single measurements
PRINCIPAL = (12, 24, 48)  # components of motion: the first to align with, and the best for the baseline
# For motion, without and with timed labels:
_TAPS, _COMPONENTS = (5, 11), (16, 64)
_LEARNT = (24, 136)  # projections of timed motion: one for a hundred segments, since more would fit the subjects
_WHITENING = 0.3
_OCTAVES = 5
_DRIFTS = (4, 16, 48)  # times the reach
_SCORED_FRAMES, _SCORE_DIMENSIONS = 100_000, 64
_SPEECH_CEPSTRA, _SPEECH_INPUTS = 13, 16
_SPEECH_LOOKAHEAD = 6
_SPEECH_TAPS = (0, 2, 4, 5, 6, 7, 8, 10, 12, 15, 20, 28)
_PHONEME_STRIDE = 2

Feature = tuple[int, int, int, int]


def _each(kind: int, columns: Iterable[int], lags: Iterable[int], spans: Iterable[int] = (1,)) -> list[Feature]:
    return [(kind, column, lag, span) for lag, span, column in product(lags, spans, columns)]


def _table(features: Iterable[Feature]) -> Array:
    """Sorted by kind, so that the kernel's branches are predictable."""
    return np.array(sorted(set(features)), np.int32)


def _cepstra_with_deltas(now: int) -> list[Feature]:
    cepstra = range(_SPEECH_CEPSTRA)
    return _each(VALUE, cepstra, [now]) + _each(SLOPE, cepstra, [now - 2], [4]) + _each(CURVE, cepstra, [now - 4], [4])


@dataclass(frozen=True, eq=False)
class Pools:
    """Makes the pools for one training set."""

    plain: Pool  # the standardized measurements and nothing else
    audio: bool
    lookahead: int
    reach: int  # frames of the past that matter

    @classmethod
    def fit(cls, examples: Sequence[Example], front: Audio | Motion, *, timed: bool) -> Pools:
        """Time scales follow the length of a typical segment."""
        every = 1 + sum(example.frames.size for example in examples) // _SAMPLE_VALUES
        sample = np.ma.masked_invalid(np.concatenate([example.frames[::every] for example in examples]))
        centre, spread = (np.ma.filled(f(sample, axis=0, dtype=np.float64), 0) for f in (np.mean, np.std))
        varies = spread > 1e-5 * abs(centre) + 1e-30  # beyond float32's rounding
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
        plain = Pool.plain(centre, scale)
        typical = float(np.median(segment_lengths(examples)))
        reach = int(np.clip(min(3 * typical if timed else typical / 2, 1.5 * front.rate), 4, MAX_LAG // 2))
        if isinstance(front, Audio):
            return cls(plain, True, _SPEECH_LOOKAHEAD, reach)
        return cls(plain, False, min(round(min(1.5 * typical, 0.25 * front.rate)), reach) if timed else 0, reach)

    def core(self, examples: Sequence[Example], rng: np.random.Generator, principal: int = PRINCIPAL[0]) -> Pool:
        """Few and nearly uncorrelated, as Gaussian mixtures need: cepstra or principal components, and their slopes."""
        if self.audio:
            return replace(self.plain, features=_table(_cepstra_with_deltas(4)), lookahead=4)
        inputs = self._inputs(1, rng)
        directions = projections.principal(self._sample(examples, inputs), principal)
        columns = len(self.plain.centre) + np.arange(directions.shape[1])
        half = max(1, self.reach // 64)
        now = min(half, self.lookahead)
        features = _each(VALUE, columns, [now]) + _each(SLOPE, columns, [0], [2 * half])
        return self._pool(inputs, [0], directions, features, now, self.plain.basis)

    def wide(
        self,
        examples: Sequence[Example],
        states: Sequence[Array],
        rng: np.random.Generator,
        progress: Progress,
        steps: Steps = all_steps,
        *,
        phonetic: int = 0,
    ) -> Pool:
        """The measurements and projections that tell the states apart, each at several lags and time scales.

        A `phonetic` pool is computed for every second frame, and its projections may be learnt so many times as long.
        """
        now, measurements = self.lookahead, len(self.plain.centre)
        basis = self.plain.basis
        if self.audio:
            inputs, taps = np.r_[:_SPEECH_INPUTS, CEPSTRA : Audio.width], np.array(_SPEECH_TAPS)
        else:
            inputs = self._inputs(1, rng)
            taps = np.unique(np.linspace(0, now + self.reach if now else self.reach / 3, _TAPS[now > 0]).round())
            if len(inputs) > _COMPONENTS[now > 0]:
                basis = projections.principal(self._sample(examples, inputs), _COMPONENTS[now > 0], _WHITENING)
        stacks = _Stacks(self.plain, examples, states, inputs, basis, now - taps.astype(int))
        sample = rng.permutation(len(stacks.states))[: _SAMPLE_VALUES // stacks.rows_at(np.arange(1)).size]
        rows = stacks.rows_at(sample)
        directions = projections.discriminant(rows, stacks.states[sample], 40 if self.audio else 24)
        best = range(measurements, measurements + directions.shape[1])
        count = 248 if self.audio else int(np.clip(count_segments(examples) // 100, *_LEARNT)) if now else 40
        if self.audio:
            white, effort = projections.whitening(rows), phonetic or 1
            extra = white @ projections.learnt(
                lambda at: stacks.rows_at(at) @ white, stacks.states, count, rng, progress, steps, effort
            )
        else:
            extra = projections.learnt(stacks.rows_at, stacks.states, count, rng, progress, steps)
        features = _each(VALUE, range(best.start, best.stop + extra.shape[1]), [0])
        if self.audio:
            features += _cepstra_with_deltas(now) + _each(VALUE, best[:20], [2, 6, 10, 16])
            features += _each(VALUE, range(12), [0, 3]) + _each(VALUE, range(CEPSTRA, measurements), [0])
            if self.reach > 4 * now + 6 and not phonetic:  # segments longer than phonemes: words, speakers, sounds
                features += _each(MEAN, [*range(CEPSTRA), *best[:20]], [0], [self.reach])
        else:
            features += self._motion(best, now)
            raw = self._motion(range(measurements), now)
            features += [raw[i] for i in rng.permutation(len(raw))[:_MOST_MEASURED]]
        pool = self._pool(inputs, taps, np.hstack([directions, extra]), features, now, basis)
        return replace(pool, stride=_PHONEME_STRIDE if phonetic else 1)

    def _motion(self, columns: range, now: int) -> list[Feature]:
        short, middle, long = (max(1, round(self.reach * share)) for share in (1 / 32, 1 / 4, 1))
        periods = {period for k in range(_OCTAVES) if (period := round(self.reach / 2**k)) >= 4 and self.reach >= 32}
        return [
            *_each(DRIFT, columns, [0], {min(k * long, MAX_LAG - 1) for k in _DRIFTS if now}),
            *_each(BAND, columns, periods, [long]),
            *_each(MISMATCH, columns, {1, *periods} if periods else (), [long]),
            *_each(VALUE, columns, {0, now, now + middle}),
            *_each(SLOPE, columns, [max(0, now - short)], [2 * short]),
            *_each(SLOPE, columns, [0], [middle]),
            *_each(MEAN, columns, [0], [middle, long]),
            *_each(SPREAD, columns, [0], [max(2, middle), long]),
        ]

    def _sample(self, examples: Sequence[Example], inputs: Array) -> Array:
        originals = [example for example in examples if not example.altered]
        every = 1 + 4 * len(inputs) * sum(len(example.frames) for example in originals) // _SAMPLE_VALUES
        return np.concatenate([np.nan_to_num(self.plain.compute(e.frames)[::every, inputs]) for e in originals])

    def _inputs(self, taps: int, rng: np.random.Generator) -> Array:
        return np.sort(rng.permutation(len(self.plain.centre))[: _MOST_STACKED // taps])

    def _pool(
        self,
        inputs: Array,
        taps: Array | list[int],
        directions: Array,
        features: list[Feature],
        lookahead: int,
        basis: Array,
    ) -> Pool:
        return replace(
            self.plain,
            inputs=inputs.astype(np.int32),
            taps=np.array(taps, np.int32),
            projections=directions.astype(np.float32),
            features=_table(features),
            lookahead=lookahead,
            basis=basis.astype(np.float32),
        )


def score_directions(pool: Pool, ensembles: Ensemble | Stumps, aligned: Aligned, rng: np.random.Generator) -> Array:
    """Directions in which the ensembles' scores are uncorrelated within a state, as diagonal Gaussians assume."""
    columns, states = draw(pool, aligned, min(_SCORED_FRAMES, _SAMPLE_VALUES // len(pool.features)), None, rng)
    scores = ensembles.score(columns.T.copy())
    spread = float(scores.std()) or 1
    return np.asarray(projections.discriminant(scores / spread, states, _SCORE_DIMENSIONS) / spread, np.float32)


class _Stacks:
    """What the projections see for each frame that has a state, gathered on demand to save memory."""

    def __init__(
        self,
        plain: Pool,
        examples: Sequence[Example],
        states: Sequence[Array],
        inputs: Array,
        basis: Array,
        offsets: Array,
    ) -> None:
        margin = int(abs(offsets).max())

        def with_margins(example: Example) -> Array:
            columns = np.nan_to_num(plain.compute(example.frames).take(inputs, axis=1))
            return np.pad(columns @ basis if len(basis) else columns, ((margin, margin), (0, 0)), "edge")

        self._columns, self._offsets = np.concatenate(on_all_cores(with_margins, examples)), offsets
        every = np.concatenate([np.pad(part, margin, constant_values=-1) for part in states])
        self._frames = np.flatnonzero(every >= 0)
        self.states = every[self._frames]

    def rows_at(self, which: Array) -> Array:
        return np.take(self._columns, self._frames[which, None] + self._offsets, axis=0).reshape(len(which), -1)
