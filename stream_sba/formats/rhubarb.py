"""Mouth shapes as Rhubarb Lip Sync writes them, for the animation plug-ins that read its files."""

import json
from collections.abc import Sequence
from itertools import groupby

from stream_sba.events import Event

_REST = "X"


def _cues(events: Sequence[Event]) -> list[tuple[float, float, str]]:
    """In hundredths of a second, with each run of one shape as one cue."""
    rounded = [(round(event.start, 2), round(event.end, 2), event.label or _REST) for event in events]
    runs = (list(run) for _, run in groupby((cue for cue in rounded if cue[1] > cue[0]), lambda cue: cue[2]))
    return [(run[0][0], run[-1][1], run[0][2]) for run in runs]


def _duration(events: Sequence[Event]) -> float:
    return round(events[-1].end, 2) if events else 0.0


def as_tsv(_: str, events: Sequence[Event]) -> str:
    """A last line marks the end."""
    starts = [*((start, shape) for start, _, shape in _cues(events)), (_duration(events), _REST)]
    return "".join(f"{start:.2f}\t{shape}\n" for start, shape in starts)


def as_json(stream: str, events: Sequence[Event]) -> str:
    cues = [{"start": start, "end": end, "value": shape} for start, end, shape in _cues(events)]
    metadata = {"soundFile": stream, "duration": _duration(events)}
    return json.dumps({"metadata": metadata, "mouthCues": cues}, indent=2) + "\n"
