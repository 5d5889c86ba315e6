"""The models that a server offers, each at its newest version."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from stream_sba.errors import SbaError, listing
from stream_sba.evaluation.inspection import selected_points
from stream_sba.formats.model_file import load, locate
from stream_sba.model import Model
from stream_sba.recognition.recognizer import warm_up
from stream_sba.wire.protocol import Message, WireError, field

Source = Model | str | os.PathLike[str]
_MOST_WAITING = 256
_MOST_LOADED, _MOST_SENT, _MOST_INFLATED = 32, 4, 2**27  # models from clients, and the bytes of the arrays of each


class Shelf:
    """Files are read again in a thread, so that the streams go on meanwhile. It then calls `wake`."""

    def __init__(self, sources: Mapping[str, Source], wake: Callable[[], object]) -> None:
        self._wake, self._reader, self._given = wake, ThreadPoolExecutor(1), tuple(sources)
        self._ready = {name: _ready(source) for name, source in sources.items()}
        self._paths = {name: locate(s).absolute() for name, s in sources.items() if not isinstance(s, Model)}
        self._versions = Counter(self._given)
        self._reading: list[tuple[str, bytes, Future[_Ready]]] = []

    def close(self) -> None:
        self._reader.shutdown(wait=False, cancel_futures=True)

    def choose(self, message: Message) -> tuple[str | None, Model | None]:
        """The model that a message names. Only a name is taken from a client, never a path."""
        name: str | None = field(message, "model", str, optional=True)
        if "model" not in message and len(self._given) <= 1:
            name = next(iter(self._given), None)
        elif name not in self._ready and (name is not None or "model" not in message):
            problem = "name a model" if name is None else f"no model {name[:80]!r}"
            raise WireError("unknown_model", f"{problem}; this server has {listing(self._ready, 50)}")
        return name, None if name is None else self._ready[name].model

    def is_reading(self, name: object) -> bool:
        return any(name == other for other, _, _ in self._reading)

    def reload(self, name: str | None, client: bytes) -> None:
        if name is None or name not in self._paths:
            raise WireError("unknown_model", "name a model that was served from a file")
        unstarted = (f for other, _, f in self._reading if other == name and not f.running() and not f.done())
        self._await(name, client, lambda: next(unstarted, None) or self._reader.submit(_ready, self._paths[name]))

    def load(self, name: str, data: bytes, client: bytes) -> None:
        """A client's model. It cannot take the place of one that the server was started with."""
        if name in self._given:
            raise WireError("name_in_use", f"the server was started with a model {name!r}")
        sent = [other for other, _, _ in self._reading if other not in self._given]
        if len({*self._ready, *sent, name}) > len(self._given) + _MOST_LOADED or len(sent) >= _MOST_SENT:
            raise WireError("limit", f"clients can load {_MOST_LOADED} models, {_MOST_SENT} at a time")
        self._await(name, client, lambda: self._reader.submit(_received, data))

    def _await(self, name: str, client: bytes, start: Callable[[], Future[_Ready]]) -> None:
        if len(self._reading) >= _MOST_WAITING:
            raise WireError("limit", f"{_MOST_WAITING} models are waiting to be read")
        self._reading.append((name, client, future := start()))
        future.add_done_callback(lambda done: done.cancelled() or self._wake())

    def reloaded(self) -> Iterator[tuple[bytes, str, BaseException | None]]:
        """Put the models that have been read in place. Yields who asked, for which, and what went wrong."""
        for name, client, future in [entry for entry in self._reading if entry[2].done()]:
            self._reading.remove((name, client, future))
            if not future.exception() and self._ready.get(name) is not future.result():
                self._ready[name] = future.result()
                self._versions[name] += 1
            yield client, name, future.exception()

    def __iter__(self) -> Iterator[str]:
        return iter(self._ready)

    def describe(self, name: str) -> Message:
        model, selected = self._ready[name]
        facts = {"signal": model.signal, "rate": model.front.input.rate, "channels": model.front.input.channels}
        origin = {"version": self._versions[name], "loaded": name not in self._given}
        return {"name": name, **origin, "labels": model.labels, **facts, "selected": selected}


class _Ready(NamedTuple):
    model: Model
    selected: list[Message]


def _ready(source: Source) -> _Ready:
    model = source if isinstance(source, Model) else load(source)
    warm_up(model)
    return _Ready(model, selected_points(model))


def _received(data: bytes) -> _Ready:
    """safetensors gives the metadata only of a file."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "model").write_bytes(data)
        try:
            return _ready(load(path, _MOST_INFLATED))
        except SbaError as error:
            raise SbaError(str(error).removeprefix(f"{path}: ")) from error
