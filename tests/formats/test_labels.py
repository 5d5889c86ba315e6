"""Annotations in, transcripts out, and the manifests that list them."""

import numpy as np
import pytest

import stream_sba as sba
from stream_sba.formats.annotations import read_annotation
from stream_sba.formats.manifest import read_manifest
from stream_sba.formats.transcripts import FORMATS

SEGMENTS = ((0, 0.5, "sil"), (0.5, 1.25, "sit down"))
EVENTS = [sba.Event(label, start, end, 0.9, True) for start, end, label in [*SEGMENTS, (1.25, 2, None)]]
MANIFEST = "file,annotation,rate,start,group\ntrials/a.npy,a.txt,10,0.2,x\n"


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "trials").mkdir()
    np.save(tmp_path / "trials" / "a.npy", np.arange(20))
    (tmp_path / "a.txt").write_text(FORMATS["audacity"]("a", EVENTS))
    return tmp_path / "train.csv"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.TextGrid", FORMATS["textgrid"]("a", EVENTS)),
        ("a.txt", FORMATS["audacity"]("a", EVENTS)),
        ("a.txt", "0\t0,5\tsil\r\n\\\t100\t200\r\n\r\n0,5\t1,25\tsit down\r\n"),
        ("a.csv", "Start,End,Label\n0.5,1.25,sit down\n0,0.5,sil"),
        ("a.PHN", "0 8000 sil\n8000 20000 sit down\n"),
    ],
)
def test_every_annotation_format_gives_the_same_segments(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_annotation(tmp_path / name) == SEGMENTS


def test_a_textgrid_that_is_cut_off_anywhere_is_refused(tmp_path):
    text = FORMATS["textgrid"]("a", EVENTS[:2])
    for end in range(len(text.rstrip())):
        (path := tmp_path / "a.TextGrid").write_text(text[:end])
        with pytest.raises(sba.SbaError, match="cut off"):
            read_annotation(path)


def test_an_unknown_tier_lists_those_there_are(tmp_path):
    (path := tmp_path / "a.TextGrid").write_text(FORMATS["textgrid"]("a", EVENTS))
    assert read_annotation(path, "Labels") == SEGMENTS
    with pytest.raises(sba.SbaError, match="no interval tier 'phones'; it has 'labels'"):
        read_annotation(path, "phones")


def test_labels_stay_text_in_every_format(tmp_path):
    events = [sba.Event('=A1,"x"\n\x1b[2J', 0, 1, 1, True)]
    assert FORMATS["csv"]("@a", events).startswith("'@a,\"'=A1,")
    for form in ("jsonl", "text", "audacity", "ctm"):
        assert FORMATS[form]("a\nb", events)[:-1].replace("\t", "").isprintable()
    (path := tmp_path / "a.TextGrid").write_text(FORMATS["textgrid"]("a", events))
    assert read_annotation(path) == ((0, 1, events[0].label),)


@pytest.mark.parametrize(
    "text",
    [
        MANIFEST,
        "\ufeffMy trials\r\n\r\nFile;Annotation;Rate;Start;Group;\r\n;;;;;\r\ntrials\\a.npy;a.txt;10;0,2;x;\r\n",
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(manifest, text):
    manifest.write_bytes(text.encode())
    (recording,) = read_manifest(manifest)
    assert (recording.rows[0, 0], recording.input.rate, recording.group) == (2, 10, "x")
    assert recording.truth == ((0, 0.3, "sil"), (0.3, 1.05, "sit down"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("group", "gruop", "unknown column 'gruop' .is it 'group'"),
        ("group", "label", "either a 'label' or an 'annotation'"),
        ("a.txt", "", "line 2 has no annotation"),
        ("a.txt", "b.txt", "line 2: .*b.txt: No such file"),
        (",x", ",x,y", "line 2 has a cell with no column name"),
        (",10,", ",100,", "outside the recording"),
        (",10,0.2", ",100,0", "labels go on to 1.25 s"),
    ],
)
def test_a_bad_manifest_is_named_with_its_cause(manifest, old, new, cause):
    manifest.write_text(MANIFEST.replace(old, new))
    with pytest.raises(sba.SbaError, match=f"train.csv.*{cause}"):
        list(read_manifest(manifest))
