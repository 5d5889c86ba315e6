"""The server's commands: serve, subscribe, demo."""

import gc
import logging
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import stream_sba as sba
from stream_sba.cli.options import format_option, frames_option, key_option, labels_option, overwrite_option
from stream_sba.errors import require
from stream_sba.formats.transcripts import FORMATS
lazy from stream_sba.demo import scenes


@click.command()
@click.argument("models", nargs=-1, metavar="[MODEL]...")
@frames_option
@labels_option
@click.option("--workers", default=1, metavar="N", help="Cores to recognize on.")
@click.option("--keys", metavar="FOLDER", help="From 'stream-sba keys'. Needed to serve other machines.")
@click.option("--metrics", type=click.IntRange(1, 65535), metavar="PORT", help="Offer Prometheus metrics on loopback.")
@click.option("--no-model", is_flag=True, help="Serve no model: streams are only passed on and recorded.")
@click.option("--record", metavar="SESSION", help="Write all streams and their labels to this .mcap file.")
@overwrite_option
def serve(
    models: tuple[str, ...], frames: str, labels: str, no_model: bool, record: str | None, **options: Any
) -> None:
    """Recognize live streams. With no MODEL, serve 'english'.

    A model's name is its file's name without the ending.
    """
    require(not (models and no_model), "give either models or --no-model")
    paths = {Path(model).stem: model for model in models or ([] if no_model else ["english"])}
    require(len(paths) >= len(models), "two models have the same name: rename one of the files")
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", force=True)
    with sba.Server(paths, frames, labels, record=record, **options) as server:
        gc.freeze()  # numba's many objects would make each full collection a pause of tens of milliseconds
        server.stop_on(signal.SIGINT, signal.SIGTERM)
        names, recording = ", ".join(paths) or "no model", f" and to {record}" if record else ""
        click.echo(
            f"Ready: {names}. Frames in at {server.frames} and labels out at {server.labels}{recording}", err=True
        )
        server.run()


@click.command()
@labels_option
@key_option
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

    def title(text: str) -> None:
        click.secho(f"\n{text}", bold=True)

    logging.getLogger("stream_sba").setLevel(logging.WARNING)
    click.echo("Getting ready.", err=True)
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
