import numpy as np
import pytest
from support import finals, gestures

import stream_sba as sba
from stream_sba.demo import walkers
from stream_sba.training.settings import METHODS

STROKES = {"circle": (np.sin, np.cos), "wave": (np.sin, np.zeros_like), "tick": (np.zeros_like, np.sqrt)}


def stroke(shape, rng):
    turn = np.linspace(0, 2 * np.pi, rng.integers(45, 60))
    path = np.column_stack([axis(turn) - axis(turn[:1]) for axis in shape]) * rng.uniform(0.9, 1.1)
    return path + rng.normal(0, 0.03, path.shape)


def stranger(rng, seconds=2.5):
    return walkers.simulate("Otter", seconds, rng) * 1.2


def labels_of(model, rows, **options):
    return [event.label for event in finals(sba.Recognizer(model, **options), [rows])]


@pytest.mark.parametrize("method", METHODS)
def test_a_stranger_gets_no_label_unless_one_is_demanded(method, rng):
    names = 3 * list(walkers.WALKERS)
    model = sba.train([walkers.simulate(name, 2, rng) for name in names], names, rate=120, method=method, max_trees=20)
    assert labels_of(model, walkers.simulate("Heron", 2, rng)) == ["Heron"]
    assert labels_of(model, stranger(rng)) == [None]
    assert None not in labels_of(model, stranger(rng), reject=False)


def test_live_labels_follow_within_two_seconds_and_do_not_flicker(gait, rng):
    turns = [
        walkers.simulate("Heron", 4, rng),
        stranger(rng, 4),
        *(walkers.simulate(n, 4, rng) for n in ("Badger", "Heron")),
    ]
    recognizer, partial, final = sba.Recognizer(gait), [], []
    for frame, row in enumerate(np.concatenate(turns)):
        for event in recognizer.push(row):
            (final if event.final else partial).append((event.label, frame / 120))
    assert [label for label, _ in partial] == ["Heron", None, "Badger", "Heron"]
    assert [label for label, _ in final] == ["Heron", None, "Badger"]
    assert all(0 < at - 4 * turn < 2 for turn, (_, at) in enumerate(final, 1))


def test_hidden_markers_neither_mislead_nor_let_a_stranger_in(gait, rng):
    for rows, expected in (walkers.simulate("Badger", 3, rng), "Badger"), (stranger(rng, 3), None):
        points = rows.reshape(len(rows), -1, 3)
        for first in range(0, len(rows), 20):
            points[first : first + 40, rng.integers(points.shape[1])] = 0
        assert labels_of(gait, points, window=1) == 3 * [expected]


def test_a_marker_that_one_person_never_shows_does_not_let_strangers_in(rng):
    names = 3 * list(walkers.WALKERS)
    walks = [walkers.simulate(name, 2, rng) for name in names]
    for name, walk in zip(names, walks, strict=True):
        walk[:, 0] *= name != "Heron"
    model = sba.train(walks, names, rate=120, max_trees=20)
    assert [labels_of(model, rows) for rows in (walkers.simulate("Heron", 2, rng), stranger(rng))] == [
        ["Heron"],
        [None],
    ]


def test_a_glitch_in_the_first_frame_does_not_set_the_units(gait, rng):
    rows = walkers.simulate("Heron", 2, rng)
    rows[0] *= 100
    assert labels_of(gait, rows) == labels_of(gait, 1000 * rows) == ["Heron"]


def test_one_shot_gestures_are_told_from_idling_and_from_others(rng):
    names = 5 * list(STROKES)
    model = sba.train([stroke(STROKES[name], rng) for name in names], names, rate=50)
    assert model.training["shape"] == "one-shot"
    assert [labels_of(model, stroke(STROKES[name], rng))[0] for name in names] == names
    assert labels_of(model, rng.normal(0, 0.03, (100, 2))) == [None]
    assert labels_of(model, stroke((np.negative, np.negative), rng)) == [None]


def test_one_shot_gestures_are_found_on_a_stream_that_idles_between_them(rng):
    def padded(name, rest):
        rows = stroke(STROKES[name], rng)
        return np.concatenate([rng.normal(0, 0.03, (rest, 2)), rows, rows[-1] + rng.normal(0, 0.03, (rest, 2))])

    names = 5 * ["circle", "wave"]
    model = sba.train([padded(name, rng.integers(5, 15)) for name in names], names, rate=50)
    rows = padded("wave", 100)
    assert labels_of(model, rows, window=len(rows) / 50) == ["wave"]
    found = labels_of(model, np.concatenate([padded(name, 100) for name in names]))
    assert found == [None, *(label for name in names for label in (name, None))]


def test_timed_labels_leave_out_what_is_like_none_of_them(gesture_model, rng):
    rows, truth = gestures(4, rng)
    rows = np.concatenate([rows, rng.normal(0, 3, (60, 3))])
    assert labels_of(gesture_model, rows) == [*(label for *_, label in truth), None]
    assert None not in labels_of(gesture_model, rows, reject=False)


def test_unlabelled_time_becomes_a_background_only_where_it_differs_from_the_labels(rng):
    recordings, labels = zip(*(gestures(20, rng) for _ in range(8)), strict=True)
    rows, truth = gestures(12, rng)
    without_rests = [[segment for segment in segments if segment[2] != "rest"] for segments in labels]
    model = sba.train(recordings, without_rests, rate=50, max_trees=100)
    assert model.labels == ("circle", "shake")
    assert labels_of(model, rows) == [None if label == "rest" else label for *_, label in truth]
    blanks = [[(a, b, "" if label == "rest" else label) for a, b, label in segments] for segments in labels]
    assert labels_of(sba.train(recordings, blanks, rate=50, max_trees=100), rows) == labels_of(model, rows)
    half_done = sba.train(recordings, [segments[:10] for segments in labels], rate=50, max_trees=100)
    assert labels_of(half_done, rows) == [label for *_, label in truth]


def test_confidence_is_the_share_that_is_right(rng):
    def takes(count):
        classes = np.arange(count) % 2
        return list(rng.normal(size=(count, 30, 1)) + 0.35 * classes[:, None, None]), classes.tolist()

    model = sba.train(*takes(1200), rate=30)
    events = [(finals(sba.Recognizer(model), [rows])[0], str(c)) for rows, c in zip(*takes(600), strict=True)]
    right = np.mean([event.label == truth for event, truth in events])
    assert right < 0.9 and np.mean([event.confidence for event, _ in events]) == pytest.approx(right, abs=0.08)
