import numpy as np
import pytest

from stream_sba.live.clock import Clock


def on_the_clock(clock, stamps, values):
    """The one channel that comes out, with NaN for missing rows."""
    chunks = [c for at, value in zip(stamps, values, strict=True) for c in clock.place(1000 + at, np.float32([value]))]
    chunks += clock.flush()
    return np.concatenate([np.r_[np.full(missing, np.nan), rows[:, 0]] for missing, rows in chunks])


def test_a_steady_source_at_the_same_rate_passes_unchanged(rng):
    values = np.float32(rng.normal(size=3000))
    values[100] = np.nan
    np.testing.assert_array_equal(on_the_clock(Clock(150, 150), np.round(np.arange(3000) / 150, 3), values), values)


@pytest.mark.parametrize("stall", [0.02, 0.1, 3])
def test_rows_that_are_held_up_and_then_come_at_once_pass_unchanged(stall):
    times = np.arange(600) / 120
    stamps = np.where(times < 1, times, np.maximum(times, 1 + stall))
    np.testing.assert_array_equal(on_the_clock(Clock(120, 120), stamps, times), np.float32(times))


def test_dropped_frames_are_interpolated_and_long_holes_are_missing(rng):
    kept = np.flatnonzero(rng.random(1000) > 0.2)
    kept = kept[(kept < 400) | (kept > 500)]
    out = on_the_clock(Clock(100, 100), kept / 100, kept)
    expected = np.arange(kept[0], kept[-1] + 1.0)
    expected[(expected > kept[kept < 400][-1]) & (expected < kept[kept > 500][0])] = np.nan
    np.testing.assert_allclose(out, expected, rtol=1e-6)


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("source_rate", [30, 120, 333])
def test_jitter_is_smoothed_away_at_any_rate(source_rate, known, rng):
    times = np.arange(60 * source_rate) / source_rate
    stamps = np.maximum.accumulate(times + rng.uniform(0, 0.02, len(times)))
    out = on_the_clock(Clock(120, source_rate if known else None), stamps, times)
    assert abs(out - np.arange(len(out)) / 120).max() < 0.04 and abs(len(out) - 7200) < 8
    assert np.std(np.diff(out[240:]) * 120) < 0.2  # a steady ramp keeps its slope


def test_a_change_of_pace_and_a_pause_keep_the_time():
    times = np.r_[np.arange(0, 5, 1 / 200), np.arange(5, 10, 1 / 20), np.arange(11, 15, 1 / 60)]
    out = on_the_clock(Clock(100), times, times)
    assert np.isnan(out[1010:1090]).all() and np.isnan(out).sum() < 110
    assert np.nanmax(abs(out - np.arange(len(out)) / 100)) < 0.15
