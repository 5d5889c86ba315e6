import numpy as np
import pytest
from support import finals, gestures, random_chunks
from wide import Case

import stream_sba as sba
from stream_sba.recording import Segment
from stream_sba.tallies import tally_decoding
from stream_sba.training.settings import METHODS


def examples(rng, count=6):
    recordings, labels = zip(*(gestures(15, rng) for _ in range(count)), strict=True)
    return list(recordings), list(labels)


@pytest.mark.parametrize("method", METHODS)
def test_new_gestures_are_recognized_despite_a_constant_channel_and_alike_after_saving(method, rng, tmp_path):
    model = sba.train(*examples(rng), rate=50, method=method, max_trees=100)
    rows, truth = gestures(20, rng)
    events = finals(sba.Recognizer(model), [rows])
    rates = tally_decoding(events, [Segment(*segment) for segment in truth], model.labels).rates()
    weak = method == "boosted-hmm"  # its Gaussians on three scores can miss a short rest
    assert rates["label_error_rate"] <= 0.1 * weak and rates["frame_error"] < 0.06 + 0.06 * weak
    model.save(tmp_path / "model.sba")
    assert finals(sba.Recognizer(sba.load(tmp_path / "model.sba")), random_chunks(rows, rng, 7)) == events


@pytest.mark.parametrize("method", METHODS)
def test_rare_classes_tiny_segments_and_missing_values_do_not_break_training(method, rng):
    recordings, labels = examples(rng)
    recordings[1][30:60], recordings[2][:, 1], recordings[3][7] = np.nan, np.nan, np.inf
    labels[0] = [(0, 0.02, "once"), (0.02, 0.021, "blink"), (0.04, 0.08, "circle"), *labels[0][1:]]
    model = sba.train([*recordings, np.ones((1, 3))], [*labels, []], rate=50, method=method, max_trees=100)
    assert model.labels == ("blink", "circle", "once", "rest", "shake")
    rows, truth = gestures(1, rng)
    likelihoods = model.log_likelihoods(rows)
    assert np.isfinite(likelihoods).all() and model.labels[likelihoods.argmax()] == truth[0][2]


@pytest.mark.parametrize("method", METHODS)
def test_one_short_example_of_each_class_is_enough(method, rng):
    model = sba.train([rng.normal(0, 1, 30), rng.normal(9, 1, 30)], [0, 1], rate=30, method=method)
    assert [finals(sba.Recognizer(model), [rng.normal(mean, 1, 30)])[0].label for mean in (0, 9)] == ["0", "1"]


def test_audio_trains_at_one_rate_and_is_recognized_at_another(rng):
    def hum(pitch, rate):
        time = np.arange(rate // 2) / rate
        return 0.1 * np.sin(2 * np.pi * pitch * rng.uniform(0.95, 1.05) * time) * np.sin(2 * np.pi * time) ** 2

    model = sba.train([hum(pitch, 8000) for pitch in [300, 900] * 4], ["low", "high"] * 4, rate=8000, max_trees=50)
    assert model.signal == "audio"
    assert [finals(sba.Recognizer(model, 44100), [hum(pitch, 44100)])[0].label for pitch in (300, 900)] == [
        "low",
        "high",
    ]


def test_the_same_seed_gives_the_same_file(rng, tmp_path):
    data = examples(rng)
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        sba.train(*data, rate=50, seed=seed, max_trees=25).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert not np.array_equal(*(sba.load(tmp_path / name).observations.leaves for name in "ac"))


def test_validation_stops_boosting_when_there_is_nothing_to_learn(rng):
    model = sba.train(list(rng.normal(size=(20, 100, 2))), ["a", "b"] * 10, rate=50)
    assert model.training["trees"] <= 300


def test_spellings_of_a_word_are_one_label_but_single_letters_keep_their_case(rng):
    model = sba.train(list(rng.normal(size=(5, 30, 1))), ["walk", "Walk", "walk", "s", "S"], rate=30, method="hmm")
    assert model.labels == ("S", "s", "walk")


@pytest.mark.parametrize(
    ("shapes", "labels", "cause"),
    [
        ([], [], "no recordings"),
        ([(9, 2), (9, 2)], ["a"], "2 recordings but 1 labels"),
        ([(9, 2), (9, 2)], ["a", "a"], "at least two labels"),
        ([(9, 2), (9, 3)], ["a", "b"], "recording 1: the model takes 2 channels, but the input has 3"),
        ([(9, 2), (0, 2)], ["a", "b"], "recording 1: too short"),
        ([(9, 2), (9, 2)], ["a", [(0, 0.1, "b")]], "one has timed labels"),
        ([(9, 2), (9, 2)], [[(0, 0.1, "a")], [(0, 9, "b")]], "labels go on to 9 s"),
    ],
)
def test_unusable_data_is_named(shapes, labels, cause, rng):
    with pytest.raises(sba.SbaError, match=cause):
        sba.train([rng.normal(size=shape) for shape in shapes], labels, rate=50)


def test_label_sequences_without_times_are_enough(rng, tmp_path):
    lines = ["file,sequence,rate"]
    for i in range(20):
        rows, truth = gestures(8, rng)
        np.save(tmp_path / f"{i}.npy", rows)
        lines.append(f"{i}.npy,{' '.join(label for *_, label in truth)},50")
    (tmp_path / "train.csv").write_text("\n".join(lines))
    model = sba.train(tmp_path / "train.csv", max_trees=100)
    rows, truth = gestures(20, rng)
    events = finals(sba.Recognizer(model), [rows])
    assert [event.label for event in events] == [label for *_, label in truth]
    np.testing.assert_allclose([event.end for event in events], [end for _, end, _ in truth], atol=0.15)
    with pytest.raises(sba.SbaError, match="scored against timed labels"):
        sba.evaluate(model, tmp_path / "train.csv")


def test_five_timed_examples_each_of_twenty_gestures_are_enough(rng):
    case = Case(channels=8, classes=20, rate=30, timed=True)
    assert case.error(sba.train(*case.recordings(rng, 5), rate=30), rng) <= 0.05
