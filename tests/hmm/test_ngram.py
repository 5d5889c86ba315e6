import numpy as np

from stream_sba.hmm.ngram import NGram


def after(ngram, labels):
    history = 0
    for label in labels:
        history = ngram.successors[history, label]
    return ngram.probabilities[history]


def test_a_long_history_predicts_what_a_short_one_cannot():
    ngram = NGram.fit([[0, 1, 2, 3, 1, 4] * 50], 6)
    assert after(ngram, [2, 3, 1, 4, 0, 1])[2] > 0.95
    assert after(ngram, [5, 5, 3, 1])[4] > 0.5
    assert after(ngram, [5, 1])[2] == after(ngram, [5, 1])[4] > 0.3


def test_every_label_can_follow_every_history(rng):
    ngram = NGram.fit([rng.integers(0, 3, 500).tolist()], 4)
    assert ngram.probabilities.min() > 0.002
    np.testing.assert_allclose(ngram.probabilities.sum(axis=1), 1, atol=0.03)
