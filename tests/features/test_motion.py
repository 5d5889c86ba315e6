import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import random_chunks

import stream_sba as sba
from stream_sba.features.motion import Motion
from stream_sba.features.points import ANGLE, DISTANCE, POSITION, SPEED
from stream_sba.recording import Input, Recording

NAMES = [f"{point}.{axis}" for point in "abcde" for axis in "xyz"]


@pytest.fixture
def points(rng):
    """Three points of a rigid head, and two that flap."""
    body = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 1), (0, 2, 1)]) + 5.0
    return (body + rng.normal(size=(20, 5, 3)) * np.c_[[0.001, 0.001, 0.001, 0.2, 0.2]]).astype(np.float32)


@pytest.fixture
def front(points, rng):
    return Motion.fit([Recording("trial", points.reshape(20, 15), Input.of(100, NAMES, "m"), "points")], rng)


def measure(front, points, channels=NAMES, units=None, rate=100):
    stream = front.open(Input.of(rate, channels, units))
    return np.concatenate([stream.push(np.float32(points).reshape(len(points), -1).copy()), stream.finish()])


def test_measurements_equal_their_definitions(front, points):
    assert set(front.anchors) == {0, 1, 2} and set(front.measures[:, 0]) == {DISTANCE, SPEED, ANGLE, POSITION}

    def unit(vectors):
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    origin, along, across = (points[:, anchor] for anchor in front.anchors)
    first, third = unit(along - origin), unit(np.cross(along - origin, across - origin))
    for (kind, a, b, c), found in zip(front.measures, measure(front, points).T, strict=True):
        if kind == POSITION:
            expected = ((points[:, a] - origin) * (first, np.cross(third, first), third)[b]).sum(axis=1)
        elif kind == ANGLE:
            expected = (unit(points[:, a] - points[:, b]) * unit(points[:, c] - points[:, b])).sum(axis=1)
        else:
            other = points[:, b] if kind == DISTANCE else np.vstack([[np.nan] * 3, points[:-1, a]])
            expected = np.linalg.norm(points[:, a] - other, axis=1)
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("scale", [1, 100, 1000, 1 / 0.0254])
def test_place_heading_and_unstated_units_do_not_matter(front, points, scale, rng):
    moved = scale * (Rotation.random(random_state=rng).apply(points.reshape(-1, 3)) + rng.normal(0, 9, 3))
    np.testing.assert_allclose(measure(front, moved.reshape(points.shape)), measure(front, points), atol=1e-3)


@pytest.mark.parametrize("rate", [30, 59.94, 240])
def test_another_rate_is_resampled_in_any_chunks(rate, rng):
    front = Motion.of_channels(Input(100, 1))
    rows = np.float32(np.sin(np.arange(round(2 * rate)) / rate * 3))[:, None]
    found = measure(front, rows, 1, rate=rate)
    np.testing.assert_allclose(found[:190, 0], np.sin(np.arange(190) / 100 * 3), atol=2e-3)
    stream = front.open(Input(rate, 1))
    pieces = [*map(stream.push, random_chunks(rows, rng, 5)), stream.finish()]
    assert len(found) == 200 and np.array_equal(np.concatenate(pieces), found)


def test_order_extra_markers_and_units_do_not_matter(front, points):
    other = 1000 * points[:, [2, 0, 0, 1, 4, 3]]
    names = [f"{point}.{axis}" for point in ("C", "extra", "a", "b", "e", "d") for axis in "xyz"]
    np.testing.assert_allclose(measure(front, other, names, "mm"), measure(front, points), atol=1e-4)


@pytest.mark.parametrize("hidden", [0, np.nan, np.inf, 1e30])
def test_a_hidden_marker_is_never_a_position(front, points, hidden):
    elsewhere = points.copy()
    points[5, 4], elsewhere[5, 4] = hidden, (7, 8, 9.5)
    found, other = measure(front, points)[5], measure(front, elsewhere)[5]
    assert 0 < np.isnan(found).sum() < len(found) and np.array_equal(np.isnan(found), found != other)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (Input(100, 6), "takes 15 channels, but the input has 6"),
        (Input(16_000, 15), "at 16000 Hz"),
        (Input.of(100, NAMES[3:]), "lacks 'a.x'"),
    ],
)
def test_other_input_is_refused_with_its_cause(front, source, cause):
    with pytest.raises(sba.SbaError, match=cause):
        front.open(source)
