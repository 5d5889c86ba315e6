import tracemalloc

import numpy as np
import pytest
from kaldialign import edit_distance
from support import finals, gestures, random_chunks

import stream_sba as sba
from stream_sba.demo import walkers


@pytest.fixture(params=["speech", "walk", "gestures"])
def stream(request, english, speech, gait, walk, gesture_model):
    """A model, a rate and some rows."""
    return {
        "speech": (english, 16000, speech.rows),
        "walk": (gait, 120, walk.rows),
        "gestures": (gesture_model, 50, gestures(30, np.random.default_rng(1))[0]),
    }[request.param]


def labels_of(events):
    return [event.label for event in events]


def spoken(events):
    return [event.label for event in events if event.label != "sil"]


@pytest.mark.parametrize("longest", [2, 17, 400, 9000])
def test_events_are_the_same_for_any_chunking(stream, longest, rng):
    model, rate, rows = stream
    whole, chunked = sba.Recognizer(model, rate), sba.Recognizer(model, rate)
    expected = whole.push(rows) + whole.finish()
    assert sum(event.final for event in expected) > 1
    assert [
        event for chunk in random_chunks(rows, rng, longest) for event in chunked.push(chunk)
    ] + chunked.finish() == expected


def test_final_events_cover_the_stream_and_a_finished_recognizer_starts_afresh(stream):
    model, rate, rows = stream
    recognizer = sba.Recognizer(model, rate)
    events = finals(recognizer, [rows])
    assert [event.start for event in events] == [0, *(event.end for event in events[:-1])]
    assert events[-1].end == pytest.approx(len(rows) / rate, abs=1e-6)
    assert recognizer.finish() == []
    assert finals(recognizer, [rows]) == events


@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf, 3e38])
def test_bad_samples_do_not_poison_what_follows(stream, fault):
    model, rate, rows = stream
    clean = np.concatenate([rows, rows])
    faulty = clean.copy()
    faulty[: rate // 10] = faulty[rate // 2 : rate // 2 + rate // 10] = fault
    expected, found = (finals(sba.Recognizer(model, rate), [these]) for these in (clean, faulty))
    late = (labels_of([event for event in part if event.end > len(rows) / rate]) for part in (expected, found))
    assert edit_distance(*late)["err_rate"] < 0.15
    assert np.isfinite([event.confidence for event in found]).all()


def test_memory_does_not_grow_with_the_stream(stream):
    model, rate, rows = stream
    recognizer = sba.Recognizer(model, rate)
    tracemalloc.start()
    sizes = []
    for _ in range(2):
        for _ in range(30):
            recognizer.push(rows)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 5000


@pytest.mark.parametrize("lag", [0.05, 0.2])
def test_partial_labels_come_at_once_and_final_ones_after_the_lag(english, speech, lag):
    recognizer, delays = sba.Recognizer(english, 16000, lag=lag), {True: [], False: []}
    for at in range(0, len(speech.rows), 16):
        for event in recognizer.push(speech.rows[at : at + 16]):
            delays[event.final].append((at + 16) / 16000 - event.end)
    assert len(delays[False]) > 20 and max(delays[False]) < 0.061
    assert len(delays[True]) > 20 and max(delays[True]) < lag + 0.07


def test_int16_floats_and_bytes_are_the_same_audio(english, speech):
    whole = (speech.rows[:, 0] * 32768).astype(np.int16)
    expected = finals(sba.Recognizer(english, 16000), [speech.rows])
    assert " ".join(spoken(expected)).startswith("sh iy s iy z")
    assert finals(sba.Recognizer(english, 16000), [whole]) == expected
    assert finals(sba.Recognizer(english, 16000, dtype="int16"), [whole.tobytes()]) == expected
    assert finals(sba.Recognizer(english, 16000), [np.column_stack([whole, whole])]) == expected


@pytest.mark.parametrize("level", [0, 1e-4, 1e-3])
def test_silence_has_no_phonemes(english, rng, level):
    assert spoken(finals(sba.Recognizer(english, 16000), [rng.normal(0, level, 160_000)])) == []


def test_the_label_follows_when_another_walker_steps_in(gait, walk):
    first, second = finals(sba.Recognizer(gait), walk.rows)  # one frame at a time
    assert (first.label, second.label) == ("Otter", "Heron")
    assert 2.5 <= first.end < 3.7


def test_each_window_is_judged_on_its_own_rows(gait, walk):
    events = sba.Recognizer(gait, window=1.2).push(walk.rows)
    assert [(event.start, event.end) for event in events] == [(0, 1.2), (1.2, 2.4), (2.4, 3.6), (3.6, 4.8)]
    for i, event in enumerate(events):
        rows = walk.rows[144 * i : 144 * (i + 1)]
        assert sba.Recognizer(gait, window=1.2).push(rows) == [event._replace(start=0, end=1.2)]
        assert gait.labels[gait.log_likelihoods(rows).argmax()] == event.label


def test_a_stream_with_every_value_missing_has_no_label(gait, gesture_model):
    assert labels_of(finals(sba.Recognizer(gait), [np.zeros((200, 12, 3))])) == [None]
    assert labels_of(finals(sba.Recognizer(gesture_model), [np.full((200, 3), np.nan)])) == [None]


def test_gaps_advance_time(gait, rng):
    recognizer, rows = sba.Recognizer(gait), walkers.simulate("Badger", 1, rng)
    events = recognizer.push(rows) + recognizer.skip(60) + recognizer.push(rows) + recognizer.skip(120 * 10**9)
    events += recognizer.push(rows) + recognizer.finish()
    assert [event[:3] for event in events if event.final] == [
        ("Badger", 0, 2.5),
        (None, 2.5, 10**9 + 2.5),
        ("Badger", 10**9 + 2.5, 10**9 + 3.5),
    ]


def test_mistakes_are_named(english, gait):
    for mistake, cause in [
        (lambda: sba.Recognizer(english), "sample rate must be given"),
        (lambda: sba.Recognizer(english, 120), "expected audio"),
        (lambda: sba.Recognizer(english, 16000, window=1), "one label per recording"),
        (lambda: sba.Recognizer(english, 16000, lag=-1), "lag must be"),
        (lambda: sba.Recognizer(english, 16000).push(np.zeros((2, 800))), "800 channels"),
        (lambda: sba.Recognizer(gait).push(np.zeros((5, 35))), "expected 36 channels, found 35"),
        (lambda: sba.Recognizer(gait).push(["a"]), "expected numbers"),
        (lambda: sba.Recognizer(gait, window=0), "window must last"),
    ]:
        with pytest.raises(sba.SbaError, match=cause):
            mistake()


@pytest.mark.parametrize("gain", [0, 0.001, 0.01, 0.1])
@pytest.mark.parametrize("hiss", [0, 0.01, 10])
def test_silence_hum_and_hiss_give_no_phonemes(english, rng, gain, hiss):
    times = np.arange(40 * 16_000) / 16_000
    hum = sum(np.sin(2 * np.pi * 50 * k * times) / k for k in range(1, 8))
    events = finals(sba.Recognizer(english, 16_000), [gain * (hum + rng.normal(0, hiss, len(times))) / (1 + hiss)])
    assert spoken(events) == []
