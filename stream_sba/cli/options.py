"""Options that several commands share."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from stream_sba.label_sets import LABEL_SETS
from stream_sba.recording import DTYPES, SIGNALS, check_axis
from stream_sba.training.settings import METHODS, Training
from stream_sba.wire.protocol import FRAMES, LABELS
lazy from stream_sba.wire.keys import Secured

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _together(*options: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _gathered(name: str, keys: tuple[str, ...], *options: Decorator) -> Decorator:
    """Options that reach the command as one map, of those that were given."""

    def gather(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def gathering(**values: Any) -> Any:
            given = {key: value for key in keys if (value := values.pop(key)) is not None}
            return command(**values, **{name: given})

        return gathering

    return _together(*options, gather)


frames_option = click.option("--frames", default=FRAMES, metavar="ENDPOINT", help="Where the server takes frames.")
labels_option = click.option("--labels", default=LABELS, metavar="ENDPOINT", help="Where the server publishes labels.")


def _secured(command: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(command)
    def securing(key: str | None, **values: Any) -> Any:
        return command(
            **values | {end: Secured(values[end], key) for end in ("frames", "labels") if key and end in values}
        )

    return securing


key_option = _together(
    click.option("--key", metavar="FILE", envvar="STREAM_SBA_KEY", help="This client's, for a server that has keys."),
    _secured,
)
cluster_option = click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler, whose workers share the job.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace what exists under the same name.")
units_option = _together(
    click.option(
        "--units", metavar="U", help="Of points: m, cm, mm or in. By default, from the input or the body's size."
    ),
    click.option(
        "--up",
        metavar="AXIS",
        expose_value=False,
        callback=lambda _, __, up: check_axis(up),
        help="The vertical axis. No feature depends on it.",
    ),
)
format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["text", "jsonl"]),
    default=lambda: "text" if sys.stdout.isatty() else "jsonl",
    show_default="text on a terminal, otherwise jsonl",
)
model_options = _together(
    click.option("--model", metavar="NAME", help="Needed when several served models could take the input."),
    click.option("--no-model", is_flag=True, help="Recognize nothing: the stream is only to be recorded."),
)
input_options = _gathered(
    "given",
    ("rate", "channels", "dtype", "units"),
    click.option("--rate", type=float, metavar="HZ", help="Rows a second, for input that does not say."),
    click.option("--channels", type=int, metavar="N", help="Of raw samples. Other input must have this many."),
    click.option("--dtype", type=click.Choice(list(DTYPES)), help="The input is raw samples of this type."),
    units_option,
)
training_options = _gathered(
    "training",
    ("method", "signal", "seed", "max_trees", "gaussians", "background"),
    click.option("--method", type=click.Choice(METHODS), help=f"By default, {Training.method}. 'hmm' is the baseline."),
    click.option("--signal", type=click.Choice(SIGNALS), help="By default, from the manifest or the files."),
    click.option("--seed", type=int, metavar="N", help="The same seed gives the same model."),
    click.option("--max-trees", type=int, metavar="N", help=f"{Training.max_trees} by default. Fewer are faster."),
    click.option("--gaussians", type=int, metavar="N", help="In each state. By default, validation chooses."),
    click.option(
        "--background/--no-background",
        default=None,
        help="Learn unlabelled time as a null label. By default, where it differs from the labels.",
    ),
)
_decoding = _together(
    click.option("--lag", type=float, metavar="SECONDS", help="Wait this long before a segment is final."),
    click.option("--window", type=float, metavar="SECONDS", help="One label for each window (one-label models)."),
    click.option(
        "--reject/--no-reject", default=None, help="By default, input that is none of the classes gets no label."
    ),
)
label_set_option = click.option(
    "--label-set", type=click.Choice(list(LABEL_SETS)), help="Mouth shapes or IPA, in place of ARPAbet phonemes."
)
judging_options = _gathered("decoding", ("lag", "window", "reject"), _decoding)
decoding_options = _gathered("decoding", ("lag", "window", "reject", "label_set"), _decoding, label_set_option)
