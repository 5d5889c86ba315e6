import numpy as np
import pytest
from support import finals, gestures, run

import stream_sba as sba
from stream_sba.formats.annotations import read_annotation
from stream_sba.recording import Input, Recording

SAID = "SH IY1 S IY1 Z DH AH0 B L UW1 B OW1 T B AY1 DH AH0 SH AO1 R AH0 N D W EY1 V Z T UW1 HH ER0 F R EH1 N D Z"


@pytest.mark.parametrize("count", [1, 12, 1500])
def test_boundaries_are_found_in_recordings_of_any_length(gesture_model, count, rng):
    rows, truth = gestures(count, rng)
    events = sba.align(gesture_model, Recording("take", rows, Input(50, 3), "channels"), [label for *_, label in truth])
    assert [event.label for event in events] == [label for *_, label in truth]
    assert np.quantile(np.abs([event.end - end for event, (_, end, _) in zip(events, truth, strict=True)]), 0.95) < 0.07


def test_the_command_writes_a_textgrid_with_the_pauses(english, speech, tmp_path):
    (tmp_path / "a.TextGrid").write_text(run("align", "english", speech.name, "-", input=SAID).stdout, encoding="utf-8")
    found = read_annotation(tmp_path / "a.TextGrid", None)
    assert [s.label for s in found if s.label != "sil"] == [word.lower().rstrip("012") for word in SAID.split()]
    assert (found[0].label, found[0].start, found[-1].end) == ("sil", 0, pytest.approx(speech.seconds))
    heard = finals(sba.Recognizer(english, 16000), [speech.rows])
    np.testing.assert_allclose([s.end for s in found[:5]], [event.end for event in heard[:5]], atol=0.03)


@pytest.mark.parametrize(
    ("labels", "cause"), [("", "no labels"), ("sh hello", "no label 'hello'"), (999 * "s ", "fit")]
)
def test_mistakes_are_named(english, speech, labels, cause):
    with pytest.raises(sba.SbaError, match=rf"speech\.flac: .*{cause}"):
        sba.align(english, speech, labels)
