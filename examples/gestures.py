"""Train on arrays from a simulated two-axis sensor, and then label a stream of it: python gestures.py"""

import numpy as np

import stream_sba as sba

RATE = 50
rng = np.random.default_rng(0)
turn = np.linspace(0, 2 * np.pi, RATE)
SHAPES = {"circle": (np.sin(turn), np.cos(turn)), "shake": (np.sin(5 * turn), 0 * turn), "rest": (0 * turn, 0 * turn)}


def perform(names):
    """A second of each gesture, as rows (n, 2) and as segments (start, end, label)."""
    rows = np.concatenate([np.column_stack(SHAPES[name]) for name in names])
    return rows + rng.normal(0, 0.1, rows.shape), [(i, i + 1, name) for i, name in enumerate(names)]


takes = [perform([name for _ in range(4) for name in rng.permutation(list(SHAPES))]) for _ in range(8)]
model = sba.train([rows for rows, _ in takes], [segments for _, segments in takes], rate=RATE, max_trees=100)

recognizer = sba.Recognizer(model)
stream, _ = perform(["rest", "circle", "shake", "rest"])
for event in [event for row in stream for event in recognizer.push(row)] + recognizer.finish():
    if event.final:
        print(event.start, event.end, event.label)
