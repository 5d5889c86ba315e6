import numpy as np
import pytest

from stream_sba.training.examples import Example
from stream_sba.training.validation import split


def example(source, label, group=None, altered=False):
    return Example(np.zeros((100, 1)), np.array([[0, 100, label]]), source, group, altered)


@pytest.mark.parametrize("seed", range(10))
def test_no_group_or_altered_copy_crosses_the_split_and_no_class_is_lost(seed):
    rng = np.random.default_rng(seed)
    rows = [(i, rng.integers(4), f"speaker {rng.integers(8)}") for i in range(40)] + [(40, 4, "speaker 0")]
    training, validation = split([example(*row, altered) for row in rows for altered in (False, True)], rng)
    assert validation and not any(e.altered for e in validation)
    assert not {e.group for e in training} & {e.group for e in validation}
    assert {e.spans[0, 2] for e in training} == set(range(5))


def test_a_group_is_not_divided_even_if_nothing_can_then_be_held_out(rng):
    examples = [example(i, i % 2, f"subject {i % 2}") for i in range(6)]
    assert split(examples, rng) == (examples, [])


def test_the_ends_are_held_out_when_each_class_has_one_recording(rng):
    training, validation = split([example(0, 0), example(1, 1)], rng)
    assert [len(e.frames) for e in training + validation] == [80, 80, 20, 20]
