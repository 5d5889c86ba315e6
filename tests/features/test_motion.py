import numpy as np
import pytest

import stream_sba as sba
from stream_sba.features.motion import Motion
from stream_sba.recording import Input, Recording

NAMES = [f"{point}.{axis}" for point in "abc" for axis in "xyz"]


@pytest.fixture
def points(rng):
    return rng.normal(size=(20, 3, 3)).astype(np.float32)


@pytest.fixture
def front(points, rng):
    return Motion.fit([Recording("trial", points.reshape(20, 9), Input.of(100, NAMES, "m"), "points")], rng)


def measure(front, points, channels=NAMES, units=None):
    return front.open(Input.of(100, channels, units)).push(np.ascontiguousarray(points.reshape(20, -1), np.float32))


def test_points_become_distances_and_speeds(front, points):
    distances = np.linalg.norm(points[:, [0, 0, 1]] - points[:, [1, 2, 2]], axis=2)
    speeds = np.linalg.norm(np.diff(points, axis=0, prepend=np.nan), axis=2)
    np.testing.assert_allclose(measure(front, points), np.hstack([distances, speeds]), rtol=1e-5)


def test_order_extra_markers_and_units_do_not_matter(front, points):
    other = 1000 * points[:, [2, 0, 0, 1]]
    names = [f"{point}.{axis}" for point in ("C", "extra", "a", "b") for axis in "xyz"]
    np.testing.assert_allclose(measure(front, other, names, "mm"), measure(front, points), rtol=1e-4)


@pytest.mark.parametrize("hidden", [0, np.nan, np.inf, 1e30])
def test_a_hidden_marker_is_never_a_position(front, points, hidden):
    points[5, 0] = hidden
    assert np.isnan(measure(front, points)[5]).tolist() == [True, True, False, True, False, False]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (Input(100, 6), "takes 9 channels, but the input has 6"),
        (Input(60, 9), "at 60 Hz"),
        (Input.of(100, NAMES[3:]), "lacks 'a.x'"),
    ],
)
def test_other_input_is_refused_with_its_cause(front, source, cause):
    with pytest.raises(sba.SbaError, match=cause):
        front.open(source)
