import numpy as np
import pytest

from stream_sba.features.spectrum import BANDS, band_energies, filterbank, workspace
from stream_sba.recording import Input

RATES = (8000, 11025, 16000, 22050, 44100, 48000, 96000)


def frames_of(model, samples, rate):
    rows = np.asarray(samples, np.float32).reshape(len(samples), -1)
    stream = model.front.open(Input(rate, rows.shape[1]))
    return np.concatenate([stream.push(rows), stream.finish()])


def resampled(samples, rate, new_rate):
    return np.fft.irfft(np.fft.rfft(samples), len(samples) * new_rate // rate) * new_rate / rate


@pytest.mark.parametrize("rate", RATES)
def test_band_energies_equal_numpys_transform(rate, rng):
    bank = filterbank(rate, 7600)
    samples = rng.normal(0.3, 1, len(bank.window)).astype(np.float32)
    out = np.zeros(bank.filters.shape[1], np.float32)
    band_energies(samples, bank, workspace(bank), np.zeros((3, 1024), np.float32), out)
    windowed = (samples - np.average(samples, weights=bank.window)) * bank.window
    power = abs(np.fft.fft(windowed, 16 * bank.twiddles.shape[1])[:256]) ** 2
    expected = power.reshape(16, 16).T.ravel() @ bank.filters
    np.testing.assert_allclose(out[:BANDS], expected[:BANDS], rtol=2e-3)


@pytest.mark.parametrize("rate", RATES)
def test_frames_come_at_120_a_second_without_drift(english, rate):
    samples = np.zeros(60 * rate)
    samples[int(59.5 * rate + rate / 240)] = 1  # the middle of frame 7140
    frames = frames_of(english, samples, rate)
    assert len(frames) == 7200
    assert frames[:, 0].argmax() == 7140


@pytest.mark.parametrize("rate", [22050, 44100, 48000, 96000])
def test_the_same_sound_gives_the_same_frames_at_any_rate(english, speech, rate):
    samples = speech.rows[:48000, 0]
    usual, other = frames_of(english, samples, 16000), frames_of(english, resampled(samples, 16000, rate), rate)
    assert abs(usual - other).mean() < 0.05 * usual.std()


def test_channels_are_mixed_and_a_dc_offset_is_removed(english, speech):
    stereo = np.hstack([speech.rows * 0.5, speech.rows * 1.5]) + 0.1
    np.testing.assert_allclose(frames_of(english, stereo, 16000), frames_of(english, speech.rows, 16000), atol=0.05)


def test_a_frame_does_not_depend_on_later_samples(english, speech):
    early = english.front.open(speech.input).push(speech.rows[:16000])
    assert len(early) >= 118
    np.testing.assert_array_equal(early, frames_of(english, speech.rows, 16000)[: len(early)])
