import numpy as np
import pytest
from hmmlearn.hmm import GMMHMM, GaussianHMM
from support import finals, random_chunks

import stream_sba as sba


def sequence(rng, level, length=150):
    """Far from zero and on very different scales, as nobody standardizes their features."""
    walk = np.sin(np.arange(length) / 5)[:, None] + rng.normal(level, 0.5, (length, 3)) @ np.triu(np.ones((3, 3)))
    return walk * [1, 50, 0.1] + [10_000, 0, 0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("covariance", ["spherical", "diag", "full", "tied"])
@pytest.mark.parametrize("mixtures", [None, 2])
def test_fitted_hmms_keep_their_likelihoods_stream_and_come_back(covariance, mixtures, rng, tmp_path):
    def fitted(level):
        options = {"covariance_type": covariance, "random_state": 0, "n_iter": 3}
        return (GMMHMM(3, mixtures, **options) if mixtures else GaussianHMM(3, **options)).fit(
            sequence(rng, level, 500)
        )

    hmms = {"high": fitted(4), "low": fitted(0)}
    sba.from_hmmlearn(hmms, rate=50).save(tmp_path / "mine.sba")
    model = sba.load(tmp_path / "mine.sba")
    back = sba.to_hmmlearn(model)
    for rows in sequence(rng, 0), sequence(rng, 4, 1), sequence(rng, 900, 20):
        expected = [hmm.score(rows) for hmm in hmms.values()]
        np.testing.assert_allclose(model.log_likelihoods(rows), expected, rtol=1e-6)
        np.testing.assert_allclose([hmm.score(rows) for hmm in back.values()], expected, rtol=1e-6)
        np.testing.assert_array_equal(model.features(rows), np.float32(rows))
    stream = np.concatenate([sequence(rng, 0), sequence(rng, 4)])
    assert [e.label for e in finals(sba.Recognizer(model), random_chunks(stream, rng, 9))] == ["low", "high"]


@pytest.mark.parametrize(("method", "gaussians"), [("hmm", 1), ("hmm", 4), ("paper", 2)])
def test_our_gaussian_hmms_score_the_same_in_hmmlearn(method, gaussians, rng):
    recordings = [sequence(rng, level) for level in [0, 1] * 4]
    model = sba.train(recordings, ["a", "b"] * 4, rate=50, method=method, gaussians=gaussians, max_trees=64)
    rows = sequence(rng, 0)
    scores = [hmm.score(np.float64(model.features(rows))) for hmm in sba.to_hmmlearn(model).values()]
    np.testing.assert_allclose(scores, model.log_likelihoods(rows), rtol=1e-5)


def test_what_cannot_be_converted_is_named(gait, rng):
    with pytest.raises(sba.SbaError, match=r"the HMM of 'a'.*fitted"):
        sba.from_hmmlearn({"a": GaussianHMM(2)}, rate=50)
    with pytest.raises(sba.SbaError, match="the HMM of 2: it takes 2 features"):
        sba.from_hmmlearn({n: GaussianHMM(1).fit(rng.normal(size=(30, n))) for n in (1, 2)}, rate=50)
    with pytest.raises(sba.SbaError, match="no Gaussians"):
        sba.to_hmmlearn(gait)
