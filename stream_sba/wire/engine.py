"""The open streams, and whose turn it is to be recognized."""

import logging
import time
from collections import Counter

from stream_sba.recognition.recognizer import Recognizer
from stream_sba.wire.backlog import Total
from stream_sba.wire.stream import Stream

_ROUND = 256  # frames for each worker before the sockets are read again, unless more streams wait than that serves
_LEAST_TURN = 8  # frames

log = logging.getLogger(__name__)


class Engine:
    """Every `busy` stream gets an equal turn, so one that floods delays the others by no more than a round."""

    def __init__(self, workers: int) -> None:
        self.streams: dict[str, Stream] = {}
        self.busy: dict[Stream, None] = {}
        self.waiting, self._workers, self._past = Total(), workers, Counter[str]()

    def work(self) -> None:
        """One round."""
        left = _ROUND * self._workers
        while self.busy and left > 0:
            streams = list(self.busy)
            frames = min(_ROUND, max(_LEAST_TURN, left // len(streams)))
            left -= self._turn(streams, frames)

    def drain(self, stream: Stream) -> None:
        while stream in self.busy:
            self._turn([stream], _ROUND)

    def _turn(self, streams: list[Stream], frames: int) -> int:
        """Returns what it cost, in frames."""
        cost, fed, pushes = 0, [], []
        for stream in streams:
            try:
                data = stream.portion(frames)
                if data and stream.recognizer:
                    fed.append(stream)
                    pushes.append((stream.recognizer, data))
                    cost -= stream.recognizer.frames
                else:
                    stream.scored([], time.monotonic())
                    cost += _LEAST_TURN
            except Exception:
                self._fail([stream])
        try:
            found, now = Recognizer.push_all(pushes, self._workers), time.monotonic()
            for stream, (recognizer, _), events in zip(fed, pushes, found, strict=True):
                stream.scored(events, now)
                cost += recognizer.frames + 1
        except Exception:
            self._fail(fed)
            cost = _ROUND
        for stream in streams:
            if not stream.backlog.entries:
                del self.busy[stream]
                if stream.closed:
                    self._forget(stream)
        return cost

    def _fail(self, streams: list[Stream]) -> None:
        """A fault of ours ends the streams whose state it may have spoilt, and no others."""
        log.exception("failed on %s", ", ".join(repr(stream.name) for stream in streams))
        for stream in streams:
            stream.abort(failed=True)

    def abort_all(self) -> None:
        for stream in list(self.streams.values()):
            stream.abort()
            self._forget(stream)
        self.busy.clear()

    def _forget(self, stream: Stream) -> None:
        self._past.update(self.streams.pop(stream.name).counts())

    def totals(self) -> dict[str, int]:
        """The counts of all streams since the start."""
        totals = self._past.copy()
        for stream in self.streams.values():
            totals.update(stream.counts())
        return {key: totals[key] for key in ("rows", "lost", "dropped", "repeated", "events")}
