"""Default settings on real recordings."""

import csv
import re

import pytest
from support import DATA, needs_data

import stream_sba as sba

pytestmark = needs_data


def test_english_phonemes_of_unseen_speakers(english):
    assert sba.evaluate(english, DATA / "english" / "test.csv")["label_error_rate"] <= 0.38


def test_timit_is_scored_in_the_models_phonemes(english):
    assert sba.evaluate(english, DATA / "english" / "test-timit.csv")["segment_error"] <= 0.5


@pytest.mark.parametrize(("name", "most_wrong"), [("runners", 0), ("walkers", 1)])
def test_people_are_told_apart_by_their_gait(name, most_wrong, runners):
    model = runners if name == "runners" else sba.train(DATA / name / "train.csv")
    result = sba.evaluate(model, DATA / name / "test.csv")
    assert result["segments"] == 12
    assert round(result["segment_error"] * 12) <= most_wrong


def test_other_programs_audio_c3d_and_bvh_load_whole():
    with (DATA / "formats" / "expected.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if re.search(r"^audio/|\.c3d$|\.bvh$", row["file"])]
    assert len(rows) == 18
    for row in rows:
        frames = int(re.search(r"frames=(\d+)", row["facts"])[1])
        found = len(sba.read_recording(DATA / "formats" / row["file"]).rows)
        assert found == pytest.approx(frames, rel=0.03 if "lossy" in row["facts"] else 0), row["file"]
