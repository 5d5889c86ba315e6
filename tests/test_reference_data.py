"""Default settings on real recordings."""

import csv
import re

import numpy as np
import pytest
from support import DATA, needs_data

import stream_sba as sba
from stream_sba.formats.annotations import read_annotation
from stream_sba.formats.manifest import read_manifest

pytestmark = needs_data


def test_english_phonemes_of_unseen_speakers(english):
    assert sba.evaluate(english, DATA / "english" / "test.csv")["label_error_rate"] <= 0.27


def test_timit_is_scored_in_the_models_phonemes(english):
    assert sba.evaluate(english, DATA / "english" / "test-timit.csv")["segment_error"] <= 0.5


@pytest.mark.parametrize(("name", "most_wrong"), [("runners", 0), ("walkers", 1)])
def test_people_are_told_apart_by_their_gait(name, most_wrong, runners):
    model = runners if name == "runners" else sba.train(DATA / name / "train.csv")
    result = sba.evaluate(model, DATA / name / "test.csv")
    assert result["segments"] == 12
    assert round(result["segment_error"] * 12) <= most_wrong


def test_runners_are_told_from_strangers(runners):
    for name in "test", "strangers":
        assert sba.evaluate(runners, DATA / "runners" / f"{name}.csv", window=1)["segment_error"] <= 0.05


def expected(pattern):
    """The files in `formats` whose names match, each with its stated facts."""
    if not DATA.is_dir():
        return []
    with (DATA / "formats" / "expected.csv").open(encoding="utf-8") as file:
        return [(row["file"], row["facts"]) for row in csv.DictReader(file) if re.search(pattern, row["file"])]


def fact(pattern, facts):
    return (match := re.search(pattern, facts)) and float(match[1])


@pytest.mark.parametrize(("name", "facts"), expected("^audio/|^mocap/"), ids=lambda text: text[:40])
def test_other_programs_recordings_load_with_their_facts(name, facts):
    recording = sba.read_recording(DATA / "formats" / name)
    rows, source = recording.rows, recording.input
    assert len(rows) == pytest.approx(fact(r"\b(?:frames|rows)=(\d+)", facts), rel=0.03 * ("lossy" in facts))
    assert source.rate == (fact(r"\brate=([\d.]+)", facts) or {"bvh": 100, "csv": 30}[name[-3:]])
    if points := fact(r"\b(?:points|markers|joints)=(\d+)", facts):
        assert (recording.signal, source.channels) == ("points", 3 * points)
    if columns := fact(r"value columns=(\d+)", facts):
        assert (recording.signal, source.channels) == ("channels", columns)
    if units := re.search(r"units=(mm|M\w+);", facts):
        assert source.units == {"Meters": "m"}.get(units[1], "mm")
    if missing := fact(r"(?:missing|null samples)=(\d+)", facts):
        assert np.isnan(rows[:, ::3]).sum() == missing
    if first := re.search(r"(?:; |of |:)([\w ]+) in first frame=\((.+?)\)", facts):
        at = [name.lower() for name in source.names].index(f"{first[1].removeprefix('position of ')}.x".lower())
        assert rows[0, at : at + 3] == pytest.approx([float(x) for x in first[2].split(",")], abs=1e-3)
    for column, value in re.findall(r"first (\w+)=(-?\d+\.\d+)", facts):
        assert rows[0, source.names.index(column)] == pytest.approx(float(value), abs=1e-5)


@pytest.mark.parametrize(("name", "facts"), expected(r"\.(trc|mot|tsv)$|motive"), ids=lambda text: text[:40])
def test_an_export_that_is_cut_off_is_refused(name, facts, tmp_path):
    lines = (DATA / "formats" / name).read_bytes().splitlines(keepends=True)
    for kept in (2, 60):
        (cut := tmp_path / name.split("/")[1]).write_bytes(b"".join(lines[:kept]))
        with pytest.raises(sba.SbaError, match=cut.name):
            sba.read_recording(cut)


@pytest.mark.parametrize(
    ("name", "tier", "count", "first"),
    [
        ("short_point_tier.TextGrid", "phone", 14, (0.31542, 0.385268, "m")),
        ("long_utf16_point_tier.TextGrid", "word", 4, (0.31542, 0.67555, "mary")),
        ("long_multiline_labels.TextGrid", '"word"', 4, (0.064691, 0.411565, '"""BOBBY"""\nNoun')),
        ("long_elan.TextGrid", None, 13, (0.064691, 0.08439, "B")),
        ("mfa_stress.TextGrid", "phones", 72, (0, 0.23, "sil")),
        ("audacity_plain.txt", None, 61, (0, 0.769818, "SIL")),
        ("audacity_spectral.txt", None, 18, (0.101385, 0.36752, "SP")),
        ("audacity_decimal_comma.txt", None, 2, (43352.824046, 43525.837661, "music")),
        ("htk_monophone.lab", None, 15, (0, 0.085, "pau")),
        ("words_confidence.ctm", None, 60, (0.05, 0.29, "THEY")),
        ("../series/minimal.xdf", None, 7, (0.1, 0.2, None)),
    ],
)
def test_other_programs_labels_load(name, tier, count, first):
    segments = read_annotation(DATA / "formats" / "annotations" / name, tier)
    assert len(segments) == count and segments[0][:2] == pytest.approx(first[:2], abs=1e-6)
    assert first[2] in (None, segments[0].label)


def test_an_xdf_stream_loads():
    recording = sba.read_recording(DATA / "formats" / "series" / "minimal.xdf#SendDataC")
    assert (recording.input.rate, recording.rows.shape, recording.rows[1].tolist()) == (10, (9, 3), [12, 22, 32])


def test_a_ts_file_is_a_manifest():
    train, test = (DATA / "formats" / "series" / f"JapaneseVowels_{part}.ts" for part in ("TRAIN", "TEST"))
    cases = list(read_manifest(train))
    assert (len(cases), sum(len(case.rows) for case in cases), cases[0].rows.shape) == (270, 4274, (20, 12))
    result = sba.evaluate(sba.train(train, max_trees=200), test)
    assert result["segments"] == 370 and result["segment_error"] < 0.15
