import json
import re

import numpy as np
import pytest
from support import run

import stream_sba as sba
from stream_sba.evaluation.cross_validation import folds
from stream_sba.formats.manifest import read_manifest
from stream_sba.training.settings import METHODS

HOSTILE = "<img src=x onerror=document.title=1>"


@pytest.fixture
def manifest(tmp_path, rng):
    """Only the left knee tells the classes apart, and on the last day it is the other way round."""
    lines = ["file,label,group,rate"]
    for i in range(16):
        day, bent = i // 4, i % 2
        rows = rng.normal([0, 4 * (bent != (day == 3)), 0], 1, (100, 3))
        np.savetxt(tmp_path / f"{i}.csv", rows, delimiter=",", header="hip,left_knee,ankle", comments="")
        lines.append(f"{i}.csv,{HOSTILE if bent else 'straight'},day {day},50")
    (tmp_path / "all.csv").write_text("\n".join(lines))
    (tmp_path / "train.csv").write_text("\n".join(lines[:13]))
    return tmp_path / "all.csv"


@pytest.mark.parametrize("method", METHODS)
def test_inspect_names_the_channel_that_matters(method, manifest, tmp_path):
    sba.train(tmp_path / "train.csv", method=method, max_trees=30).save(model := tmp_path / "knee.sba")
    found = json.loads(run("inspect", model, "--json").stdout)
    assert found["input"]["channels"] == ["hip", "left_knee", "ankle"] and found["bytes"] == model.stat().st_size
    assert sum(feature["share"] for feature in found["features"]) == pytest.approx(1, abs=0.02)
    if method not in ("hmm", "paper"):  # whose features also serve to tell the states of one class apart
        assert all("left knee" in entry["features"][0]["name"] for entry in found["classes"])


def test_inspect_is_readable():
    shown = run("inspect", "english").stdout
    assert "40, with 120 states" in shown and "50 ms ahead" in shown and re.search(r"\nsh \(3 states\)\n", shown)
    assert re.search(r"loudness, slope over \d+ ms, now", run("inspect", "english", "--json").stdout)


def test_cross_validation_tests_each_group_on_a_model_that_has_not_seen_it(manifest):
    for training, held_out in folds(list(read_manifest(manifest)), 3):
        assert len(training) + len(held_out) == 16 and not {r.group for r in training} & {r.group for r in held_out}
    found = json.loads(
        run("evaluate", manifest, "--cross-validate", "--method", "hmm", "--gaussians", 1, "--json").stdout
    )
    assert found["segments"] == 16 and found["groups"]["day 3"]["segment_error"] == 1


def test_the_report_stands_alone_and_keeps_labels_as_text(manifest, tmp_path):
    sba.train(tmp_path / "train.csv", max_trees=30).save(tmp_path / "knee.sba")
    run("evaluate", tmp_path / "knee.sba", manifest, "--report", page := tmp_path / "report.html")
    html = page.read_text(encoding="utf-8")
    assert all(part in html for part in ("<b>25.0%</b>", "day 3", "12.csv", "left knee", "before boosting"))
    assert not re.search("<img|<script|<link|http|url\\(", html) and str(tmp_path) not in html
    assert ".html" in run("evaluate", tmp_path / "knee.sba", manifest, "--report", manifest, status=1).stderr
