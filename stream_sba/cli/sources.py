"""Commands that take a source: send, mic, listen."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import click

import stream_sba as sba
from stream_sba.cli.options import (
    decoding_options,
    format_option,
    frames_option,
    input_options,
    key_option,
    model_options,
)
from stream_sba.cli.running import interrupted, print_events
from stream_sba.errors import naming, require
from stream_sba.formats.transcripts import FORMATS
from stream_sba.live.feed import Feed, check_speed, paced, pour
from stream_sba.recording import Chunk, Input
lazy from stream_sba.cli.meter import show_labels
lazy from stream_sba.formats.recordings import only, open_recordings
lazy from stream_sba.live import pipe
lazy from stream_sba.live.microphone import input_devices
lazy from stream_sba.recognition.recognizer import recognizer_for, warm_up
lazy from stream_sba.wire.link import choose_model, server_status


def _list_devices(context: click.Context, _: object, wanted: bool) -> None:
    if wanted:
        devices = input_devices()
        require(devices, "no microphone found: plug one in, and allow this program to use it")
        for device in devices:
            line = "{index:3}  {name} ({api}, {max_input_channels} channels, {default_samplerate:g} Hz)".format(
                **device
            )
            click.echo(line + ("  default" if device["default"] else ""))
        context.exit()


def device_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in (
        click.option("--list-devices", is_flag=True, expose_value=False, callback=_list_devices, help="And exit."),
        click.option("--channels", type=int, metavar="N", help="How many of its inputs to mix. By default, up to 2."),
        click.option("--device", metavar="NAME", help="A microphone's number, name or part of a name."),
    ):
        command = option(command)
    return command


def _named(file: str, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    with naming(file):
        yield from chunks


def _sender(
    name: str, source: Input, signal: str, frames: str, model: str | None, no_model: bool, **options: Any
) -> sba.Sender:
    chosen = None if no_model else choose_model(server_status(frames)["models"], model, signal, source)
    options |= {"signal": signal}
    channels, model = source.names or source.channels, chosen["name"] if chosen else None
    return sba.Sender(
        name, source.rate, channels, model=model, frames=frames, units=source.units, recognize=bool(chosen), **options
    )


@click.command()
@click.argument("file")
@frames_option
@key_option
@click.option("--stream", metavar="NAME", help="The stream's name. By default, the file's.")
@model_options
@click.option("--speed", type=float, metavar="X", help="1 is real time, and 0 at once. By default 1, or 0 for a pipe.")
@format_option
@input_options
@decoding_options
def send(
    file: str,
    stream: str | None,
    speed: float | None,
    form: str,
    given: dict[str, Any],
    decoding: dict[str, Any],
    **server: Any,
) -> None:
    """Stream a recording to a server, and print its final labels. The FILE '-' is standard input."""
    live = file == "-"
    check_speed(speed := float(not live) if speed is None else speed)
    if live:
        feed = pipe.read_pipe(**given)
    else:
        opened = only(open_recordings(file, **given), file)
        feed = Feed(opened.input, opened.signal, _named(file, opened.chunks))
    name = ("stdin" if live else Path(file).stem) if stream is None else stream
    with naming(pipe.NAME if live else file):
        sender = _sender(name, feed.input, feed.signal, reconnect=live, **server, **decoding)
    with sender:
        print_events(name, pour(paced(feed.chunks, feed.input.rate, speed), sender, interrupted()), form)


@click.command()
@frames_option
@key_option
@click.option("--stream", default="mic", metavar="NAME", help="The stream's name.")
@model_options
@device_options
@format_option
@decoding_options
def mic(
    stream: str, device: str | None, channels: int | None, form: str, decoding: dict[str, Any], **server: Any
) -> None:
    """Stream a microphone to a server, and print its final labels, until Ctrl-C."""
    microphone = sba.Microphone(device, channels)
    with _sender(stream, microphone.input, "audio", reconnect=True, **server, **decoding) as sender, microphone:
        stop = interrupted()
        click.echo(f"Sending {microphone.name!r} at {microphone.rate:g} Hz as {stream!r}. Ctrl-C stops.", err=True)
        print_events(stream, pour(microphone.chunks(), sender, stop), form)


@click.command()
@click.argument("model", default="english")
@device_options
@decoding_options
def listen(model: str, device: str | None, channels: int | None, decoding: dict[str, Any]) -> None:
    """Show a microphone's labels until Ctrl-C, with no server. MODEL is 'english' by default.

    In a pipe, it prints final events as JSON Lines.
    """
    microphone = sba.Microphone(device, channels)
    click.echo("Loading the model.", err=True)
    loaded = sba.load(model)
    require(loaded.signal == "audio", f"{model}: it takes {loaded.signal}, not audio")
    recognizer = recognizer_for(loaded, microphone.input, **decoding)
    warm_up(loaded)
    with microphone:
        batches = pour(microphone.chunks(), recognizer, interrupted())
        click.echo(f"Listening to {microphone.name!r} at {microphone.rate:g} Hz. Ctrl-C stops.", err=True)
        if sys.stdout.isatty():
            return show_labels(batches, microphone)
        for events in batches:
            click.echo(FORMATS["jsonl"]("mic", [event for event in events if event.final]), nl=False)
