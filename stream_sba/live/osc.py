"""Open Sound Control, as Wekinator speaks it."""

import logging
import socket
import time
from collections import deque
from contextlib import suppress

import numpy as np

from stream_sba.errors import SbaError, naming, needing, require
from stream_sba.live.bridge import Arrival
from stream_sba.wire.subscriber import Published

with needing("python-osc", "osc"):
    from pythonosc.osc_message_builder import OscMessageBuilder
    from pythonosc.osc_packet import OscPacket

KINDS = ("label", "partial", "scores")
_LARGEST_DATAGRAM = 2**16
_MOST_COMPLAINTS = 8

log = logging.getLogger(__name__)


def _address(text: str) -> tuple[str, int]:
    """`PORT` is on this machine."""
    host, _, port = text.rpartition(":")
    require(port.isdecimal() and int(port) < 2**16, "expected PORT or HOST:PORT")
    return socket.gethostbyname(host or "127.0.0.1"), int(port)


class OscIn:
    """Each message at `address` is one row."""

    names: tuple[str, ...] | None = None
    ended = False

    def __init__(self, listen: str, address: str, rate: float | None, units: str | None) -> None:
        self.rate, self.units, self._address = rate, units, address
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._waiting = deque[Arrival]()
        self._complaints: set[str] = set()
        try:
            with naming(f"cannot listen for OSC at {listen}"):
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
                self._socket.bind(_address(listen))
        except SbaError:
            self.close()
            raise
        self.endpoint = "{}:{}".format(*self._socket.getsockname())

    def close(self) -> None:
        self._socket.close()

    def read(self, timeout: float) -> Arrival | None:
        if not self._waiting:
            self._socket.settimeout(timeout)
            with suppress(TimeoutError, BlockingIOError):
                self._take(self._socket.recv(_LARGEST_DATAGRAM))
        return self._waiting.popleft() if self._waiting else None

    def _take(self, datagram: bytes) -> None:
        now = time.monotonic()
        try:
            messages = [timed.message for timed in OscPacket(datagram).messages]
        except Exception:  # the parser meets damage with several kinds
            return self._complain("ignoring packets that are not OSC")
        for message in messages:
            values = message.params
            if message.address != self._address:
                self._complain(f"ignoring OSC messages to {message.address[:80]!r}; rows go to {self._address!r}")
            elif not values or not all(isinstance(value, int | float) for value in values):
                self._complain(f"ignoring messages to {self._address!r} that do not hold just numbers")
            else:
                self._waiting.append(([now], np.array([values], np.float32)))

    def _complain(self, text: str) -> None:
        if text not in self._complaints and len(self._complaints) < _MOST_COMPLAINTS:
            self._complaints.add(text)
            log.warning("%s", text)


class OscOut:
    """Like Wekinator's classifier, it answers each input with the number of the current class, as one float."""

    def __init__(self, destination: str, address: str) -> None:
        require(address.startswith("/"), f"an OSC address starts with '/', unlike {address!r}")
        with naming(f"cannot send OSC to {destination}"):
            self._destination, self._address = _address(destination), address
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._numbers: dict[str | None, float] = {}
        self._current: float | None = None
        self._leading = "partial"

    def close(self) -> None:
        self._socket.close()

    def __call__(self, published: Published) -> None:
        kind, message, _ = published
        if labels := message.get("labels"):
            numbered = all(label.isdecimal() for label in labels)  # classes named 1, 2, 3 keep their numbers
            numbers = {label: float(label if numbered else i) for i, label in enumerate(labels, 1)}
            if numbers != self._numbers:
                log.info("Classes: %s", ", ".join(f"{number:g} is {label!r}" for label, number in numbers.items()))
            self._numbers = numbers
        if "open" in message:
            self._leading = "label" if message["open"]["window"] else "partial"  # windows give no partial events
        if message.get("state") == "opened":
            self._current = None
        if kind in ("label", "partial"):
            self._send(f"/sba/{kind}", message["label"] or "", *(message[k] for k in ("start", "end", "confidence")))
        if kind == self._leading:
            self._current = self._numbers.get(message["label"], 0.0)
        if kind in (self._leading, "scores") and self._current is not None:
            self._send(self._address, self._current)

    def _send(self, address: str, *values: str | float) -> None:
        builder = OscMessageBuilder(address)
        for value in values:
            builder.add_arg(value, "s" if isinstance(value, str) else "f")
        with suppress(OSError):  # UDP promises nothing, and a patch or its network may be down for a while
            self._socket.sendto(builder.build().dgram, self._destination)
