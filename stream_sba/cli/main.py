"""The `stream-sba` command. Its modules import lazily, so that `--help` is quick."""

import logging
from typing import Any

import click

from stream_sba.cli import bridges, dashboard, judging, offline, operating, serving, sessions, sources
from stream_sba.cli.running import discard_output
from stream_sba.errors import SbaError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            return discard_output()  # the reader has all that it wants, as with `| head`
        except (SbaError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_Commands,
    commands=[
        *(
            serving.demo,
            dashboard.dashboard,
            offline.train,
            offline.recognize,
            offline.align,
            offline.weights,
            judging.evaluate,
            judging.inspect,
        ),
        *(serving.serve, serving.subscribe, operating.status, operating.reload, operating.keys),
        *(sources.listen, sources.mic, sources.send, bridges.bridge, sessions.record, sessions.replay, sessions.export),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="stream-sba")
def main() -> None:
    """Train a recognizer on labelled audio or motion, and get its labels live.

    New here? Try 'stream-sba demo'.
    """
    logging.basicConfig(format="%(message)s")
    logging.getLogger("stream_sba").setLevel(logging.INFO)
