"""Events as text, for people and for other programs. A label stays text in every format."""

import csv
import io
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path

lazy from praatio.utilities.constants import Interval
lazy from praatio.utilities.textgrid_io import getTextgridAsStr

from stream_sba.events import Event
from stream_sba.formats import rhubarb


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _jsonl(stream: str, events: Sequence[Event]) -> str:
    return "".join(json.dumps(event.as_map(stream)) + "\n" for event in events)


def _text(stream: str, events: Sequence[Event]) -> str:
    return "".join(
        f"{printable(stream)}  {event.start:8.3f} {event.end:8.3f}  {event.confidence:4.0%}  "
        f"{printable(event.label or '(none)')}{'' if event.final else '?'}\n"
        for event in events
    )


def inert(text: str) -> str:
    """A cell that a spreadsheet will not run as a formula."""
    return re.sub(r"^(?=\s*[=+\-@])", "'", text)


def _csv(stream: str, events: Sequence[Event]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(
        (inert(stream), inert(event.label or ""), event.start, event.end, event.confidence) for event in events
    )
    return out.getvalue()


def _audacity(_: str, events: Sequence[Event]) -> str:
    return "".join(f"{e.start:.6f}\t{e.end:.6f}\t{printable(e.label)}\n" for e in events if e.label)


def _ctm(stream: str, events: Sequence[Event]) -> str:
    def word(text: str) -> str:
        return printable(text).replace(" ", "_")

    return "".join(
        f"{word(Path(stream).stem)} 1 {e.start:.3f} {e.end - e.start:.3f} {word(e.label)} {e.confidence:.3f}\n"
        for e in events
        if e.label
    )


def _textgrid(_: str, events: Sequence[Event]) -> str:
    span = {"xmin": 0, "xmax": events[-1].end if events else 0}
    entries = [Interval(event.start, event.end, event.label or "") for event in events]
    tier = {"class": "IntervalTier", "name": "labels", "entries": entries, **span}
    return str(getTextgridAsStr({"tiers": [tier], **span}, "long_textgrid", includeBlankSpaces=True))


FORMATS: dict[str, Callable[[str, Sequence[Event]], str]] = {
    "jsonl": _jsonl,
    "text": _text,
    "csv": _csv,
    "textgrid": _textgrid,
    "audacity": _audacity,
    "ctm": _ctm,
    "rhubarb-tsv": rhubarb.as_tsv,
    "rhubarb-json": rhubarb.as_json,
}
HEADERS = {"csv": "stream,label,start,end,confidence\n"}
WHOLE = {"textgrid", "rhubarb-tsv", "rhubarb-json"}  # these cannot be written piece by piece
ONE_RECORDING = {"audacity", *WHOLE}
