"""An `open` message, checked."""

import numpy as np

from stream_sba.errors import SbaError, require
from stream_sba.model import Model
from stream_sba.recognition.recognizer import Recognizer
from stream_sba.recording import DTYPES, SIGNALS, Input, guess_signal
from stream_sba.wire.protocol import MAX_NAME, MAX_SEQ, Message, WireError, field


class Opening:
    def __init__(self, request: Message) -> None:
        self.name: str = request["stream"]
        self.echo = field(request, "events", bool, optional=True)
        self.rate, self.channels = field(request, "rate", int, float), field(request, "channels", int, list)
        names = self.channels if isinstance(self.channels, list) else ()
        if not all(isinstance(name, str) and len(name) <= MAX_NAME for name in names):
            raise WireError("bad_message", f"'channels' must be a count, or names of at most {MAX_NAME} characters")
        self._options = {
            "dtype": field(request, "dtype", str, optional=True) or "float32",
            "units": field(request, "units", str, optional=True),
            "up": field(request, "up", str, optional=True),
            "reject": field(request, "reject", bool, optional=True) is not False,
            "label_set": field(request, "label_set", str, optional=True),
            "lag": field(request, "lag", int, float, optional=True),
            "window": field(request, "window", int, float, optional=True),
        }
        if any(isinstance(value, str) and len(value) > MAX_NAME for value in self._options.values()):
            raise WireError("limit", f"an option may have at most {MAX_NAME} characters")
        self.first: int = field(request, "first", int, optional=True) or 0
        if not 0 <= self.first < MAX_SEQ:
            raise WireError("bad_message", f"'first' must be from 0 to 2**53, not {self.first}")
        stated = field(request, "signal", str, optional=True)
        try:
            require(stated in (None, *SIGNALS), f"the signal must be one of {', '.join(SIGNALS)}")
            require(self._options["dtype"] in DTYPES, f"dtype must be {' or '.join(DTYPES)}")
            source = Input.of(self.rate, self.channels, self._options["units"])
        except SbaError as error:
            raise WireError("wrong_input", str(error)) from error
        self.signal = stated or guess_signal((0, source.channels), self.rate, source.names)
        self.row_bytes = source.channels * np.dtype(DTYPES[self._options["dtype"]]).itemsize
        self._heading = {key: request[key] for key in ("type", "version", "stream", "rate", "channels")}

    def recognizer(self, model: Model | None) -> Recognizer | None:
        try:
            return Recognizer(model, self.rate, channels=self.channels, **self._options) if model else None
        except SbaError as error:
            raise WireError("wrong_input", str(error)) from error

    def as_map(self, model: str | None) -> Message:
        return self._heading | {"model": model} | self._options
