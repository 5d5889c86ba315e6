import pytest

from stream_sba.evaluation.folding import PHONEMES, fold
from stream_sba.events import Event
from stream_sba.recording import Segment
from stream_sba.tallies import tally_decision, tally_decoding

ENGLISH = sorted({*PHONEMES, "sil"})


def one_a_second(text):
    return [Segment(i, i + 1, label) for i, label in enumerate(text.split())]


def test_timit_symbols_stress_and_case_fold_to_the_39():
    folded = fold(one_a_second("h# dcl jh ax-h q kcl tcl t AE1 dx en epi bcl SIL"), ENGLISH)
    assert " ".join(segment.label for segment in folded) == "sil jh ah k t ae d n sil b sil"
    assert folded[1] == (1, 3, "jh")
    assert len(PHONEMES) == 39


def test_other_models_labels_only_have_their_case_matched():
    assert [segment.label for segment in fold(one_a_second("R01 q ax"), ["r01", "q"])] == ["r01", "q", "ax"]


def test_silence_counts_in_the_frame_error_but_not_in_the_edits():
    events = [Event(label, start, end, 1, True) for start, end, label in [(0, 1.5, "sil"), (1.5, 3, "a"), (3, 4, "c")]]
    rates = tally_decoding(events, one_a_second("sil a b c"), ["a", "b", "c", "sil"]).rates()
    assert (rates["label_error_rate"], rates["frame_error"]) == pytest.approx((1 / 3, 1.5 / 4))


@pytest.mark.parametrize(("label", "truth", "wrong"), [("a", "a", 0), (None, "a", 1), (None, "z", 0), ("a", "z", 1)])
def test_no_label_is_right_only_for_an_unknown_class(label, truth, wrong):
    assert tally_decision(label, Segment(0, 1, truth), ["a", "b"]).wrong_segments == wrong
