"""Commands that work on files: train, recognize, evaluate."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import stream_sba as sba
from stream_sba.cli.options import decoding_options, input_options
from stream_sba.errors import SbaError, naming, require
from stream_sba.formats.transcripts import FORMATS, HEADERS, ONE_RECORDING
from stream_sba.recording import SIGNALS
from stream_sba.training.settings import METHODS, Training

if TYPE_CHECKING:
    from stream_sba.recording import Signal


@click.command()
@click.argument("manifest")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--method", type=click.Choice(METHODS), default=Training.method, help="'hmm' is the baseline.")
@click.option("--signal", type=click.Choice(SIGNALS), help="By default, from the manifest or the files.")
@click.option("--seed", type=int, default=Training.seed, help="The same seed gives the same model.")
@click.option("--max-trees", type=int, default=Training.max_trees, help="Fewer make a smaller, faster model.")
def train(manifest: str, output: str, **options: Any) -> None:
    """Train a model on the recordings that a CSV manifest lists."""
    from stream_sba.formats.model_file import is_model_file

    target = Path(output)
    with naming(output):  # now, not after the training
        require(os.access(target.parent, os.W_OK), "its folder does not exist or cannot be written to")
        free = not target.exists() or target.stat().st_size == 0 or target.suffix == ".sba" or is_model_file(target)
        require(free and not target.is_dir(), "it exists and is not a model, so it is left as it is")
    model = sba.train(manifest, progress=True, **options)
    model.save(target)
    notes = model.training
    size = f"{notes['trees']} trees" if "trees" in notes else f"up to {notes['gaussians']} Gaussians a state"
    click.echo(f"Wrote {output}: {len(model.labels)} labels, {len(model.pool.features)} features, {size}.", err=True)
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
def recognize(
    model: str, files: tuple[str, ...], form: str, lag: float | None, window: float | None, **given: Any
) -> None:
    """Print the labels of recordings. MODEL is a file, or 'english'."""
    from stream_sba.recognition import recognizer

    require(len(files) == 1 or form not in ONE_RECORDING, f"the {form} format holds one recording, so give one file")
    loaded = sba.load(model)
    signal: Signal | None = "audio" if loaded.signal == "audio" else None
    header, failed = HEADERS.get(form, ""), False
    for file in files:
        try:
            recording = sba.read_recording(file, signal=signal, **given)
            with naming(file):
                events = recognizer.recognize(loaded, recording, lag, window)
                require(events or window is None, f"it lasts {recording.seconds:g} s, less than one window")
        except SbaError as error:
            click.ClickException(str(error)).show()
            failed = True
        else:
            click.echo(header + FORMATS[form](file, events), nl=False)
            header = ""
    if failed:
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("model")
@click.argument("manifest")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with errors as fractions.")
@decoding_options
def evaluate(model: str, manifest: str, as_json: bool, lag: float | None, window: float | None) -> None:
    """Measure a model's errors on the recordings that a manifest lists."""
    result = sba.evaluate(sba.load(model), manifest, lag=lag, window=window)
    click.echo(
        json.dumps(result)
        if as_json
        else "{recordings} recordings, {segments} segments, {seconds:.0f} labelled seconds\n"
        "segment error     {segment_error:6.1%}  wrong class, given the boundaries\n"
        "label error rate  {label_error_rate:6.1%}  edits per true label, in free decoding\n"
        "frame error       {frame_error:6.1%}  time with the wrong label, in free decoding\n"
        "rejected          {rejected:6.1%}  given no label".format(**result)
    )
