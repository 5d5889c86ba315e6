"""Commands that use sockets: serve, send, subscribe, demo."""

import logging
import math
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import stream_sba as sba
from stream_sba.cli.options import decoding_options, input_options
from stream_sba.errors import naming, require
from stream_sba.formats.transcripts import FORMATS
from stream_sba.wire.protocol import FRAMES, LABELS

frames_option = click.option("--frames", default=FRAMES, metavar="ENDPOINT", help="Where the server takes frames.")
labels_option = click.option("--labels", default=LABELS, metavar="ENDPOINT", help="Where the server publishes labels.")
format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["text", "jsonl"]),
    default=lambda: "text" if sys.stdout.isatty() else "jsonl",
    show_default="text on a terminal, otherwise jsonl",
)


@click.command()
@click.argument("models", nargs=-1, metavar="[MODEL]...")
@frames_option
@labels_option
def serve(models: tuple[str, ...], frames: str, labels: str) -> None:
    """Recognize live streams. With no MODEL, serve 'english'.

    A model's name is its file's name without the ending.
    """
    paths = {Path(model).stem: model for model in models or ["english"]}
    require(len(paths) >= len(models), "two models have the same name: rename one of the files")
    logging.getLogger("stream_sba").setLevel(logging.INFO)
    with sba.Server({name: sba.load(path) for name, path in paths.items()}, frames, labels) as server:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: server.stop())
        click.echo(
            f"Ready: {', '.join(paths)}. Frames in at {server.frames} and labels out at {server.labels}", err=True
        )
        server.run()


@click.command()
@click.argument("file")
@frames_option
@click.option("--stream", metavar="NAME", help="The stream's name. By default, the file's.")
@click.option("--model", metavar="NAME", help="Needed when several served models could take the file.")
@click.option("--speed", type=float, default=1.0, metavar="X", help="1 is real time, and 0 as fast as possible.")
@format_option
@input_options
@decoding_options
def send(
    file: str,
    frames: str,
    stream: str | None,
    model: str | None,
    speed: float,
    form: str,
    lag: float | None,
    window: float | None,
    **given: Any,
) -> None:
    """Stream a recording to a server, and print its final labels."""
    from stream_sba.wire.sender import server_status

    require(speed == 0 or 0.001 <= speed < math.inf, f"the speed must be 0, or 0.001 or more, not {speed:g}")
    recording = sba.read_recording(file, **given)
    source, name = recording.input, Path(file).stem if stream is None else stream
    if model is None:
        fitting = [served["name"] for served in server_status(frames)["models"] if served["signal"] == recording.signal]
        model = fitting[0] if len(fitting) == 1 else None
    channels = source.names or source.channels
    with (
        naming(file),
        sba.Sender(
            name, source.rate, channels, model=model, frames=frames, units=source.units, lag=lag, window=window
        ) as sender,
    ):
        for event in sender.play(recording, speed):
            with suppress(BrokenPipeError):  # subscribers still want the rest
                click.echo(FORMATS[form](name, [event]), nl=False)


@click.command()
@labels_option
@click.option("--stream", metavar="NAME", help="Only this stream. By default, all.")
@click.option("--partial", is_flag=True, help="Also print the best guess whenever it changes.")
@format_option
def subscribe(labels: str, stream: str | None, partial: bool, form: str) -> None:
    """Print a server's labels as they come, until Ctrl-C."""
    with suppress(KeyboardInterrupt):
        click.echo(f"Waiting for a server at {labels}", err=True)
        with sba.Subscriber(labels, stream, partial=partial, timeout=None) as subscriber:
            click.echo("Subscribed", err=True)
            for name, event in subscriber:
                click.echo(FORMATS[form](name, [event]), nl=False)


@click.command()
def demo() -> None:
    """See speech and a walk recognized live. Needs no sound card or download."""
    from stream_sba.demo import scenes

    def title(text: str) -> None:
        click.secho(f"\n{text}", bold=True)

    click.echo("Getting ready. The first run compiles the kernels, which takes about half a minute.", err=True)
    gait = scenes.train_gait_model()
    with scenes.serving({"english": sba.load("english"), "gait": gait}) as server:
        click.echo(f"A server takes frames at {server.frames} and publishes labels at {server.labels}.")
        title(f'Speech, made by text-to-speech: "{scenes.SENTENCE}"')
        for event in scenes.watch(server, "english", scenes.speech()):
            if event.final:
                click.secho("· " if event.label == "sil" else f"{event.label} ", fg="cyan", nl=False)
        click.echo()
        title(
            f"A simulated walk at 120 Hz: {' and then '.join(scenes.WALKING)}, of {len(gait.labels)} simulated walkers"
        )
        for event in scenes.watch(server, "gait", scenes.walk()):
            if event.final:
                click.secho(f"  final: {event.label} walked from {event.start:.2f} to {event.end:.2f} s", fg="green")
            else:
                click.echo(f"  at {event.end:.2f} s, it looks like {event.label}")
    click.echo("\nNext: 'stream-sba recognize english YOUR.wav', or 'stream-sba train --help'.")
