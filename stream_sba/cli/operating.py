"""Looking after a server: status, reload, keys."""

import json
from datetime import timedelta
from pathlib import Path

import click

from stream_sba.cli.options import frames_option, key_option
from stream_sba.wire.protocol import Message
lazy from stream_sba.wire.keys import make_keys
lazy from stream_sba.wire.link import ask, server_status

_COUNTS = ("rows", "lost", "dropped", "repeated", "events")
_HEADINGS = ("stream", "model", "label", "rate", "rows/s", "delay, ms", *_COUNTS)


@click.command()
@frames_option
@key_option
@click.option("--json", "as_json", is_flag=True, help="Print the server's whole answer.")
def status(frames: str, as_json: bool) -> None:
    """Show a server's models and streams, with their rates, delays and losses."""
    found = server_status(frames)
    if as_json:
        return click.echo(json.dumps(found))
    totals, uptime = found["totals"], timedelta(seconds=round(found["uptime"]))
    click.echo(f"Up for {uptime}: {totals['rows']:,} rows, {totals['lost']:,} lost, {totals['events']:,} events")
    for model in found["models"]:
        click.echo(
            f"Model {model['name']}, version {model['version']}: {len(model['labels'])} labels of {model['signal']}"
        )
    if not found["streams"]:
        return click.echo("No stream is open.")
    table = [_HEADINGS, *map(_cells, found["streams"])]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        click.echo("  ".join(f"{cell:{'<>'[i > 2]}{widths[i]}}" for i, cell in enumerate(row)))
    return None


def _cells(stream: Message) -> tuple[str, ...]:
    """Names are shown escaped, so that none can steer the terminal."""
    names = (repr(stream[key] or "-")[1:-1] for key in ("stream", "model", "label"))
    counts = (f"{stream[key]:,}" for key in _COUNTS)
    return *names, f"{stream['rate']:g}", f"{stream['pace']:,.0f}", f"{1000 * stream['delay']:.1f}", *counts


@click.command()
@click.argument("model")
@frames_option
@key_option
def reload(model: str, frames: str) -> None:
    """Make a server read a model's file again. Open streams stay on the old version."""
    found = ask(frames, {"type": "reload", "model": model})
    click.echo(f"New streams get version {found['version']} of {model}, with {len(found['labels'])} labels.")


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("clients", nargs=-1, required=True, metavar="CLIENT...")
def keys(folder: Path, clients: tuple[str, ...]) -> None:
    """Make keys for serving other machines: the server's once, and one for each new CLIENT."""
    for file in make_keys(folder, clients):
        click.echo(f"Move {file} to that client, and pass it there as --key.")
    click.echo(f"Serve with --keys {folder}. To shut a client out, delete its file in {folder / 'allowed'}.")
