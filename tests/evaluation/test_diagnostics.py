import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from hmmlearn.hmm import GaussianHMM

import stream_sba as sba
from stream_sba.evaluation.diagnostics import diagnose, kurtosis, rayleigh
from stream_sba.recording import Input, Recording


def test_kurtosis_and_the_quotient_equal_scipys(rng):
    states = [rng.standard_t(7, (n, 3)) + rng.normal(size=3) for n in (200, 300, 500)]
    assert kurtosis(states) == pytest.approx(np.mean([scipy.stats.kurtosis(rows, fisher=False) for rows in states]))
    within, total = (
        sum(len(rows) * np.cov(rows.T, ddof=0) for rows in states),
        1000 * np.cov(np.vstack(states).T, ddof=0),
    )
    assert rayleigh(states) == pytest.approx(scipy.linalg.eigvalsh(total - within, within)[-1])


def test_two_unit_gaussians_two_apart_have_the_known_measures(rng):
    rows = {label: np.float32(rng.normal(mean, 1, (20_000, 1))) for label, mean in (("a", 0), ("b", 2))}
    model = sba.from_hmmlearn({label: GaussianHMM(1).fit(found) for label, found in rows.items()}, rate=50)
    found = diagnose(model, [Recording(label, r, Input(50, 1), "channels", label) for label, r in rows.items()])
    assert found == pytest.approx({"distance": 2, "margin": np.tanh(1), "kurtosis": 3, "rayleigh": 1}, rel=0.04)
