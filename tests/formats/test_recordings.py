import warnings

import c3d
import numpy as np
import pytest
import soundfile

import stream_sba as sba

BVH = """HIERARCHY
ROOT Hips
{
  OFFSET 0 0 0
  CHANNELS 6 Xposition Yposition Zposition Zrotation Yrotation Xrotation
  JOINT Knee
  {
    OFFSET 0 -2 0
    CHANNELS 3 Zrotation Yrotation Xrotation
    End Site
    {
      OFFSET 0 -2 0
    }
  }
}
MOTION
Frames: 3
Frame Time: .0083333
1 5 0 0 0 0 0 0 0
1 5 0 90 0 0 0 0 0
1 5 0 0 0 0 0 0 0
"""
TABLE = "time,hip,knee\n0.00,1.5,2\n0.02,,3\n0.04,2.5,4\n"


def write_c3d(path, points):
    writer = c3d.Writer(point_rate=120)
    writer.set_point_labels(["LASI", "RASI"])
    writer.add_frames([(frame, np.zeros((0, 0))) for frame in points])
    with path.open("wb") as file, warnings.catch_warnings(action="ignore"):
        writer.write(file)


def cut_in_half(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize("ending", ["wav", "flac", "ogg", "aiff"])
def test_audio_is_read_whole_or_refused_as_cut_off(tmp_path, rng, ending):
    path = tmp_path / f"noise.{ending}"
    soundfile.write(path, rng.uniform(-0.5, 0.5, (44100, 2)), 44100)
    recording = sba.read_recording(path)
    assert (recording.signal, recording.input.rate, recording.rows.shape) == ("audio", 44100, (44100, 2))
    cut_in_half(path)
    with pytest.raises(sba.SbaError, match=f"noise.{ending}: .*cut off"):
        sba.read_recording(path)


def test_a_wav_that_was_written_to_a_pipe_is_not_taken_for_cut_off(tmp_path):
    soundfile.write(path := tmp_path / "piped.wav", np.zeros(800), 8000)
    data = path.read_bytes()
    path.write_bytes(data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:])
    assert len(sba.read_recording(path).rows) == 800


def test_c3d_gives_named_points_with_hidden_ones_missing(tmp_path, rng):
    points = np.concatenate([rng.uniform(1, 900, (400, 2, 3)), np.zeros((400, 2, 2))], axis=2).astype(np.float32)
    points[3, 1, 3] = -1
    write_c3d(path := tmp_path / "trial.C3D", points)
    recording = sba.read_recording(path)
    points[3, 1] = np.nan
    np.testing.assert_allclose(recording.rows, points[..., :3].reshape(400, 6))
    assert (recording.input.rate, recording.input.units, recording.input.names[3]) == (120, "mm", "RASI.x")
    cut_in_half(path)
    with pytest.raises(sba.SbaError, match=r"cut off after \d+ of 400 frames"):
        sba.read_recording(path)


def test_bvh_gives_joint_positions(tmp_path):
    (path := tmp_path / "walk.bvh").write_text(BVH)
    recording = sba.read_recording(path)
    assert (recording.signal, recording.input.rate, recording.input.names[3]) == ("points", 120, "Knee.x")
    np.testing.assert_allclose(recording.rows[:2], [[1, 5, 0, 1, 3, 0], [1, 5, 0, 3, 5, 0]], atol=1e-5)
    path.write_text(BVH[:-18])
    with pytest.raises(sba.SbaError, match="cut off"):
        sba.read_recording(path)


def test_npy_needs_a_rate_and_never_unpickles(tmp_path):
    np.save(path := tmp_path / "lips.npy", np.ones((5, 4, 3), np.float16))
    assert sba.read_recording(path, rate=25).signal == "points"
    with pytest.raises(sba.SbaError, match="does not give its rate"):
        sba.read_recording(path)
    np.save(path, np.array([{}], object))
    with pytest.raises(sba.SbaError, match="not an npy file"):
        sba.read_recording(path, rate=25)


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", "\t"),
        "Trial 3, left leg\n\n" + TABLE.replace("\n0.02", "\n\n,,\n0.02"),
        TABLE.replace("knee\n", "knee\ns,deg,deg\n"),
        "time,hip,notes,knee\n0.00,1.5,start,2\n0.02,,,3\n0.04,2.5,checked,4\n",
        "Frame,Time (ms),hip,knee\n1,0,1.5,2\n2,20,NA,3\n3,40,2.5,4",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (path := tmp_path / "angles.csv").write_bytes(text.encode())
    recording = sba.read_recording(path)
    assert (recording.input.rate, recording.input.names) == (50, ("hip", "knee"))
    np.testing.assert_array_equal(recording.rows, [[1.5, 2], [np.nan, 3], [2.5, 4]])


def test_rounded_times_give_the_true_rate_and_dropped_frames_are_missing(tmp_path):
    kept = [frame for frame in range(300) if frame not in (100, 101)]
    (path := tmp_path / "angles.csv").write_text("time,hip\n" + "".join(f"{f / 150:.3f},{f}\n" for f in kept))
    recording = sba.read_recording(path)
    assert recording.input.rate == 150
    np.testing.assert_array_equal(recording.rows[99:103, 0], [99, np.nan, np.nan, 102])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", None, "No such file"),
        ("a.wav", "", "empty"),
        ("a.wav", "words", "not audio"),
        ("a.c3d", "words", "not a C3D file"),
        ("a.csv", TABLE[:-3], "line 4 has 2 cells, not 3"),
        ("a.csv", TABLE.replace("2.5", "high"), "line 4: expected a number, found 'high'"),
        ("a.csv", TABLE.replace("0.04", "0.01"), "time after 0.02"),
        ("a.csv", "time,a\n0,1\n20,1\n40,1", "not in seconds"),
        ("a.csv", "x,y,x\n1,2,3", "its own name"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, text, cause):
    if text is not None:
        (tmp_path / name).write_text(text)
    with pytest.raises(sba.SbaError, match=f"{name}: .*{cause}"):
        sba.read_recording(tmp_path / name)


def test_jitter_in_a_time_column_is_not_taken_for_dropped_frames(rng, tmp_path):
    for _ in range(8):
        kept = np.delete(np.arange(1200), [500, 501])
        table = np.column_stack([kept / 120 + rng.uniform(0, 0.007, len(kept)), kept])
        np.savetxt(tmp_path / "a.csv", table, delimiter=",", header="time,frame_value", comments="")
        recording = sba.read_recording(tmp_path / "a.csv")
        assert recording.input.rate == pytest.approx(120, rel=0.002) and np.isnan(recording.rows).sum() <= 3
