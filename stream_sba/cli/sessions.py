"""Commands for recorded sessions: record, replay, export."""

import json
import math
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from stream_sba.cli.options import (
    decoding_options,
    format_option,
    frames_option,
    key_option,
    labels_option,
    overwrite_option,
)
from stream_sba.cli.running import interrupted
from stream_sba.events import Event
from stream_sba.formats.transcripts import FORMATS, printable
lazy from stream_sba.formats import takes
lazy from stream_sba.formats.session import SessionWriter
lazy from stream_sba.live import recorder
lazy from stream_sba.live import replay as replaying
lazy from stream_sba.wire.connection import TIMEOUT, block
lazy from stream_sba.wire.subscriber import Topics


@click.command()
@click.argument("session")
@labels_option
@key_option
@click.option("--stream", metavar="NAME", help="Only this stream. By default, all.")
@overwrite_option
def record(session: str, labels: str, stream: str | None, overwrite: bool) -> None:
    """Write a running server's streams and labels to an .mcap file, until Ctrl-C."""
    with closing(Topics(labels, recorder.KINDS, stream)) as topics:
        block(topics.establish(TIMEOUT))
        stop = interrupted()
        with closing(SessionWriter(session, overwrite=overwrite)) as writer:
            click.echo(f"Recording to {session}. Ctrl-C stops.", err=True)
            recorder.record(topics, writer, stop)


@click.command()
@click.argument("session")
@frames_option
@key_option
@click.option("--speed", type=float, default=1.0, metavar="X", help="1 is the recorded pace, and 0 at once.")
@click.option("--start", type=float, default=0.0, metavar="SECONDS", help="Skip this much of the session.")
@click.option("--end", type=float, default=math.inf, metavar="SECONDS", show_default=False, help="Stop here.")
@click.option("--loop", is_flag=True, help="Repeat until Ctrl-C.")
@click.option("--stream", metavar="NAME", help="Only this stream. By default, all.")
@click.option("--model", metavar="NAME", help="A served model to use in place of the recorded one.")
@click.option("--changes", is_flag=True, help="Print where the labels differ from the recorded ones, not the events.")
@format_option
@decoding_options
def replay(session: str, loop: bool, changes: bool, form: str, decoding: dict[str, Any], **how: Any) -> None:
    """Send a recorded session through a server, print its final labels, and say what changed."""
    settings, stop = replaying.Replay(**how, options=decoding), interrupted()
    while True:
        for stream, found in replaying.replay(session, settings, stop):
            if isinstance(found, Event):
                if not changes:
                    click.echo(FORMATS[form](stream, [found]), nl=False)
            elif changes:
                text = f"{stream}  {found.start:8.3f} {found.end:8.3f}  {found.before} -> {found.after}"
                click.echo(printable(text) if form == "text" else json.dumps({"stream": stream, **found._asdict()}))
        if stop.is_set() or not loop:
            break


@click.command()
@click.argument("session", type=click.Path(path_type=Path))
@click.option("-o", "--output", type=click.Path(path_type=Path), default=".", metavar="FOLDER", help="Where they go.")
@overwrite_option
def export(session: Path, output: Path, overwrite: bool) -> None:
    """Write each stream of a session as a WAV or CSV file, with its labels as a TextGrid."""
    for written in takes.export(session, output, overwrite=overwrite):
        click.echo(written)
