import numpy as np
import pytest
from hmmlearn.base import BaseHMM

from stream_sba.hmm.contexts import Contexts
from stream_sba.hmm.ngram import NGram
from stream_sba.hmm.topology import Topology, left_to_right
from stream_sba.model import Decoding
from stream_sba.recognition.timed import TimedDecoder


class GivenScores(BaseHMM):
    def _compute_log_likelihood(self, scores):
        return scores


def loop(labels, rng, length):
    topology = Topology.of([left_to_right(states) for states in rng.integers(1, 4, labels)])
    return topology, NGram.fit([rng.integers(0, labels, length).tolist()], labels)


def test_label_probabilities_equal_hmmlearns_forward_pass_over_the_whole_loop(rng):
    topology, ngram = loop(4, rng, 8)  # too little text for more than a bigram
    first, states = topology.first, topology.states
    moves, entering = (
        np.zeros((states, states)),
        np.repeat(ngram.probabilities, np.diff(first), axis=1) * topology.start,
    )
    for c in range(4):
        own = slice(first[c], first[c + 1])
        moves[own, own] = topology.transitions[own, : own.stop - own.start]
        moves[own] += np.outer(topology.end[own], entering[ngram.successors[0, c]])
    oracle = GivenScores(states)
    oracle.startprob_, oracle.transmat_ = entering[0] / entering[0].sum(), moves / moves.sum(axis=1, keepdims=True)
    scores = rng.normal(size=(8, states)).astype(np.float32)
    decoder = TimedDecoder(topology, ngram, Decoding(lag=60, scale=1), 100, topology.classes)
    for t in range(len(scores)):
        decoder.push(scores[t : t + 1])
        expected = np.add.reduceat(oracle.predict_proba(np.float64(scores[: t + 1]))[-1], first[:-1])
        np.testing.assert_allclose(decoder.probabilities, expected, atol=0.01)


def test_with_contexts_they_equal_the_sum_over_every_path(rng):
    topology, ngram = Topology.of([left_to_right(2)] * 3), NGram.fit([[0, 1, 2, 1, 0, 2]], 3)
    contexts = Contexts(6 + np.arange(18, dtype=np.int32).reshape(6, 3), np.int8([0, 1] * 3))
    odds, expected = np.exp(scores := rng.normal(size=(7, 24)).astype(np.float32)), np.zeros(3)

    def follow(t, state, neighbour, mass):
        label, mass = state // 2, mass * odds[t, contexts.columns[state, neighbour]]
        if t == len(odds) - 1:
            expected[label] += mass
            return
        follow(t + 1, state, neighbour, mass * topology.transitions[state, state % 2])
        if state % 2:
            follow(t + 1, 2 * neighbour, label, mass * topology.end[state])
        for after, chance in enumerate([] if state % 2 else ngram.probabilities[ngram.successors[0, label]]):
            follow(t + 1, state + 1, after, mass * topology.transitions[state, 1] * chance)

    for label in range(3):
        follow(0, 2 * label, 0, ngram.probabilities[0, label])
    decoder = TimedDecoder(topology, ngram, Decoding(lag=60, scale=1), 100, 3, contexts)
    decoder.push(scores)
    np.testing.assert_allclose(decoder.probabilities, expected / expected.sum(), atol=1e-3)


@pytest.mark.parametrize(
    ("labels", "lag", "spread"), [(2, 0, 5), (5, 3, 0.01), (40, 20, 3), (300, 10, 1e-3), (9, 500, 200)]
)
def test_final_segments_tile_any_scores_and_come_within_the_lag(rng, labels, lag, spread):
    topology, ngram = loop(labels, rng, 3000)
    decoder = TimedDecoder(topology, ngram, Decoding(lag / 100, 1), 100, topology.classes)
    segments = []
    for t, row in enumerate(rng.normal(0, spread, (1000, 1, topology.states)).astype(np.float32)):
        for _, start, end, confidence, final in decoder.push(row):
            assert 0 <= confidence <= 1 + 1e-6
            if final:
                assert 0 <= t - end <= lag
                segments.append((start, end))
    starts, ends = np.vstack([np.reshape(segments, (-1, 2)), decoder.finish()[:, 1:3]]).T
    assert (starts[0], ends[-1]) == (0, 1000)
    assert (starts[1:] == ends[:-1]).all() and (ends > starts).all()
