"""Which shape of HMM suits a class: states in order for what happens once, or freely connected for what goes on."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from stream_sba.hmm.topology import Chain, ergodic, left_to_right
from stream_sba.kernel import Array

Shape = Literal["timed", "one-shot", "repeating"]

_SEGMENT_STATES = 3
_LONG_SEGMENT = 60  # frames. Shorter timed labels are always taken to happen once
_RECORDING_STATES = 4
_ONE_SHOT_STATES, _ALL_ONE_SHOT_STATES = 8, 128
_FRAMES_FOR_A_STATE = 20
_SEGMENTS_FOR_A_STATE = 50  # with fewer, the free states would stand for subjects and not for phases
_PARTS = 8
_ONE_SHOT = 0.15  # the share of the variance within a take that the time since its start explains


def one_shot(classes: Sequence[Sequence[Array]]) -> bool:
    """Whether the takes (frames, features) of each class follow the same course from start to end."""
    shared = total = 0.0
    for takes in classes:
        takes = [take for take in takes if len(take) >= _PARTS]
        if len(takes) > 1:  # the mean product of two different takes' courses, which chance leaves at 0
            courses = np.array([[p.mean(axis=0) for p in np.array_split(t - t.mean(axis=0), _PARTS)] for t in takes])
            shared += ((courses.sum(axis=0) ** 2).sum() - (courses**2).sum()) / (len(takes) - 1) / _PARTS
            total += sum(take.var(axis=0).sum() for take in takes)
    return bool(shared > _ONE_SHOT * total)


def chain_for(segments: Sequence[Array], shape: Shape, classes: int, *, scarce: bool) -> Chain:
    """With as many states as most of a class's segments have frames for.

    Where segments are `scarce`, the states must trace a course that there is too little data to learn from context.
    """
    lengths = [len(segment) for segment in segments]
    short = int(np.quantile(lengths, 0.2))
    most = np.clip(_ALL_ONE_SHOT_STATES // classes, _RECORDING_STATES, _ONE_SHOT_STATES)
    fine = int(np.clip(short // 3, 1, most))
    if shape == "one-shot":
        return left_to_right(fine)
    if shape == "timed" and (np.median(lengths) < _LONG_SEGMENT or one_shot([segments])):
        return left_to_right(max(min(_SEGMENT_STATES, short), fine if scarce else 1))
    if shape == "timed":
        return ergodic(int(np.clip(len(lengths) // _SEGMENTS_FOR_A_STATE, 1, _RECORDING_STATES)), 1 / np.mean(lengths))
    return ergodic(int(np.clip(sum(lengths) // _FRAMES_FOR_A_STATE, 1, _RECORDING_STATES)))
