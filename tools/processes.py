"""Commands with their time and memory, and a Dask cluster on loopback. For tests and benchmarks."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

COMMAND = [sys.executable, "-m", "stream_sba"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # resident, at the peak


def cost(*arguments: object, command: list[str] = COMMAND, **options: object) -> Cost:
    """On Linux. The peak is read from /proc, since `wait4` would count this process's own memory too."""
    began, peak = time.perf_counter(), 0.0
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(
            [*command, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=log, **options
        ) as run:
            while run.poll() is None:
                words = Path(f"/proc/{run.pid}/status").read_text().split()
                peak = int(words[words.index("VmHWM:") + 1]) * 1024 / 1e6 if "VmHWM:" in words else peak
                time.sleep(min(0.1, 0.002 + (time.perf_counter() - began) / 200))
        log.seek(0)
        assert run.returncode == 0, log.read()
    return Cost(time.perf_counter() - began, peak)


def run_parts(description: str, *parts: Callable[[Path, Path], None]) -> None:
    """A benchmark's command line. Each part gets the folder of data, and a scratch folder."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(named))
    arguments = parser.parse_args()
    for name in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch:
            named[name](arguments.data, Path(scratch))


class Loopback(NamedTuple):
    address: str
    workers: dict[str, psutil.Popen]  # by name


@contextmanager
def dask_cluster() -> Iterator[Loopback]:
    """A `dask scheduler` and two `dask worker`s, in a working folder of their own."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:

        def start(*arguments: str) -> psutil.Popen:
            private = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
            command = [sys.executable, "-m", "dask", *arguments, *private]
            process = stack.enter_context(psutil.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(lambda: process.poll() is None and process.kill())
            return process

        scheduler = start("scheduler", "--port", "0", "--scheduler-file", "address.json")
        while not ((file := Path(folder) / "address.json").exists() and file.read_text().endswith("}")):
            assert scheduler.poll() is None, "the scheduler did not start"
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        workers = {name: start("worker", address, "--name", name, "--nthreads", "1", "--no-nanny") for name in "ab"}
        yield Loopback(address, workers)
