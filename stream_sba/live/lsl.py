"""Lab Streaming Layer: a stream of numbers in, and labels out as markers."""

import logging
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from stream_sba.errors import SbaError, listing, needing, require
from stream_sba.live.bridge import Arrival
from stream_sba.recording import as_rows, guess_signal, units_named
from stream_sba.wire.subscriber import Published

with needing("pylsl", "lsl"):
    import pylsl
    import pylsl.util

KINDS = ("label", "partial")
_SEARCH_SECONDS = 1.0
_PATIENCE = 5.0

log = logging.getLogger(__name__)


def find_source(name: str | None, stop: threading.Event) -> Any:
    """Waits for the stream of numbers with that name, or the only one. None if it is stopped first."""
    seen = ""
    while not stop.is_set():
        found = [info for info in pylsl.resolve_streams(_SEARCH_SECONDS) if info.channel_format() != pylsl.cf_string]
        chosen = {info.uid(): info for info in found if name in (None, info.name())}
        names = listing(sorted(info.name() for info in found))
        require(len(chosen) <= 1, f"there are several LSL streams ({names}): give one's name with --source")
        if chosen:
            return chosen.popitem()[1]
        if found and seen != (seen := names):
            log.warning("no LSL stream %r yet, only %s", name, names)
    return None


class LslIn:
    """Stamps are on this machine's LSL clock. It ends with its source, which may come back with other channels."""

    def __init__(self, info: Any, units: str | None) -> None:
        self.name: str = info.name()
        self.ended = False
        self.rate: float | None = info.nominal_srate() or None
        self._inlet = pylsl.StreamInlet(info, recover=False, processing_flags=pylsl.proc_clocksync)
        try:
            whole = self._inlet.info(_PATIENCE)
            self._inlet.time_correction(_PATIENCE)  # the first takes a while, and would hold up the first rows
            self._inlet.open_stream(_PATIENCE)
        except (pylsl.util.TimeoutError, pylsl.util.LostError) as error:
            raise SbaError(f"the LSL stream {self.name!r} does not answer: is a firewall in the way?") from error
        labels = whole.get_channel_labels()
        self.names = tuple(labels) if labels and all(labels) and len(set(labels)) == whole.channel_count() else None
        stated = {units_named(unit or "") for unit in whole.get_channel_units() or ()} - {None}
        self.units = units or (stated.pop() if len(stated) == 1 else None)
        self._audio = guess_signal((0, whole.channel_count()), self.rate or 1) == "audio"

    def close(self) -> None:
        self._inlet.close_stream()

    def read(self, timeout: float) -> Arrival | None:
        try:
            rows, stamps = self._inlet.pull_chunk(timeout, min_samples=1, as_numpy=True)
        except pylsl.util.TimeoutError:  # of the clock's correction, while the source is away
            return None
        except pylsl.util.LostError:
            self.ended = True
            return None
        return (stamps.tolist(), as_rows(np.asarray(rows), audio=self._audio)) if len(stamps) else None


class LslOut:
    """Two marker streams, of final and of partial labels. `offset` turns a stream's time into LSL's, where known."""

    def __init__(self, name: str, offset: Callable[[], float | None]) -> None:
        self._offset = offset
        self._outlets = {
            kind: pylsl.StreamOutlet(pylsl.StreamInfo(title, "Markers", 1, pylsl.IRREGULAR_RATE, "string", title))
            for kind, title in (("label", name), ("partial", f"{name}-partial"))
        }

    def __call__(self, published: Published) -> None:
        kind, message, _ = published
        if kind in self._outlets:
            offset = self._offset()
            stamp = pylsl.local_clock() if offset is None else offset + message["start"]
            self._outlets[kind].push_sample([message["label"] or ""], stamp)
