import numpy as np

from stream_sba.hmm.kmeans import segmental_kmeans, viterbi_states
from stream_sba.hmm.topology import left_to_right


def test_uneven_states_and_their_two_forms_are_found(rng):
    paths = [np.repeat([0, 1, 2], rng.integers([2, 10, 3], [5, 20, 8])) for _ in range(60)]
    segments = [np.float32(rng.normal(np.column_stack([5 * p, rng.choice([-3, 3], len(p))]), 0.3)) for p in paths]
    hmm = segmental_kmeans(segments, left_to_right(3), 2, np.ones(2))
    np.testing.assert_array_equal(np.concatenate(viterbi_states(hmm, segments)), np.concatenate(paths))
    np.testing.assert_allclose(np.sort(hmm.mixtures.means[:, 1].reshape(3, 2)), [[-3, 3]] * 3, atol=0.2)
    np.testing.assert_allclose(hmm.chain.transitions.sum(axis=1) + hmm.chain.end, 1)
    np.testing.assert_allclose(1 / (1 - hmm.chain.transitions.diagonal()), [3, 14.5, 5], rtol=0.15)


def test_one_constant_frame_makes_a_usable_hmm():
    segments = [np.ones((1, 2), np.float32)]
    hmm = segmental_kmeans(segments, left_to_right(3), 8, np.ones(2))
    assert np.isfinite(hmm.mixtures.score(segments[0])).all()
    assert viterbi_states(hmm, segments)[0].tolist() == [1]
