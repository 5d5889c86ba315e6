"""hmmlearn is the oracle."""

from itertools import product

import numpy as np
import pytest
from hmmlearn.hmm import GMMHMM

from stream_sba.hmm.mixtures import Mixtures
from stream_sba.hmm.recursions import class_log_likelihoods, forward, forward_step, viterbi
from stream_sba.hmm.topology import Topology, left_to_right


@pytest.fixture(params=range(12))
def case(request):
    """A random HMM, left-to-right for odd seeds, with some frames and hmmlearn's scores of them."""
    rng = np.random.default_rng(request.param)
    states, components, width = rng.integers(1, 7), rng.integers(1, 5), rng.integers(1, 9)
    hmm = GMMHMM(states, components)
    moves = rng.random((states, states))
    moves = np.triu(moves) if request.param % 2 else moves
    hmm.transmat_ = moves / moves.sum(axis=1, keepdims=True)
    hmm.startprob_ = np.eye(states)[0] if request.param % 2 else rng.dirichlet(np.ones(states))
    hmm.weights_ = rng.dirichlet(np.ones(components), states)
    hmm.means_, hmm.covars_ = (
        rng.normal(size=(states, components, width)),
        rng.uniform(0.3, 2, (states, components, width)),
    )
    frames = rng.normal(size=(rng.integers(1, 300), width)).astype(np.float32)
    hmm.score(frames)
    return hmm, frames, hmm._compute_log_likelihood(frames)


def test_forward_equals_hmmlearn(case):
    hmm, frames, scores = case
    assert forward(hmm.startprob_, hmm.transmat_, np.ones(hmm.n_components), scores) == pytest.approx(
        hmm.score(frames), rel=1e-10
    )


def test_forward_one_frame_at_a_time_equals_hmmlearn(case):
    hmm, frames, scores = case
    alpha, work = np.zeros((2, hmm.n_components))
    total = sum(forward_step(hmm.startprob_, hmm.transmat_, row, alpha, work) for row in scores)
    assert total == pytest.approx(hmm.score(frames), rel=1e-10)
    np.testing.assert_allclose(alpha, hmm.predict_proba(frames)[-1], atol=1e-9)


def test_viterbi_equals_hmmlearn(case):
    hmm, frames, scores = case
    path = np.zeros(len(frames), np.int64)
    score = viterbi(hmm.startprob_, hmm.transmat_, np.ones(hmm.n_components), scores, path)
    expected_score, expected_path = hmm.decode(frames)
    assert score == pytest.approx(expected_score, rel=1e-10)
    np.testing.assert_array_equal(path, expected_path)


def test_mixture_scores_equal_hmmlearn(case):
    hmm, frames, scores = case
    first, width = np.arange(hmm.n_components + 1, dtype=np.int32) * np.int32(hmm.n_mix), frames.shape[1]
    mixtures = Mixtures(first, hmm.weights_.ravel(), hmm.means_.reshape(-1, width), hmm.covars_.reshape(-1, width))
    np.testing.assert_allclose(mixtures.score(frames), scores, rtol=1e-5, atol=1e-5)


def test_end_probabilities_count_as_in_a_sum_over_all_paths(rng):
    chain, scores = left_to_right(3), rng.normal(size=(5, 3))
    chances = [
        chain.start[p[0]]
        * chain.transitions[p[:-1], p[1:]].prod()
        * chain.end[p[-1]]
        * np.exp(scores[range(5), p].sum())
        for p in product(range(3), repeat=5)
    ]
    assert forward(*chain, scores) == pytest.approx(np.log(sum(chances)))
    assert viterbi(*chain, scores, np.zeros(5, np.int64)) == pytest.approx(np.log(max(chances)))


def test_a_segment_shorter_than_its_hmm_still_gets_its_class():
    topology = Topology.of([left_to_right(1), left_to_right(3)])
    assert class_log_likelihoods(topology, np.float32([[-9, 0, 0, 0]])).argmax() == 1
