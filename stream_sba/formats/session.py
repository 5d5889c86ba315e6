"""Recorded sessions: MCAP files of the server's own messages. docs/files.md has the layout."""

import logging
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import msgpack
import numpy as np
from mcap import records
from mcap.stream_reader import StreamReader
from mcap.writer import MCAP0_MAGIC, IndexType, Writer

from stream_sba.errors import SbaError, naming, reading, require
from stream_sba.events import Event
from stream_sba.recording import DTYPES, SIGNALS, Input, Signal

VERSION = 1
_KEY = "stream-sba"
_LARGEST_RECORD = 2**26

log = logging.getLogger(__name__)


class SessionWriter:
    """Appends each message as it comes. There are no chunks, because their index would grow in memory.

    A failed write, as on a full disk, ends the recording and is logged. `close` then raises it.
    """

    kinds = ("frames", "label", "status")
    patience = 0.25  # seconds between flushes

    def __init__(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        self.path, self.failure = path, ""
        with naming(path):
            require(overwrite or not Path(path).exists(), "it exists; choose another name, or pass --overwrite")
            self._file = Path(path).open("wb" if overwrite else "xb")  # noqa: SIM115
            self._writer = Writer(self._file, use_chunking=False, index_types=IndexType.METADATA, enable_data_crcs=True)
            self._writer.start()
            self._writer.add_metadata(_KEY, {"version": str(VERSION)})
            self._channels = {kind: self._writer.register_channel(kind, "msgpack", 0) for kind in self.kinds}
            self._writer.flush()
        self._epoch = time.time_ns() - time.monotonic_ns()  # the wall clock may jump, and the pace must not
        self._flushed, self.unsaved = time.monotonic(), False

    def write(self, kind: str, packed: bytes) -> None:
        if not self.failure:
            now, self.unsaved = self._epoch + time.monotonic_ns(), True
            try:
                self._writer.add_message(self._channels[kind], now, packed, now)
            except OSError as error:
                self._fail(error)

    def flush(self) -> None:
        """Call this every `patience` while `unsaved`. What it hands to the system outlives this process."""
        if self.unsaved and time.monotonic() - self._flushed >= self.patience:
            self._flushed, self.unsaved = time.monotonic(), False
            try:
                self._writer.flush()
            except OSError as error:
                self._fail(error)

    def close(self) -> None:
        try:
            if not self.failure:
                self._writer.finish()
                self._file.close()
        except OSError as error:
            self._fail(error)
        require(not self.failure, f"{self.path} is incomplete: {self.failure}")

    def _fail(self, error: OSError) -> None:
        self.failure, self.unsaved = error.strerror or str(error), False
        log.error("%s: %s. Recording has stopped, and what was written can be read", self.path, self.failure)
        with suppress(OSError):
            self._file.close()


@dataclass(eq=False)
class Take:
    """A stream from one opening to its end. The second take of `alice` is named `alice/2`."""

    name: str
    opening: dict[str, Any]  # the `open` map
    opened: float  # when, which tells a take from another of the same stream
    input: Input
    signal: Signal
    dtype: np.dtype[Any]
    first: int  # the first row in the session
    next: int  # the row after those read so far


# Rows, a count of missing rows, a final event, or None for the end of the take.
Item = bytes | int | Event | None


def read_session(path: str | os.PathLike[str]) -> Iterator[tuple[float, Take, Item]]:
    """What happened to each take, in flat memory, with seconds from the first message. A take starts with b""."""
    takes: dict[str, Take] = {}
    openings = Counter[str]()
    began, now = None, 0.0
    with naming(path), Path(path).open("rb") as file, reading("a recorded session"):
        for kind, nanoseconds, message in _messages(file):
            began = nanoseconds if began is None else began
            now, stream, state = (nanoseconds - began) * 1e-9, message["stream"], message.get("state")
            take = takes.get(stream)
            if state in ("opened", "running") and not (take and take.opened == message["time"]):
                if take:
                    yield now, take, None
                openings[stream] += 1
                takes[stream] = _take(f"{stream}/{openings[stream]}".removesuffix("/1"), message)
                yield now, takes[stream], b""
            elif take is None:  # it came before the recorder was told what the stream is
                continue
            elif kind == "label":
                yield now, take, Event.from_map(message)
            elif state == "closed":
                yield now, takes.pop(stream), None
            elif kind == "frames" or state in ("gap", "overrun"):
                first = message["first"] if kind == "frames" else message["from"] + message["rows"]
                require(isinstance(first, int) and first >= take.next, f"the rows of {stream!r} are out of order")
                if missing := first - take.next:
                    take.next = first
                    yield now, take, missing
                if data := message.get("data"):
                    rows, spare = divmod(len(data), take.input.channels * take.dtype.itemsize)
                    require(isinstance(data, bytes) and not spare, f"the rows of {stream!r} are damaged")
                    take.next += rows
                    yield now, take, data
    for take in takes.values():
        yield now, take, None


def _take(name: str, notice: dict[str, Any]) -> Take:
    opening, first = notice["open"], int(notice["next"])
    require(notice["signal"] in SIGNALS, f"the signal of {name!r} is unknown")
    source = Input.of(opening["rate"], opening["channels"], opening["units"])
    return Take(
        name, opening, notice["time"], source, notice["signal"], np.dtype(DTYPES[opening["dtype"]]), first, first
    )


def _messages(file: BinaryIO) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """A recorder that was killed leaves no footer, and maybe half a message.

    What is added meanwhile is left out, or a replay through the server that records the file would never end.
    """
    require(file.read(len(MCAP0_MAGIC)) == MCAP0_MAGIC, "not a recorded session: it is no MCAP file")
    size = file.seek(-len(MCAP0_MAGIC), os.SEEK_END) + len(MCAP0_MAGIC)
    finished = file.read() == MCAP0_MAGIC
    file.seek(0)
    kinds: dict[int, str] = {}
    version = None
    try:
        for record in StreamReader(file, validate_crcs=True, record_size_limit=_LARGEST_RECORD).records:
            if isinstance(record, records.Message):
                if version is None or file.tell() > size:
                    break
                yield kinds[record.channel_id], record.log_time, msgpack.unpackb(record.data)
            elif isinstance(record, records.Channel):
                kinds[record.id] = record.topic
            elif isinstance(record, records.Metadata) and record.name == _KEY:
                version = record.metadata["version"]
                require(version == str(VERSION), f"its format is version {version}: upgrade stream-sba")
    except Exception as error:
        if finished or file.tell() < size or isinstance(error, SbaError):
            raise
        log.warning("%s is still being recorded or was not closed, so its last second may be missing", file.name)
    require(version, "an MCAP file, but not a session that stream-sba recorded")
