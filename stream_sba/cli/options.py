"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _together(*options: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


input_options = _together(
    click.option("--rate", type=float, metavar="HZ", help="Rows a second, for a file that does not say."),
    click.option("--channels", type=int, metavar="N", help="Refuse a file with another number of channels."),
    click.option("--units", metavar="U", help="Of points, for a file that does not say: m, cm, mm or in."),
)
decoding_options = _together(
    click.option("--lag", type=float, metavar="SECONDS", help="Wait this long before a segment is final."),
    click.option("--window", type=float, metavar="SECONDS", help="One label for each window (one-label models)."),
)
