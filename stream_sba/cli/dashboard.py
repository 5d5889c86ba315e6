"""The `dashboard` command."""

import os
import socket
import subprocess
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click
lazy from aiohttp import web

from stream_sba.cli.options import frames_option, key_option, labels_option
from stream_sba.errors import SbaError, naming
lazy from stream_sba.dashboard.gateway import Gateway
lazy from stream_sba.wire.keys import Secured
lazy from stream_sba.wire.link import server_status


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=5872, metavar="N", help="On loopback. 0 is any.")
@click.option("--folder", type=Path, default="lessons", metavar="FOLDER", help="For examples and taught models.")
@click.option("--browser/--no-browser", default=True, help="Whether to open the page.")
@frames_option
@labels_option
@key_option
def dashboard(port: int, folder: Path, browser: bool, frames: str, labels: str) -> None:
    """Watch and teach live streams in a browser. It starts a server if none is running."""
    with naming(f"cannot offer the page on port {port}"):
        listener = socket.create_server(("127.0.0.1", port))
    with listener, _server(frames, labels):
        if sys.platform != "win32":
            os.nice(10)  # the server comes first
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        app = Gateway(frames, labels, folder).app

        def ready(_: str) -> None:
            click.echo(f"The dashboard is at {address} and keeps examples in {folder}. Ctrl-C stops.", err=True)
            if browser:
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

        web.run_app(app, sock=listener, print=ready, access_log=None, shutdown_timeout=0.2, handler_cancellation=True)


@contextmanager
def _server(frames: str, labels: str) -> Iterator[None]:
    """One of our own, in another process so that training never holds it up, unless one answers already."""

    def answers() -> bool:
        with suppress(SbaError):
            return bool(server_status(frames, 0.3))
        return False

    if isinstance(frames, Secured) or answers():
        yield
        return
    with subprocess.Popen([sys.executable, "-m", "stream_sba", "serve", "--frames", frames, "--labels", labels]) as own:
        try:
            while not answers():
                if own.poll() is not None:
                    raise SbaError(f"no server answers at {frames}, and none could be started there")
            yield
        finally:
            own.terminate()
