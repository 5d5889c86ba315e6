"""Commands that work on files: train, recognize, align, weights."""

import os
import signal
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import click

import stream_sba as sba
from stream_sba.cli.judging import size_in_words
from stream_sba.cli.options import cluster_option, decoding_options, input_options, label_set_option, training_options
from stream_sba.cli.running import interrupted
from stream_sba.errors import SbaError, naming, require
from stream_sba.formats.transcripts import FORMATS, HEADERS, ONE_RECORDING
from stream_sba.label_sets import LABEL_SETS, members
lazy from stream_sba.cluster import executor_for
lazy from stream_sba.formats.model_file import is_model_file
lazy from stream_sba.live import pipe
lazy from stream_sba.live.feed import pour
lazy from stream_sba.recognition import recognizer
lazy from stream_sba.recognition.recognizer import recognizer_for, warm_up
lazy from stream_sba.transcribing import Transcriber


@click.command()
@click.argument("manifest")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@training_options
@click.option("--memory", type=float, metavar="GB", help="Past this, work from disk. Half the machine's by default.")
@cluster_option
def train(manifest: str, output: str, training: dict[str, Any], **where: Any) -> None:
    """Train a model on the recordings that a CSV manifest lists, or that a folder holds.

    After an interruption, the same command goes on from MODEL.checkpoint.
    """
    target = Path(output)
    with naming(output):  # now, not after the training
        require(os.access(target.parent, os.W_OK), "its folder does not exist or cannot be written to")
        free = not target.exists() or target.stat().st_size == 0 or target.suffix == ".sba" or is_model_file(target)
        require(free and not target.is_dir(), "it exists and is not a model, so it is left as it is")
    model = sba.train(manifest, progress=True, checkpoint=f"{target}.checkpoint", **training, **where)
    model.save(target)
    notes = model.training
    click.echo(
        f"Wrote {output}: {len(model.labels)} labels, {len(model.pool.features)} features, {size_in_words(notes)}.",
        err=True,
    )
    if "validation_error" in notes:
        unit = "segments" if model.timed else "seconds"
        click.echo(f"In validation, {notes['validation_error']:.1%} of the held-out {unit} were wrong.", err=True)
    else:
        click.echo("Nothing could be held out without losing a label, so the model was not validated.", err=True)


@click.command()
@click.argument("model")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--format", "form", type=click.Choice(list(FORMATS)), default="jsonl", help="How events are written.")
@input_options
@decoding_options
@cluster_option
def recognize(
    model: str, files: tuple[str, ...], form: str, given: dict[str, Any], decoding: dict[str, Any], cluster: str | None
) -> None:
    """Print the labels of recordings. MODEL is a file, or 'english'. The FILE '-' is standard input."""
    require(len(files) == 1 or form not in ONE_RECORDING, f"the {form} format holds one recording, so give one file")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or Ctrl-C would wait for the threads to finish their files
    loaded = sba.load(model)
    given = given | {"signal": "audio" if loaded.signal == "audio" else None}
    decoding["label_set"] = _label_set(form, decoding.get("label_set"))
    transcriber, header, failed = Transcriber(loaded, form, given, decoding), HEADERS.get(form, ""), False
    with executor_for(cluster) as executor:
        for piped, names in groupby(files, "-".__eq__):
            for piece in _piped(transcriber) if piped else transcriber.all(list(names), executor):
                if isinstance(piece, SbaError):
                    click.ClickException(str(piece)).show()
                    failed = True
                elif piece:
                    click.echo(header + piece, nl=False)
                    header = ""
    if failed:
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("model")
@click.argument("file")
@click.argument("labels", nargs=-1, required=True, metavar="LABEL...")
@click.option("--format", "form", type=click.Choice(list(FORMATS)), default="textgrid", help="How events are written.")
@input_options
@label_set_option
def align(
    model: str, file: str, labels: tuple[str, ...], form: str, label_set: str | None, given: dict[str, Any]
) -> None:
    """Find when each of a recording's known labels begins and ends. The LABEL '-' reads them from standard input."""
    loaded = sba.load(model)
    recording = sba.read_recording(file, signal="audio" if loaded.signal == "audio" else None, **given)
    if labels == ("-",):
        labels = tuple(sys.stdin.buffer.read().decode("utf-8-sig", "replace").split())
    words = [word for label in labels for word in ([label] if label in loaded.labels else label.split())]
    events = sba.align(loaded, recording, words, label_set=_label_set(form, label_set))
    click.echo(HEADERS.get(form, "") + FORMATS[form](file, events), nl=False)


@click.command()
@click.argument("model")
@click.argument("file")
@click.option("--label-set", type=click.Choice(list(LABEL_SETS)), default="oculus", help="The shapes to weigh.")
@click.option("--fps", type=click.FloatRange(1, 1000), default=60, metavar="HZ", help="Rows a second.")
@input_options
def weights(model: str, file: str, label_set: str, fps: float, given: dict[str, Any]) -> None:
    """Print a CSV of smooth mouth-shape weights for each frame of an animation."""
    loaded = sba.load(model)
    recording = sba.read_recording(file, signal="audio" if loaded.signal == "audio" else None, **given)
    with naming(file):
        rows = recognizer.weights(loaded, recording, label_set, fps).tolist()
    lines = (",".join(f"{value:.4f}" for value in (i / fps, *row)) for i, row in enumerate(rows))
    click.echo("\n".join([",".join(["time", *members(label_set)]), *lines]))


def _label_set(form: str, chosen: str | None) -> str | None:
    implied = "rhubarb" if form.startswith("rhubarb") else chosen
    require(chosen in (None, implied), f"the {form} format holds Rhubarb's shapes, not those of {chosen}")
    return implied


def _piped(job: Transcriber) -> Iterator[str | SbaError]:
    warm_up(job.model)
    try:
        feed = pipe.read_pipe(**job.given)
        with naming(pipe.NAME):
            target = recognizer_for(job.model, feed.input, **job.decoding)
        yield from job.text(
            "-", ([e for e in events if e.final] for events in pour(feed.chunks, target, interrupted()))
        )
    except SbaError as error:
        yield error
