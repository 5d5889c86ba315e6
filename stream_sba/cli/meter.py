"""The terminal display of `listen`: a line of labels for each utterance, over a level meter."""

import logging
import math
import time
from collections.abc import Iterable

from rich.console import Group
from rich.live import Live
from rich.text import Text

from stream_sba.events import Event
from stream_sba.formats.transcripts import printable
from stream_sba.live.microphone import Microphone
from stream_sba.recording import is_silence

_WIDTH = 30
_QUIETEST_DB = -60
_PAUSE = 0.6  # seconds of silence that end a line
_REDRAW = 0.04


def _meter(microphone: Microphone, now: str | None) -> Text:
    level = max(20 * math.log10(microphone.peak + 1e-9), -99)
    lit = round(_WIDTH * min(1, max(0, 1 - level / _QUIETEST_DB)))
    return Text.assemble(
        ("█" * lit, "red" if level > -1 else "yellow" if level > -6 else "green"),
        ("░" * (_WIDTH - lit), "dim"),
        f" {level:3.0f} dB  ",
        (f"{printable(now or ''):<5}", "bold"),
        (f"  {microphone.overflows} overflows" if microphone.overflows else "", "red"),
    )


def show_labels(batches: Iterable[list[Event]], microphone: Microphone) -> None:
    logging.getLogger(Microphone.__module__).setLevel(logging.ERROR)  # the meter shows the overflows
    line, now, drawn, spoke = Text(style="cyan"), None, 0.0, 0.0
    with Live(auto_refresh=False, transient=True) as screen:
        try:
            for events in batches:
                for event in events:
                    if not event.final:
                        now = event.label
                    elif event.label and not is_silence(event.label):
                        line.append(f"{printable(event.label)} ")
                        spoke = time.monotonic()
                quiet = time.monotonic() - spoke > _PAUSE and (not now or is_silence(now))
                if line and (quiet or len(line) > screen.console.width - 8):
                    screen.console.print(line)
                    line, drawn = Text(style="cyan"), 0.0
                if time.monotonic() - drawn > _REDRAW:
                    screen.update(Group(line, _meter(microphone, now)), refresh=True)
                    drawn = time.monotonic()
        finally:
            if line:
                screen.console.print(line)
