import os
import shutil
from unittest.mock import patch

import numpy as np
import pytest
from support import DATA, gestures, syllables
from virtual_microphone import virtual_microphone

import stream_sba as sba
from stream_sba.demo import scenes


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(scope="session")
def english():
    return sba.load("english")


@pytest.fixture(scope="session")
def speech():
    return scenes.speech()


@pytest.fixture(scope="session")
def gait():
    return scenes.train_gait_model()


@pytest.fixture(scope="session")
def walk():
    return scenes.walk()


@pytest.fixture(scope="session")
def gesture_model():
    rng = np.random.default_rng(0)
    recordings, labels = zip(*(gestures(20, rng) for _ in range(8)), strict=True)
    return sba.train(recordings, labels, rate=50, max_trees=100)


@pytest.fixture(scope="session")
def phoneme_model():
    rng = np.random.default_rng(0)
    recordings, labels = zip(*(syllables(50, rng) for _ in range(8)), strict=True)
    with patch("stream_sba.training.methods._LEAST_PHONEMES", 400):  # real training waits for several minutes of them
        return sba.train(recordings, labels, rate=8000)


@pytest.fixture
def server(english, gait):
    with scenes.serving({"english": english, "gait": gait}) as running:
        yield running


@pytest.fixture(scope="session")
def runners():
    return sba.train(DATA / "runners" / "train.csv")


@pytest.fixture
def pulse():
    if not shutil.which("pulseaudio") and "STREAM_SBA_CI" not in os.environ:
        pytest.skip("the virtual microphone needs PulseAudio")
    with virtual_microphone() as found:
        yield found
