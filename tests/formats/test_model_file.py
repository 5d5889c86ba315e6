import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from support import finals, gestures, syllables

import stream_sba as sba
from stream_sba.formats import model_file


@pytest.fixture
def path(gesture_model, tmp_path):
    gesture_model.save(tmp_path / "gestures.sba")
    return tmp_path / "gestures.sba"


def test_a_loaded_model_recognizes_as_it_did_before_saving(gesture_model, path, rng):
    rows, _ = gestures(10, rng)
    assert finals(sba.Recognizer(sba.load(path)), [rows]) == finals(sba.Recognizer(gesture_model), [rows])
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["gait-hmm", "gestures-boosted"])
def test_version_1_files_still_open(name, walk):
    model = sba.load(Path(__file__).with_name("version-1") / f"{name}.sba")
    rows, truth = gestures(6, np.random.default_rng(3))
    rows, expected = (rows, [label for *_, label in truth]) if model.timed else (walk.rows, ["Otter", "Heron"])
    assert [event.label for event in finals(sba.Recognizer(model), [rows])] == expected


def test_a_version_1_file_of_audio_with_contexts_still_opens():
    model = sba.load(Path(__file__).with_name("version-1") / "hums-contexts.sba")
    samples, truth = syllables(10, np.random.default_rng(3))
    assert [event.label for event in finals(sba.Recognizer(model, 8000), [samples])] == [label for *_, label in truth]


def test_any_flipped_bit_or_cut_is_refused(path, rng):
    whole = path.read_bytes()
    for at in [*rng.integers(0, len(whole), 60), *rng.integers(0, 4000, 140)]:
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(sba.SbaError, match=r"gestures\.sba: "):
                sba.load(path)


@pytest.mark.parametrize(
    ("part", "field"),
    [("observations", "features"), ("pool", "features"), ("ngram", "successors"), ("front", "measures")],
)
def test_an_index_out_of_range_never_reaches_a_kernel(path, part, field):
    model = sba.load(path)
    getattr(getattr(model, part), field)[0, 1] = 60_000
    model.save(path)
    with pytest.raises(sba.SbaError, match="damaged"):
        sba.load(path)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    safetensors.numpy.save_file({}, tmp_path / "new.sba", {"stream-sba": json.dumps({"version": 2})})
    with pytest.raises(sba.SbaError, match=r"version 2.*upgrade"):
        sba.load(tmp_path / "new.sba")


def test_a_failed_save_leaves_nothing_behind(gesture_model, tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(sba.SbaError, match="folder"):
        gesture_model.save(tmp_path / "folder")
    assert [entry.name for entry in tmp_path.iterdir()] == ["folder"]


def test_the_bundled_model_is_small_and_has_a_card():
    path = model_file.bundled_models()["english"]
    assert path.stat().st_size <= 10_000_000
    assert "LibriSpeech" in path.with_suffix(".md").read_text(encoding="utf-8")
