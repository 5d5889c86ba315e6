"""The steps that only short timed sounds get: variants of states, a stride, and refitted leaves."""

import numpy as np
from support import finals, random_chunks, syllables

import stream_sba as sba
from stream_sba.boosting.binning import bin_edges, bin_rows
from stream_sba.boosting.joint import Booster
from stream_sba.boosting.refit import Refit
from stream_sba.boosting.shard import Shard
from stream_sba.hmm.contexts import Contexts


def test_a_new_language_is_learnt_with_contexts_and_survives_saving_and_any_chunking(phoneme_model, rng, tmp_path):
    samples, truth = syllables(40, rng)
    events = finals(sba.Recognizer(phoneme_model, 8000), [samples])
    assert phoneme_model.contexts and phoneme_model.pool.stride == 2
    assert [event.label for event in events] == [label for *_, label in truth]
    phoneme_model.save(tmp_path / "hum.sba")
    assert finals(sba.Recognizer(sba.load(tmp_path / "hum.sba"), 8000), random_chunks(samples, rng, 150)) == events
    assert all(len(each["by_state"]) == each["states"] for each in sba.inspect(phoneme_model)["classes"])


def test_neighbours_that_sound_alike_share_a_variant():
    counts = np.array([[10, 10, 30, 0], [10, 10, 10, 10]])
    means = np.array([[0, 0.1, 5, 0], [1, 1, 1.1, 1]])
    contexts = Contexts.tied(counts, (counts * means)[:, :, None], np.zeros(2), 3)
    assert contexts.columns.tolist() == [[2, 2, 3, 3], [4, 4, 4, 4]] and contexts.parents.tolist() == [0, 1, 0, 0, 1]


def test_refitted_leaves_tell_apart_variants_that_boosting_never_saw(rng):
    rows = rng.normal(size=(20_000, 4)).astype(np.float32)
    variants = 2 + 2 * (rows[:, 0] + rows[:, 1] > 0) + (rows[:, 0] > rows[:, 1])
    parents, edges = np.array([0, 1, 0, 0, 1, 1]), bin_edges(rows)
    booster = Booster([Shard(bin_rows(rows, edges).T.copy(), parents[variants].astype(np.int32), 2)], 4, 40, rng)
    for _ in range(40):
        booster.add_tree()
    refit = Refit(booster.ensemble(edges, 40), parents, [0, 2, 6], np.ones(6))
    targets, columns = np.column_stack([parents[variants], variants]), rows.T.copy()
    for step in range(400):
        at = step % 30 * 500
        refit.learn(columns, at, targets[at : at + 500], 1 - step / 400, rng)
    scores = refit.ensemble().score(rows[15_000:])
    assert np.mean(2 + scores[:, 2:].argmax(axis=1) == variants[15_000:]) > 0.9
