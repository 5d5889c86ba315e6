"""Commands that look at a model: evaluate, inspect."""

import json
from pathlib import Path
from typing import Any

import click

import stream_sba as sba
from stream_sba.cli.options import cluster_option, judging_options, training_options
from stream_sba.errors import listing, require
from stream_sba.formats.transcripts import printable
lazy from stream_sba.formats.model_file import locate

_SIZES = {"trees": "{} trees", "stumps": "{} stumps an ensemble", "gaussians": "up to {} Gaussians a state"}


def size_in_words(notes: dict[str, Any]) -> str:
    return ", ".join(words.format(notes[key]) for key, words in _SIZES.items() if key in notes)


@click.command()
@click.argument("paths", nargs=-1, metavar="MODEL MANIFEST")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with errors as fractions.")
@click.option("--report", metavar="FILE.html", help="Write a page of the errors in detail.")
@judging_options
@click.option("--cross-validate", is_flag=True, help="Give no MODEL: train without each group in turn, and test on it.")
@click.option("--folds", type=int, metavar="N", help="Train at most this many times; 10 by default.")
@training_options
@cluster_option
def evaluate(
    paths: tuple[str, ...],
    as_json: bool,
    report: str | None,
    decoding: dict[str, Any],
    cross_validate: bool,
    folds: int | None,
    training: dict[str, Any],
    cluster: str | None,
) -> None:
    """Measure a model's errors on the recordings that a manifest lists."""
    require(len(paths) == 2 - cross_validate, "give a MODEL and a MANIFEST, or with --cross-validate only a MANIFEST")
    training |= {} if folds is None else {"folds": folds}
    require(cross_validate or not training, "--folds and the options of training need --cross-validate")
    decoding |= {"cluster": cluster}
    result: dict[str, Any]
    if cross_validate:
        result = sba.cross_validate(paths[0], report=report, **decoding, **training)
    else:
        result = sba.evaluate(sba.load(paths[0]), paths[1], report=report, title=Path(paths[0]).stem, **decoding)
    if as_json:
        return click.echo(json.dumps(result))
    click.echo(
        "{recordings} recordings, {segments} segments, {seconds:.0f} labelled seconds\n"
        "segment error     {segment_error:6.1%}  wrong class, given the boundaries\n"
        "label error rate  {label_error_rate:6.1%}  edits per true label, in free decoding\n"
        "frame error       {frame_error:6.1%}  time with the wrong label, in free decoding\n"
        "rejected          {rejected:6.1%}  given no label".format(**result)
    )
    groups: Any = result.get("groups", {})
    for name, found in groups.items():
        click.echo(f"  {found['segment_error']:6.1%} of {found['segments']} segments wrong in {printable(name)}")


@click.command()
@click.argument("model")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, which lists every feature.")
@click.option("--top", type=click.IntRange(1), default=3, metavar="N", help="Features for each class and state.")
def inspect(model: str, as_json: bool, top: int) -> None:
    """Show what a model takes, and which features each class and state relies on."""
    found = sba.inspect(sba.load(model), top)
    found["bytes"] = locate(model).stat().st_size
    if as_json:
        return click.echo(json.dumps(found))
    source, delay, notes = found["input"], found["delay"], found["training"]
    channels = source["channels"]
    columns = f"{channels} channels" if isinstance(channels, int) else f"{len(channels)} channels: {listing(channels)}"
    motion = (
        f"{source['signal']} at {source['rate']:g} Hz{' in ' + source['units'] if source['units'] else ''}, {columns}"
    )
    lines = [
        f"{model}: {found['kind']}, by the method {notes.get('method')!r}",
        f"input    {'audio, at any usual rate' if source['signal'] == 'audio' else motion}",
        f"classes  {len(found['labels'])}, with {found['states']} states",
        f"rejects  {'input that is none of the classes' if found['rejects'] else 'nothing'}",
        f"delay    it looks {1000 * delay['lookahead']:.0f} ms ahead, and a label is final {delay['lag']:g} s later",
        f"size     {found['bytes'] / 1e6:.2f} MB, {len(found['features'])} features, {size_in_words(notes)}".rstrip(
            ", "
        ),
    ]

    def section(heading: str, features: list[dict[str, Any]], indent: int = 0) -> None:
        lines.append(" " * indent + heading)
        lines.extend(f"{' ' * indent}  {feature['share']:6.1%}  {feature['name']}" for feature in features)

    lines.append("")
    section("All classes, by each feature's share of the scores", found["features"][: 3 * top])
    for entry in found["classes"]:
        lines.append("")
        section(f"{entry['label']} ({entry['states']} state{'s' * (entry['states'] > 1)})", entry["features"])
        for i, features in enumerate(entry["by_state"], 1):
            section(f"state {i}", features, 4)
    click.echo("\n".join(map(printable, lines)))
