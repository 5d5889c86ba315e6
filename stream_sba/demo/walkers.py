"""Simulated walkers: stick figures that differ in build and gait, seen through twelve noisy markers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

RATE = 120
_NOISE = 0.002  # metres


class Walker(NamedTuple):
    leg: float  # metres
    hips: float  # metres across
    strides: float  # a second
    swing: float  # of the thigh, in radians
    arms: float  # their swing, in radians


WALKERS = {
    "Heron": Walker(0.96, 0.26, 0.85, 0.42, 0.20),
    "Otter": Walker(0.82, 0.28, 1.05, 0.36, 0.45),
    "Badger": Walker(0.86, 0.34, 0.92, 0.30, 0.30),
}


def simulate(name: str, seconds: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Positions (frames, 12, 3) in metres, at a pace and in a direction that differ from walk to walk."""
    walker = WALKERS[name]
    pace, heading, start = rng.uniform(0.9, 1.1), rng.uniform(0, 2 * np.pi), rng.uniform(0, 2 * np.pi)
    time = np.arange(round(seconds * RATE))[:, None] / RATE
    forward, left, up = np.array(
        [[np.cos(heading), np.sin(heading), 0], [-np.sin(heading), np.cos(heading), 0], [0, 0, 1]]
    )
    cycle = start + 2 * np.pi * walker.strides * pace * time
    speed = 4 * walker.leg * np.sin(walker.swing) * walker.strides * pace
    pelvis = speed * time * forward + (walker.leg + 0.02 * np.cos(2 * cycle)) * up

    def limb(length: float, angle: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(length * (np.sin(angle) * forward - np.cos(angle) * up))

    markers = []
    for side, phase in (1, cycle), (-1, cycle + np.pi):
        thigh, arm = walker.swing * pace * np.sin(phase), -walker.arms * pace * np.sin(phase)
        hip = pelvis + side * walker.hips / 2 * left
        knee = hip + limb(walker.leg / 2, thigh)
        ankle = knee + limb(walker.leg / 2, thigh - 0.1 - np.maximum(0, np.cos(phase)) ** 2)
        shoulder = hip + 0.55 * walker.leg * up + side * 0.05 * left
        elbow = shoulder + limb(0.33 * walker.leg, arm)
        markers += [hip, knee, ankle, shoulder, elbow, elbow + limb(0.3 * walker.leg, 1.3 * arm + 0.4)]
    points = np.stack(markers, axis=1)
    return rng.normal(points, _NOISE)
