import c3d
import numpy as np
import pytest

import stream_sba as sba
from stream_sba.formats.manifest import read_manifest

NEXUS = """Devices
1000
,,Plate - Force,,
Frame,Sub Frame,Fx,Fy,Fz
,,N,N,N
1,0,5,6,7

Trajectories
100
,,Ann:LASI,,,Ann:RASI,,
Frame,Sub Frame,X,Y,Z,X,Y,Z
,,mm,mm,mm,mm,mm,mm
1,0,1.5,2,3,4,5,6
2,0,1,2,3,,,

Model Outputs
100
"""


@pytest.mark.parametrize("spreadsheet", [False, True])
def test_a_nexus_export_gives_its_markers_without_the_subjects_name(spreadsheet, tmp_path):
    text = NEXUS.replace(",", ";").replace(".", ",").replace("\n\n", "\n;;;;;;;\n") if spreadsheet else NEXUS
    (tmp_path / "a.csv").write_text(text)
    recording = sba.read_recording(tmp_path / "a.csv")
    assert (recording.input.rate, recording.input.units, recording.input.names[::3]) == (
        100,
        "mm",
        ("LASI.x", "RASI.x"),
    )
    np.testing.assert_array_equal(recording.rows, [[1.5, 2, 3, 4, 5, 6], [1, 2, 3, np.nan, np.nan, np.nan]])


@pytest.mark.parametrize("clock", ["", "1\t0.0\t"])
def test_a_qualisys_export_needs_no_column_names(clock, tmp_path):
    (tmp_path / "a.tsv").write_text(f"NO_OF_FRAMES\t1\nFREQUENCY\t60\nMARKER_NAMES\ta\tb\n{clock}1\t2\t3\t4\t5\t6\n")
    assert sba.read_recording(tmp_path / "a.tsv").rows.tolist() == [[1, 2, 3, 4, 5, 6]]


@pytest.mark.filterwarnings("ignore")
def test_a_c3d_of_more_frames_than_its_header_can_count_loads_whole(tmp_path):
    writer = c3d.Writer(point_rate=120)
    writer.set_point_labels(["a"])
    writer.add_frames([(np.float32([[i, 1, 2, 0, 0]]), np.zeros((0, 0))) for i in range(66_000)])
    with (tmp_path / "long.c3d").open("wb") as file:
        writer.write(file)
    np.testing.assert_array_equal(sba.read_recording(tmp_path / "long.c3d").rows[:, 0], np.arange(66_000))


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("0\t0.1\twave\n" if name.lower().endswith("txt") else "time,a\n0,1\n0.1,2\n")


def test_sub_folders_are_classes(tmp_path):
    fill(tmp_path, "Ann/1.csv", "Ann/day 2/1.CSV", "Bob/1.csv", "Bob/._1.csv", "notes.txt")
    assert [recording.label for recording in read_manifest(tmp_path)] == ["Ann", "Ann", "Bob"]
    fill(tmp_path, "stray.csv")
    with pytest.raises(sba.SbaError, match=r"no label for 'stray\.csv'"):
        list(read_manifest(tmp_path))


def test_label_files_beside_recordings_are_timed_labels(tmp_path):
    fill(tmp_path, "a.csv", "A.TXT", "more/b.csv", "more/b.txt")
    assert [recording.segments for recording in read_manifest(tmp_path)] == [((0, 0.1, "wave"),)] * 2
    fill(tmp_path, "c.csv")
    with pytest.raises(sba.SbaError, match=r"but not 'c\.csv'"):
        list(read_manifest(tmp_path))
