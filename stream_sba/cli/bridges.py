"""The commands that connect other programs to a server: bridge osc, bridge lsl."""

import threading
from contextlib import ExitStack, closing
from typing import Any

import click

from stream_sba.cli.options import (
    decoding_options,
    format_option,
    frames_option,
    key_option,
    labels_option,
    model_options,
    units_option,
)
from stream_sba.cli.running import interrupted, print_events
lazy from stream_sba.live.bridge import Inflow, forwarding
lazy from stream_sba.live.lsl import KINDS as LSL_KINDS
lazy from stream_sba.live.lsl import LslIn, LslOut, find_source
lazy from stream_sba.live.osc import KINDS as OSC_KINDS
lazy from stream_sba.live.osc import OscIn, OscOut

no_input_option = click.option(
    "--no-input", is_flag=True, help="Only send out the labels of --stream, such as a microphone's."
)


def _sleep_until(stop: threading.Event) -> None:
    while not stop.wait(0.1):  # Windows delivers no signal to an endless wait
        pass


@click.group()
def bridge() -> None:
    """Connect programs that speak OSC or LSL to a server, both ways."""


@bridge.command()
@click.option("--listen", default="6448", metavar="[HOST:]PORT", help="0.0.0.0:PORT lets other devices send too.")
@click.option("--input-address", default="/wek/inputs", metavar="ADDRESS", help="Each message to it is one row.")
@click.option("--send-to", default="12000", metavar="[HOST:]PORT", help="Where labels go.")
@click.option("--output-address", default="/wek/outputs", metavar="ADDRESS", help="Gets the class's number.")
@click.option("--rate", type=float, metavar="HZ", help="The sender's rate, if it keeps to one.")
@units_option
@no_input_option
@frames_option
@labels_option
@key_option
@click.option("--stream", default="osc", metavar="NAME", help="The stream's name.")
@model_options
@format_option
@decoding_options
def osc(stream: str, form: str, decoding: dict[str, Any], **o: Any) -> None:
    """Take rows and give labels by Open Sound Control, as Wekinator does, until Ctrl-C."""
    with ExitStack() as stack:
        out = stack.enter_context(closing(OscOut(o["send_to"], o["output_address"])))
        stack.enter_context(forwarding(o["labels"], stream, OSC_KINDS, out))
        stop = interrupted()
        if o["no_input"]:
            click.echo(f"Ready: labels of {stream!r} go to {o['send_to']}", err=True)
            return _sleep_until(stop)
        inflow = Inflow(stream, o["frames"], o["model"], not o["no_model"], decoding)
        port = stack.enter_context(closing(OscIn(o["listen"], o["input_address"], o["rate"], o["units"])))
        click.echo(f"Ready: {o['input_address']} in at {port.endpoint} and labels out to {o['send_to']}", err=True)
        print_events(stream, inflow.run(port, stop), form)


@bridge.command()
@click.option("--source", metavar="NAME", help="The LSL stream to take. By default, the only one of numbers.")
@click.option("--markers", default="stream-sba", metavar="NAME", help="The LSL stream of labels to offer.")
@units_option
@no_input_option
@frames_option
@labels_option
@key_option
@click.option("--stream", default="lsl", metavar="NAME", help="The stream's name on the server.")
@model_options
@format_option
@decoding_options
def lsl(stream: str, form: str, decoding: dict[str, Any], **o: Any) -> None:
    """Take rows and give labels by Lab Streaming Layer, until Ctrl-C."""
    inflow = Inflow(stream, o["frames"], o["model"], not o["no_model"], decoding)
    with forwarding(o["labels"], stream, LSL_KINDS, LslOut(o["markers"], lambda: inflow.offset)):
        stop = interrupted()
        click.echo(f"Labels of {stream!r} go to the LSL marker stream {o['markers']!r}", err=True)
        if o["no_input"]:
            return _sleep_until(stop)
        while not stop.is_set():
            click.echo(f"Looking for {repr(o['source']) if o['source'] else 'an LSL stream of numbers'}", err=True)
            if found := find_source(o["source"], stop):
                with closing(LslIn(found, o["units"])) as port:
                    click.echo(f"Ready: taking the LSL stream {port.name!r}", err=True)
                    print_events(stream, inflow.run(port, stop), form)
