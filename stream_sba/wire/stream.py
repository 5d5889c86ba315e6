"""One open stream on the server: from `open` to `closed`."""

import logging
import time
from collections.abc import Callable
from functools import partial

from stream_sba.events import Event
from stream_sba.model import Model
from stream_sba.recognition.recognizer import Recognizer
from stream_sba.wire.backlog import Backlog, Total
from stream_sba.wire.opening import Opening
from stream_sba.wire.protocol import MAX_DATA_BYTES, MAX_DATA_SECONDS, MAX_SEQ, Message, WireError, field
from stream_sba.wire.publisher import Publisher, Topic

_CREDIT_SECONDS = 8
_LEAST_CREDIT = 256  # rows
_MOST_SWITCHES = 16
_PIECE = 2**16  # bytes of rows in a published message, which bounds what is kept for a slow subscriber

Reply = Callable[[Message], bool]

log = logging.getLogger(__name__)


class Stream:
    """Messages go into its `backlog` as they arrive, and leave it by `portion` and `scored`.

    `reply` sends a message to the client that opened the stream, and says whether that client is still there.
    """

    def __init__(
        self,
        opening: Opening,
        model: tuple[str | None, Model | None],
        client: bytes,
        reply: Reply,
        publisher: Publisher,
        total: Total,
    ) -> None:
        self.name, self.client, self._opening, self._reply = opening.name, client, opening, reply
        self._row_bytes, self._next = opening.row_bytes, opening.first
        self.backlog = Backlog(opening.first, opening.row_bytes, total)
        self._use(model[0], opening.recognizer(model[1]))
        longest, credit = (max(round(s * opening.rate), _LEAST_CREDIT) for s in (MAX_DATA_SECONDS, _CREDIT_SECONDS))
        self._most_bytes = min(MAX_DATA_BYTES, longest * self._row_bytes)
        self._window = min(credit, MAX_DATA_BYTES // self._row_bytes)
        self._granted = self._next + self._window
        self._lost = self._repeated = self._dropped = self._untold = self._switches = 0
        self.closing = self.closed = False
        self.heard, self._opened = time.monotonic(), time.time()
        self._looked, self._pace, self._delay, self._delay_before = (self.heard, 0), 0.0, 0.0, 0.0
        self._arrived, self._ended, self._scored_frames = 0.0, 0, 0
        self._current: Event | None = None
        self._finals, self._partials, self._scores, self._frames, self._status = (
            Topic(publisher, kind, self.name) for kind in ("label", "partial", "scores", "frames", "status")
        )
        self._introduce("opened")
        self._confirm("opened", reply)

    def _use(self, model: str | None, recognizer: Recognizer | None) -> None:
        self.model, self.recognizer, self._scored_frames = model, recognizer, 0
        self._labels = recognizer.labels if recognizer else ()
        self._signal = recognizer.model.signal if recognizer else self._opening.signal
        self._rows_a_frame = self._opening.rate / recognizer.model.front.rate if recognizer else MAX_DATA_BYTES
        if recognizer and self.backlog.consumed:
            recognizer.restart(self.backlog.consumed)

    def _introduce(self, state: str) -> None:
        identity = {"open": self._opening.as_map(self.model), "labels": self._labels, "signal": self._signal}
        current = self._current and self._current.as_map(self.name)
        self._status.publish({"state": state, **identity, "time": self._opened, "next": self._next, "current": current})

    def _confirm(self, kind: str, reply: Reply) -> None:
        facts = {"model": self.model, "labels": self._labels, "signal": self._signal, "upto": self._granted}
        reply({"type": kind, "stream": self.name, **facts})

    def greet(self, prefixes: tuple[bytes, ...]) -> None:
        """Tell those who have just subscribed to the `prefixes` what they came too late for."""
        if self._status.name.startswith(prefixes):
            self._introduce("running")
        if self._current and self._partials.name.startswith(prefixes):
            self._partials.send(self._current.as_map(self.name), again=True)

    def take(self, message: Message, now: float) -> None:
        """A `frames` message."""
        seq, data = message.get("seq"), message.get("data")
        if type(seq) is not int or type(data) is not bytes:
            seq, data = field(message, "seq", int), field(message, "data", bytes)
        rows, spare = divmod(len(data), self._row_bytes)
        if spare:
            raise WireError("wrong_input", f"{len(data)} bytes are not whole rows of {self._row_bytes} bytes each")
        if len(data) > self._most_bytes:
            raise WireError("limit", f"a message of this stream may carry at most {self._most_bytes} bytes of data")
        if seq != self._next:
            if not 0 <= seq < MAX_SEQ:
                raise WireError("bad_message", f"'seq' must be from 0 to 2**53, not {seq}")
            if seq < self._next:
                old = min(rows, self._next - seq)
                self._repeated += old
                seq, rows, data = self._next, rows - old, data[old * self._row_bytes :]
            else:
                self._tell_overrun()
                self._status.publish({"state": "gap", "from": self._next, "rows": seq - self._next})
                self._lost, self._next = self._lost + seq - self._next, seq
        self.heard = now
        if rows and seq + rows > self._granted and self.backlog.full(now):
            self._next, self._untold = seq + rows, self._untold + rows
            self._lost, self._dropped = self._lost + rows, self._dropped + rows
            return
        if self._untold:
            self._tell_overrun()
        self._next = seq + rows
        self.backlog.add(seq, data, now)
        if not self._frames.wanted:
            self._frames.count += rows > 0
            return
        piece = max(1, _PIECE // self._row_bytes)
        for at in range(0, rows, piece):
            part = data[at * self._row_bytes : (at + piece) * self._row_bytes]
            self._frames.publish({"first": seq + at, "data": part})

    def _tell_overrun(self) -> None:
        if rows := self._untold:
            self._untold = 0
            self._status.publish({"state": "overrun", "from": self._next - rows, "rows": rows})

    def portion(self, frames: int) -> bytes:
        """The rows of up to so many frames, for the recognizer. Empty where it did a gap or an action instead."""
        backlog = self.backlog
        first, _, self._arrived, action = backlog.entries[0]
        self._ended = 0
        if first != backlog.consumed:
            self._skip_to(first)
        elif action:
            backlog.take_action()()
        else:
            most = (int(frames * self._rows_a_frame) or 1) * self._row_bytes
            data, self._ended = backlog.take(most, joined=not self._scores.wanted)
            return data
        return b""

    def _skip_to(self, row: int) -> None:
        missing, self.backlog.consumed = row - self.backlog.consumed, row
        self._announce(self.recognizer.skip(missing) if self.recognizer else [])

    def scored(self, events: list[Event], now: float) -> None:
        """Publish what the last `portion` brought."""
        recognizer, consumed = self.recognizer, self.backlog.consumed
        if self._ended and recognizer and recognizer.frames != self._scored_frames:
            self._scored_frames = recognizer.frames
            self._scores.count += self._ended
            if self._scores.wanted:
                self._scores.send({"upto": consumed, "scores": recognizer.probabilities.tobytes()})
        if events:
            self._announce(events)
        if now - self._arrived > self._delay:
            self._delay = now - self._arrived
        if self._granted - consumed <= self._window * 3 // 4 and not self.closed:
            self.grant()

    def grant(self) -> bool:
        """Send credit. It queues behind the events so far, so a client within its credit cannot fall far behind."""
        self._granted = self.backlog.consumed + self._window
        return self._reply({"type": "credit", "stream": self.name, "upto": self._granted})

    def switch(self, name: str | None, model: Model | None, asker: Reply | None) -> None:
        """After the rows so far, go on with another model. Its client is told, and so is any other `asker`."""
        if self._switches >= _MOST_SWITCHES:
            raise WireError("limit", "too many switches of this stream are waiting")
        self.backlog.add(
            self._next, b"", time.monotonic(), partial(self._switch, name, self._opening.recognizer(model), asker)
        )
        self._switches += 1

    def _switch(self, name: str | None, recognizer: Recognizer | None, asker: Reply | None) -> None:
        self._announce(self.recognizer.finish() if self.recognizer else [])
        self._use(name, recognizer)
        self._current, self._switches = None, self._switches - 1
        self._status.publish(
            {"state": "switched", "model": name, "labels": self._labels, "from": self.backlog.consumed}
        )
        for reply in filter(None, (self._reply, asker)):
            self._confirm("switched", reply)

    def close(self) -> None:
        """After the rows so far."""
        if not self.closing:
            self.closing = True
            self.backlog.add(self._next, b"", time.monotonic(), self.abort)

    def abort(self, *, failed: bool = False) -> None:
        """Close now. What is waiting counts as lost."""
        self._tell_overrun()
        unread = self.backlog.discard()
        self._lost, self._dropped = self._lost + unread, self._dropped + unread
        self.closing = self.closed = True
        if failed:
            self._reply({"type": "error", "stream": self.name, "code": "internal", "message": "recognition failed"})
        elif self.recognizer:
            self._announce(self.recognizer.finish())
        self._status.publish({"state": "closed", **self.counts()})
        self._reply({"type": "closed", "stream": self.name, **self.counts()})
        log.info("%(stream)r closed: %(rows)d rows, %(lost)d lost, %(events)d events", self.describe())

    def review(self, now: float) -> None:
        """Start the next period over which pace and delay are measured."""
        (then, before), rows = self._looked, self._next - self._opening.first - self._lost + self._dropped
        if self._untold:
            log.warning("%r sends faster than it is recognized: %d rows dropped so far", self.name, self._dropped)
            self._tell_overrun()
        self._looked, self._pace = (now, rows), (rows - before) / max(now - then, 1e-3)
        self._delay_before, self._delay = self._delay, 0.0

    def describe(self) -> Message:
        opening, current = self._opening, self._current
        settings = {"stream": self.name, "model": self.model, "rate": opening.rate, "channels": opening.channels}
        load = {"pace": self._pace, "delay": max(self._delay, self._delay_before)}
        return settings | self.counts() | load | {"label": current and current.label}

    def counts(self) -> Message:
        return {
            "rows": self._next - self._opening.first - self._lost,
            "lost": self._lost,
            "dropped": self._dropped,
            "repeated": self._repeated,
            "events": self._finals.count,
        }

    def _announce(self, events: list[Event]) -> None:
        for event in events:
            topic = self._finals if event.final else self._partials
            topic.count += 1
            if topic.wanted:
                topic.send(event.as_map(self.name))
            if not event.final:
                self._current = event
            elif self._opening.echo:
                self._reply({"type": "event", "seq": topic.count - 1, **event.as_map(self.name)})
