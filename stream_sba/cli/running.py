"""What commands that run until Ctrl-C share."""

import os
import signal
import sys
import threading
from collections.abc import Iterable

import click

from stream_sba.events import Event
from stream_sba.formats.transcripts import FORMATS


def interrupted() -> threading.Event:
    """Set by Ctrl-C or SIGTERM, so that the command can end in good order. A second one ends it at once."""
    stop = threading.Event()

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop


def print_events(name: str, batches: Iterable[list[Event]], form: str) -> None:
    """Goes on when its reader leaves, because subscribers and recorders still want the stream."""
    for events in batches:
        try:
            if events:
                click.echo(FORMATS[form](name, events), nl=False)
        except BrokenPipeError:
            discard_output()


def discard_output() -> None:
    """After a broken pipe, or Python would fail again as it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
