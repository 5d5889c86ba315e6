import os
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import soundfile
from distributed import Client
from processes import cost, dask_cluster
from support import finals, gestures, json_lines, needs_linux, run, syllables

import stream_sba as sba
from stream_sba.cluster import executor_for
from stream_sba.executors import LOCAL, Local
from stream_sba.formats.checkpoint import Checkpoint
from stream_sba.formats.manifest import read_corpus
from stream_sba.progress import all_steps, quietly
from stream_sba.training.settings import Training
from stream_sba.training.train import train

SETTINGS = Training(max_trees=30)


def write_set(folder, takes, rate):
    for i, (rows, segments) in enumerate(takes):
        np.save(folder / f"{i}.npy", rows)
        (folder / f"{i}.txt").write_text("".join(f"{a:f}\t{b:f}\t{label}\n" for a, b, label in segments))
    lines = ["file,annotation,rate", *(f"{i}.npy,{i}.txt,{rate}" for i in range(len(takes)))]
    (folder / "train.csv").write_text("\n".join(lines))
    return folder / "train.csv"


@pytest.fixture(scope="module")
def phonemes(tmp_path_factory):
    """Enough for two shards and for refitting, with a sample that holds two thirds of it."""
    rng = np.random.default_rng(0)
    with (
        patch("stream_sba.training.methods._LEAST_PHONEMES", 100),
        patch("stream_sba.training.corpus._SAMPLE_VALUES", 600_000),
        patch("stream_sba.training.projections._STEPS", (50, 50)),
        patch("stream_sba.training.train._WORTH_REFITTING", 1),
    ):
        yield write_set(tmp_path_factory.mktemp("phonemes"), [syllables(25, rng) for _ in range(16)], 8000)


def trained(manifest, executor=LOCAL, progress=quietly, steps=all_steps):
    """The bytes of the model's file."""
    train(read_corpus(manifest, None, executor, quietly), SETTINGS, progress, executor, steps).save(
        file := manifest.with_name("model.sba")
    )
    return file.read_bytes()


@pytest.fixture(scope="module")
def expected(phonemes):
    return trained(phonemes)


def test_a_class_is_learnt_from_recordings_beyond_the_sample(rng):
    """Nothing in the first three takes of 'b' tells it from 'a'."""
    takes = [rng.normal(5 * (i % 2) * (i >= 6), 1, (200, 2)) for i in range(20)]
    labels = [[(0, 4, "ab"[i % 2])] for i in range(20)]
    with patch("stream_sba.training.train.sample_of", lambda *_: list(range(6))):
        model = sba.train(takes, labels, rate=50, max_trees=30, background=False)
    assert np.diff(model.log_likelihoods(rng.normal(5, 1, (100, 2))))[0] > 100


def test_with_no_memory_it_works_from_disk_and_gives_the_same_model(phonemes, expected):
    assert all(recording.rows.size == 0 for recording in read_corpus(phonemes, None, Local(0), quietly))
    with patch("numpy.memmap", wraps=np.memmap) as mapping:
        assert trained(phonemes, Local(0)) == expected
    assert any("r+" in call.args for call in mapping.call_args_list)


def test_a_file_that_changes_under_a_training_is_named(rng, tmp_path):
    manifest = write_set(tmp_path, [gestures(5, rng)], 50)
    (outline,) = read_corpus(manifest, None, Local(0), quietly)
    np.save(tmp_path / "0.npy", np.load(tmp_path / "0.npy") + 1)
    with pytest.raises(sba.SbaError, match=r"0\.npy changed"):
        outline.loaded()


def test_an_interrupted_training_goes_on_where_it_was(phonemes, expected, tmp_path):
    recordings, folder, seen = read_corpus(phonemes, None, LOCAL, quietly), tmp_path / "saved", []
    stops = [("Learning projections", 20), ("Boosting", 5), ("Refitting the leaves", 3)]

    def progress(stage, done, total):
        seen.append((stage, done))
        if stops and seen[-1] == stops[0]:
            raise KeyboardInterrupt(stops.pop(0))

    with patch("stream_sba.formats.checkpoint._INTERVAL", 0):
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                trained(phonemes, progress=progress, steps=Checkpoint(folder, SETTINGS, recordings).steps)
    assert list(Checkpoint(folder, SETTINGS, recordings[1:]).steps([], 2)) == [0, 1]
    saved = Checkpoint(folder, SETTINGS, recordings)
    assert trained(phonemes, progress=progress, steps=saved.steps) == expected
    assert [
        seen.count(step) for step in [("Learning projections", 19), ("Boosting", 4), ("Refitting the leaves", 2)]
    ] == [1, 1, 1]
    (folder / "notes.txt").touch()
    saved.remove()
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_a_cluster_does_what_one_machine_does_and_a_killed_worker_costs_only_time(phonemes, expected, rng, tmp_path):
    write_set(tmp_path, [gestures(15, rng) for _ in range(4)], 50)
    with dask_cluster() as cluster, Client(cluster.address, set_as_default=False) as client:
        remote = "--cluster", cluster.address
        run("train", "train.csv", "-o", "a.sba", "--max-trees", 10, *remote, cwd=tmp_path)
        assert sorted(path.name for path in tmp_path.glob("a.*")) == ["a.sba"]
        run("train", "train.csv", "-o", "b.sba", "--max-trees", 10, cwd=tmp_path)
        assert (tmp_path / "a.sba").read_bytes() == (tmp_path / "b.sba").read_bytes()
        local = sba.evaluate(sba.load(tmp_path / "a.sba"), tmp_path / "train.csv")
        assert json_lines(run("evaluate", "a.sba", "train.csv", "--json", *remote, cwd=tmp_path).stdout) == [local]
        files = "recognize", "a.sba", "0.npy", "gone.npy", "1.npy", "--rate", 50
        here, there = (run(*files, *where, status=1, cwd=tmp_path) for where in ((), remote))
        assert here.stdout == there.stdout and "1.npy" in here.stdout and "gone.npy" in there.stderr

        def kill(stage, done, total):
            if (stage, done) == ("Boosting", 5):
                holding = client.run(lambda dask_worker: (dask_worker.name, str(list(dask_worker.data.values()))))
                cluster.workers[next(name for name, held in holding.values() if "Shard" in held)].kill()

        with executor_for(cluster.address) as executor:
            assert trained(phonemes, executor, kill) == expected
        assert sum(worker.poll() is None for worker in cluster.workers.values()) == 1


@needs_linux
def test_a_long_file_takes_no_more_memory_than_a_short_one(gesture_model, tmp_path):
    gesture_model.save(model := tmp_path / "model.sba")
    sba.Recognizer(gesture_model).push(np.ones((5, 3)))  # compiling would take more than either
    peaks = []
    for rows in 1_000_000, 10_000_000:  # at 1000 Hz, so that few frames are scored
        np.save(tmp_path / "long.npy", np.ones((rows, 3), np.float32))
        peaks.append(cost("recognize", model, tmp_path / "long.npy", "--rate", 1000).megabytes)
    assert peaks[1] - peaks[0] < 30


@pytest.mark.parametrize("ending", ["wav", "csv", "npy"])
def test_a_file_reads_the_same_in_small_blocks(ending, rng, tmp_path):
    rows, file = rng.uniform(-1, 1, (500, 2)).astype(np.float32), tmp_path / f"a.{ending}"
    if ending == "csv":
        kept = np.r_[:200, 230:500]
        np.savetxt(file, np.column_stack([kept / 8000, rows[kept]]), delimiter=",", header="time,a,b", comments="")
        rows[200:230] = np.nan
    else:
        soundfile.write(file, rows, 8000, "FLOAT") if ending == "wav" else np.save(file, rows)
    with patch("stream_sba.formats.audio.BLOCK_VALUES", 50), patch("stream_sba.formats.channels.BLOCK_VALUES", 50):
        np.testing.assert_array_equal(sba.read_recording(file, rate=8000).rows, rows)


def test_a_short_recording_holds_no_more_memory_than_its_rows(speech):
    tracemalloc.start()
    kept = sba.read_recording(speech.name)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1.5 * kept.rows.nbytes


def test_many_files_come_out_in_order(english, speech, tmp_path):
    cuts = {tmp_path / f"{i}.wav": speech.rows[: 16_000 * (4 - i)] for i in range(4)}
    for file, rows in cuts.items():
        soundfile.write(file, rows, 16_000, "FLOAT")
    wanted = [e.as_map(str(f)) for f, rows in cuts.items() for e in finals(sba.Recognizer(english, 16_000), [rows])]
    assert json_lines(run("recognize", "english", *cuts).stdout) == wanted


@needs_linux
def test_kernels_compile_with_a_notice_where_no_cache_can_be_written(tmp_path):
    """Files stand where the cache's folders would go, which stops root too."""
    shutil.copytree(Path(sba.__file__).parent, tmp_path / "stream_sba", ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in "stream_sba/boosting/__pycache__", "cache":
        (tmp_path / blocked).touch()
    code = "import numpy as n, stream_sba.boosting.binning as b; print(b.bin_rows(n.ones((1, 1)), n.zeros((1, 31))))"
    places = dict.fromkeys(("XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "cache"))
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | places, capture_output=True, text=True
    )
    assert (done.stdout, "Compiling" in done.stderr) == ("[[31]]\n", True), done.stderr
