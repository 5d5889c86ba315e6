"""Sending a recorded session through a server."""

import logging
import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from stream_sba.errors import listing, naming, require
from stream_sba.events import Event
from stream_sba.formats.session import Take, read_session
from stream_sba.live.changes import Change, Comparison
from stream_sba.live.feed import TICK, check_speed
from stream_sba.wire import protocol
from stream_sba.wire.connection import TIMEOUT, block
from stream_sba.wire.link import Link, Outgoing, server_status
from stream_sba.wire.protocol import Message, WireError

_BATCH_BYTES = 2**16  # rows that are due already go together, since a message costs more than a row

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Replay:
    """`start` and `end` are seconds of the session. `model` and `options` overrule what was recorded."""

    frames: str = protocol.FRAMES
    speed: float = 1.0
    start: float = 0.0
    end: float = math.inf
    stream: str | None = None
    model: str | None = None
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_speed(self.speed)
        require(0 <= self.start < self.end, f"cannot replay from {self.start:g} to {self.end:g} s")


@dataclass(eq=False)
class _Playing:
    outgoing: Outgoing
    events: list[Event]
    compared: bool
    data: bytearray = field(default_factory=bytearray)
    comparison: Comparison = field(default_factory=Comparison)


def replay(path: str | os.PathLike[str], how: Replay, stop: threading.Event) -> Iterator[tuple[str, Event | Change]]:
    """Each stream's final events and its changes from the recorded ones, which are also summed up in the log."""
    served = server_status(how.frames)["models"]
    names = [model["name"] for model in served]
    require(how.model in (None, *names), f"no model {how.model!r}; this server has {listing(names, 50) or 'none'}")
    with closing(Link(how.frames)) as link:
        block(link.establish(TIMEOUT))
        yield from _Player(link, served, how).play(path, stop)


class _Player:
    def __init__(self, link: Link, served: list[Message], how: Replay) -> None:
        self._link, self._served, self._how = link, served, how
        self._playing: dict[Take, _Playing] = {}
        self._expected = self._recognized = False

    def play(self, path: str | os.PathLike[str], stop: threading.Event) -> Iterator[tuple[str, Event | Change]]:
        how, began, now = self._how, None, 0.0
        for now, take, item in read_session(path):
            if now > how.end or stop.is_set():
                break
            if now < how.start or how.stream not in (None, take.name, take.opening["stream"]):
                continue
            playing = self._playing.get(take)
            if playing is None:
                if not isinstance(item, bytes):
                    continue
                with naming(f"{path}, stream {take.name!r}"):
                    playing = self._playing[take] = self._open(take, len(item))
            if isinstance(item, Event):
                playing.comparison.recorded += [item] if playing.compared else []
                continue
            if began is None:
                began = time.monotonic() - (now - how.start) / (how.speed or math.inf)
            while how.speed and not stop.is_set() and began + (now - how.start) / how.speed > time.monotonic():
                yield from self._send_all()
                time.sleep(max(0, min(TICK, began + (now - how.start) / how.speed - time.monotonic())))
            if isinstance(item, bytes):
                playing.data += item
                if len(playing.data) >= _BATCH_BYTES:
                    yield from self._send_all()
            elif item is None:
                yield from self._close(take)
            else:
                yield from self._send_all()
                playing.outgoing.skip(item)
        for take in list(self._playing):
            yield from self._close(take)
        which = "" if how.stream is None else f" of {how.stream!r}"
        require(began or stop.is_set(), f"{path}: no frames{which} between {how.start:g} and {min(now, how.end):g} s")
        models = f"the model {how.model!r}" if how.model else "any of the server's models"
        require(self._recognized or not self._expected, f"{path}: none of its streams suits {models}")

    def _open(self, take: Take, size: int) -> _Playing:
        """On the first model that takes it: the one asked for, the recorded one, another of its kind, or none.

        `size` bytes of the take have just been read.
        """
        wanted, recorded = self._how.model, take.opening["model"]
        names = [model["name"] for model in self._served if (model["signal"] == "audio") == (take.signal == "audio")]
        first = take.next - size // (take.input.channels * take.dtype.itemsize)
        opening, events = take.opening | self._how.options | {"first": first, "signal": take.signal}, list[Event]()
        for name in [*sorted(names, key=lambda name: (name != wanted, name != recorded)), None]:
            outgoing = Outgoing(self._link, opening | {"model": name}, events)
            try:
                block(outgoing.open())
                break
            except WireError as error:
                if error.code != "wrong_input" or name is None:
                    raise
                log.warning("%r does not suit the model %r: %s", take.name, name, error)
        if name != recorded or wanted not in (None, name):
            log.info("%r: recorded on model %s, replaying on %s", take.name, recorded or "(none)", name or "(none)")
        self._recognized |= name is not None and wanted in (None, name)
        self._expected |= bool(wanted or recorded)
        return _Playing(outgoing, events, compared=bool(name and recorded))

    def _send_all(self) -> Iterator[tuple[str, Event | Change]]:
        for playing in self._playing.values():
            if playing.data:
                block(playing.outgoing.push(bytes(playing.data)))
                playing.data.clear()
        block(self._link.catch_up())
        for take, playing in self._playing.items():
            if playing.events:
                yield from _report(take, playing)

    def _close(self, take: Take) -> Iterator[tuple[str, Event | Change]]:
        yield from self._send_all()
        playing = self._playing.pop(take)
        block(playing.outgoing.close())
        yield from _report(take, playing)
        log.info("%r: %s", take.name, playing.comparison.summary())


def _report(take: Take, playing: _Playing) -> Iterator[tuple[str, Event | Change]]:
    events, playing.events[:] = playing.events.copy(), []
    if playing.compared:
        playing.comparison.replayed += events
    yield from ((take.opening["stream"], event) for event in events)
    yield from ((take.opening["stream"], change) for change in playing.comparison.changes())
