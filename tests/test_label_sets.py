import json

import numpy as np
import pytest
from support import finals, run

import stream_sba as sba
from stream_sba.label_sets import LABEL_SETS, members


@pytest.mark.parametrize(
    ("name", "count", "she_sees"), [("oculus", 15, "CH ih SS"), ("rhubarb", 9, "B B B"), ("ipa", 40, "ʃ i s")]
)
def test_every_phoneme_is_renamed_alike_in_python_and_on_the_wire(name, count, she_sees, english, speech, server):
    assert set(LABEL_SETS[name]) == set(english.labels) and len(members(name)) == count
    events = finals(sba.Recognizer(english, 16000, label_set=name), [speech.rows])
    assert " ".join(event.label for event in events[1:4]) == she_sees
    with sba.Sender("a", 16000, model="english", frames=server.frames, label_set=name) as sender:
        assert sender.push(speech.rows) + sender.finish() == events and tuple(sender.labels) == members(name)


def test_other_labels_have_no_mouth_shapes(gait):
    with pytest.raises(sba.SbaError, match=r"needs ARPAbet phonemes.*Heron"):
        sba.Recognizer(gait, label_set="oculus")


def test_rhubarbs_two_formats_hold_the_same_cues(speech):
    tsv, text = (run("recognize", "english", speech.name, "--format", f"rhubarb-{f}").stdout for f in ("tsv", "json"))
    cues, duration = json.loads(text)["mouthCues"], json.loads(text)["metadata"]["duration"]
    assert tsv.splitlines() == [*(f"{cue['start']:.2f}\t{cue['value']}" for cue in cues), f"{duration:.2f}\tX"]
    assert [cue["end"] for cue in cues] == [*(cue["start"] for cue in cues[1:]), round(speech.seconds, 2)]
    assert [cue["value"] for cue in cues[:2]] == ["X", "B"] and cues[2]["value"] != "B"


def test_weights_are_smooth_and_in_time_with_the_events(english, speech):
    header, *lines = run("weights", "english", speech.name, "--fps", 120).stdout.splitlines()
    table = np.loadtxt(lines, delimiter=",")
    times, weights = table[:, 0], table[:, 1:]
    assert len(times) == pytest.approx(120 * speech.seconds, abs=1) and abs(np.diff(weights, axis=0)).max() < 0.3
    np.testing.assert_allclose(weights.sum(axis=1), 1, atol=2e-3)
    events = finals(sba.Recognizer(english, 16000, label_set="oculus"), [speech.rows])
    truth = np.array([event.label for event in events])[np.searchsorted([event.end for event in events], times)]
    leading = np.array(header.split(",")[1:])[weights.argmax(axis=1)]
    agreement = [np.mean(np.roll(leading, shift) == truth) for shift in (0, -5, 5)]
    assert agreement[0] == max(agreement) > 0.75
