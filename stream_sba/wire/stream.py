"""One open stream on the server: from `open` to `closed`."""

import time
from collections.abc import Callable

from stream_sba.errors import SbaError, require
from stream_sba.events import Event
from stream_sba.model import Model
from stream_sba.recognition.recognizer import Recognizer
from stream_sba.recording import DTYPES, SIGNALS, Input, guess_signal
from stream_sba.wire.protocol import MAX_DATA_BYTES, MAX_DATA_SECONDS, MAX_NAME, MAX_SEQ, Message, WireError, field
from stream_sba.wire.publisher import Publisher, Topic

_CREDIT_SECONDS = 8
_LEAST_CREDIT = 256  # rows


class Stream:
    """`reply` sends a message to the client that opened the stream, and says whether that client is still there."""

    def __init__(
        self,
        request: Message,
        model_name: str | None,
        model: Model | None,
        client: bytes,
        reply: Callable[[Message], bool],
        publisher: Publisher,
    ) -> None:
        self.name: str = request["stream"]
        self.client, self._reply = client, reply
        self._echo = field(request, "events", bool, optional=True)
        rate, channels = field(request, "rate", int, float), field(request, "channels", int, list)
        if isinstance(channels, list) and not all(isinstance(n, str) and len(n) <= MAX_NAME for n in channels):
            raise WireError("bad_message", f"'channels' must be a count, or names of at most {MAX_NAME} characters")
        options = {
            "dtype": field(request, "dtype", str, optional=True) or "float32",
            "units": field(request, "units", str, optional=True),
            "up": field(request, "up", str, optional=True),
            "reject": field(request, "reject", bool, optional=True) is not False,
            "label_set": field(request, "label_set", str, optional=True),
            "lag": field(request, "lag", int, float, optional=True),
            "window": field(request, "window", int, float, optional=True),
        }
        self._first: int = field(request, "first", int, optional=True) or 0
        if not 0 <= self._first < MAX_SEQ:
            raise WireError("bad_message", f"'first' must be from 0 to 2**53, not {self._first}")
        stated = field(request, "signal", str, optional=True)
        try:
            require(stated in (None, *SIGNALS), f"the signal must be one of {', '.join(SIGNALS)}")
            require(options["dtype"] in DTYPES, f"dtype must be {' or '.join(DTYPES)}")
            source = Input.of(rate, channels, options["units"])
            self._recognizer = Recognizer(model, rate, channels=channels, **options) if model else None
        except SbaError as error:
            raise WireError("wrong_input", str(error)) from error
        if self._recognizer and self._first:
            self._recognizer.restart(self._first)
        self._row_bytes = source.channels * DTYPES[options["dtype"]].itemsize
        self._most_bytes = min(MAX_DATA_BYTES, max(round(MAX_DATA_SECONDS * rate), _LEAST_CREDIT) * self._row_bytes)
        self._window = max(round(_CREDIT_SECONDS * rate), _LEAST_CREDIT)
        self._lost = self._repeated = 0
        self._next, self._granted = self._first, self._first + self._window
        self.heard = time.monotonic()
        self._finals, self._partials, self._scores, self._frames, self._status = (
            Topic(publisher, kind, self.name) for kind in ("label", "partial", "scores", "frames", "status")
        )
        self._settings = {"model": model_name, "rate": rate, "channels": channels}
        labels = self._recognizer.labels if self._recognizer else ()
        signal = model.signal if model else stated or guess_signal((0, source.channels), rate, source.names)
        opening = {key: request[key] for key in ("type", "version", "stream")} | self._settings | options
        self._identity = {"open": opening, "labels": labels, "signal": signal, "time": time.time()}
        self.introduce("opened")
        reply({"type": "opened", "stream": self.name, "labels": labels, "signal": signal, "upto": self._granted})

    def introduce(self, state: str) -> None:
        self._status.publish({"state": state, **self._identity, "next": self._next})

    def take(self, message: Message) -> None:
        """A `frames` message."""
        seq, data = field(message, "seq", int), field(message, "data", bytes)
        rows, spare = divmod(len(data), self._row_bytes)
        if spare:
            raise WireError("wrong_input", f"{len(data)} bytes are not whole rows of {self._row_bytes} bytes each")
        if not 0 <= seq < MAX_SEQ:
            raise WireError("bad_message", f"'seq' must be from 0 to 2**53, not {seq}")
        if len(data) > self._most_bytes:
            raise WireError("limit", f"a message of this stream may carry at most {self._most_bytes} bytes of data")
        self.heard = time.monotonic()
        recognizer = self._recognizer
        if seq > self._next:
            self._status.publish({"state": "gap", "from": self._next, "rows": seq - self._next})
            self._announce(recognizer.skip(seq - self._next) if recognizer else [])
            self._lost += seq - self._next
        elif seq < self._next:
            old = min(rows, self._next - seq)
            self._repeated += old
            seq, rows, data = self._next, rows - old, data[old * self._row_bytes :]
        self._next = seq + rows
        if rows and self._frames.next():
            self._frames.send({"first": seq, "data": data})
        if rows and recognizer:
            frames = recognizer.frames
            events = recognizer.push(data)
            if recognizer.frames != frames and self._scores.next():
                self._scores.send({"upto": self._next, "scores": recognizer.probabilities.tobytes()})
            self._announce(events)
        if self._granted - self._next <= self._window * 3 // 4:
            self.grant()

    def grant(self) -> bool:
        """Send credit. It queues behind the events so far, so a client within its credit cannot fall far behind."""
        self._granted = self._next + self._window
        return self._reply({"type": "credit", "stream": self.name, "upto": self._granted})

    def close(self) -> None:
        self._announce(self._recognizer.finish() if self._recognizer else [])
        self._status.publish({"state": "closed", **self._counts()})
        self._reply({"type": "closed", "stream": self.name, **self._counts()})

    def describe(self) -> Message:
        return {"stream": self.name, **self._settings, **self._counts()}

    def _counts(self) -> Message:
        lost = self._lost
        return {
            "rows": self._next - self._first - lost,
            "lost": lost,
            "repeated": self._repeated,
            "events": self._finals.count,
        }

    def _announce(self, events: list[Event]) -> None:
        for event in events:
            message = event.as_map(self.name)
            (self._finals if event.final else self._partials).publish(message)
            if event.final and self._echo:
                self._reply({"type": "event", "seq": self._finals.count - 1, **message})
