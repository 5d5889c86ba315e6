from dataclasses import replace

import numpy as np
import pytest
from support import random_chunks

from stream_sba.features.pool import BAND, CURVE, DRIFT, MEAN, MISMATCH, RAW, SLOPE, SPREAD, VALUE, Pool, PoolStream


@pytest.fixture
def pool(rng):
    features = [
        (VALUE, 0, 3, 1),
        (VALUE, 5, 1, 1),
        (SLOPE, 1, 1, 4),
        (CURVE, 2, 0, 2),
        (MEAN, 3, 0, 9),
        (SPREAD, 3, 0, 9),
    ]
    return Pool(
        np.float32([1, 2, 3, 4]),
        np.float32([1, 0.5, 2, 1]),
        np.int32([0, 2]),
        np.int32([0, 2]),
        rng.normal(size=(4, 3)).astype(np.float32),
        np.int32(features),
        lookahead=2,
    )


@pytest.fixture
def frames(rng):
    return rng.normal(2, 1, (200, 4)).astype(np.float32)


def test_features_equal_their_definitions(pool, frames):
    def ago(values, lag):
        return values[np.maximum(np.arange(len(values)) - lag, 0)]

    x = np.pad((frames - pool.centre) * pool.scale, ((0, 2), (0, 0)), "edge")
    projected = np.hstack([x[:, [0, 2]], ago(x[:, [0, 2]], 2)]) @ pool.projections
    weights, moments = np.zeros(0), []
    for t in range(len(x)):
        step = 1 / min(t + 1, 9)
        weights = np.append(weights * (1 - step), step)
        mean = weights @ x[: t + 1, 3]
        moments.append((mean, np.sqrt(weights @ (x[: t + 1, 3] - mean) ** 2)))
    slope, curve = ago(x[:, 1], 1) - ago(x[:, 1], 5), x[:, 2] - 2 * ago(x[:, 2], 2) + ago(x[:, 2], 4)
    expected = np.column_stack([ago(x[:, 0], 3), ago(projected[:, 1], 1), slope, curve, moments])[2:]
    np.testing.assert_allclose(pool.compute(frames), expected, atol=1e-4)


def features_of(features, signal):
    return replace(Pool.plain(np.zeros(1), np.ones(1)), features=np.int32(features)).compute(
        np.float32(signal)[:, None]
    )


def test_bands_and_mismatches_find_a_period_whatever_the_offset():
    wave = 5 + 2 * np.sin(2 * np.pi * np.arange(600) / 20)
    features = [(kind, 0, period, 100) for kind in (BAND, MISMATCH) for period in (10, 20, 40)] + [(DRIFT, 0, 0, 200)]
    found = features_of(features, wave)
    np.testing.assert_allclose(found[-1, :6], [0, 2, 0, 8 / np.pi, 0, 0], atol=0.1)
    np.testing.assert_allclose(found[-20:, 6], wave[-20:] - 5, atol=0.1)


def test_a_raw_feature_is_never_a_guess():
    found = features_of([(VALUE, 0, 0, 1), (RAW, 0, 2, 1)], [1, 2, np.nan, 4, 5, 6])
    np.testing.assert_array_equal(found[:, 1], [np.nan, np.nan, np.nan, 2, np.nan, 4])


def test_a_basis_is_applied_before_the_taps(pool, frames, rng):
    basis = rng.normal(size=(2, 2)).astype(np.float32)
    folded = np.concatenate([basis @ part for part in np.split(pool.projections, 2)])
    expected = replace(pool, projections=folded).compute(frames)
    np.testing.assert_allclose(replace(pool, basis=basis).compute(frames), expected, atol=1e-4)


def test_any_chunking_gives_the_same_bits(pool, frames, rng):
    stream = PoolStream(pool)
    pieces = [stream.push(chunk) for chunk in random_chunks(frames, rng, 5)] + [stream.finish()]
    np.testing.assert_array_equal(np.concatenate(pieces), pool.compute(frames))


@pytest.mark.parametrize(("chosen", "measured", "projections"), [([2, 4], [1, 3], 0), ([1, 2], [0, 1, 2], 1)])
def test_a_trimmed_pool_computes_only_what_its_features_need(pool, frames, chosen, measured, projections):
    needed, trimmed = replace(pool, features=pool.features[chosen]).trimmed(all_measurements=False)
    assert (needed.tolist(), trimmed.projections.shape[1]) == (measured, projections)
    np.testing.assert_array_equal(trimmed.compute(frames.take(needed, axis=1)), pool.compute(frames)[:, chosen])


def test_a_missing_measurement_keeps_its_last_value(pool, frames):
    holed, held = frames.copy(), frames.copy()
    holed[50:60, 1], held[50:60, 1] = np.nan, frames[49, 1]
    np.testing.assert_array_equal(pool.compute(holed), pool.compute(held))
