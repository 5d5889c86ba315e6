"""The models that a server offers, each at its newest version."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from stream_sba.errors import listing
from stream_sba.formats.model_file import load, locate
from stream_sba.model import Model
from stream_sba.recognition.recognizer import warm_up
from stream_sba.wire.protocol import Message, WireError, field

Source = Model | str | os.PathLike[str]
_MOST_WAITING = 256


class Shelf:
    """Files are read again in a thread, so that the streams go on meanwhile. It then calls `wake`."""

    def __init__(self, sources: Mapping[str, Source], wake: Callable[[], object]) -> None:
        self._wake, self._reader = wake, ThreadPoolExecutor(1)
        self.models = {name: _ready(source) for name, source in sources.items()}
        self._paths = {name: locate(s).absolute() for name, s in sources.items() if not isinstance(s, Model)}
        self._versions = dict.fromkeys(sources, 1)
        self._reading: list[tuple[str, bytes, Future[Model]]] = []

    def close(self) -> None:
        self._reader.shutdown(wait=False, cancel_futures=True)

    def choose(self, message: Message) -> tuple[str | None, Model | None]:
        """The model that a message names. Only a name is taken from a client, never a path."""
        name: str | None = field(message, "model", str, optional=True)
        if "model" not in message and len(self.models) <= 1:
            name = next(iter(self.models), None)
        elif name not in self.models and (name is not None or "model" not in message):
            problem = "name a model" if name is None else f"no model {name[:80]!r}"
            raise WireError("unknown_model", f"{problem}; this server has {listing(self.models, 50)}")
        return name, None if name is None else self.models[name]

    def is_reading(self, name: object) -> bool:
        return any(name == other for other, _, _ in self._reading)

    def reload(self, name: str | None, client: bytes) -> None:
        if name is None or name not in self._paths:
            raise WireError("unknown_model", "name a model that was served from a file")
        if len(self._reading) >= _MOST_WAITING:
            raise WireError("limit", f"{_MOST_WAITING} reloads are waiting already")
        unstarted = (f for other, _, f in self._reading if other == name and not f.running() and not f.done())
        future = next(unstarted, None) or self._reader.submit(_ready, self._paths[name])
        self._reading.append((name, client, future))
        future.add_done_callback(lambda done: done.cancelled() or self._wake())

    def reloaded(self) -> Iterator[tuple[bytes, str, BaseException | None]]:
        """Put the models that have been read in place. Yields who asked, for which, and what went wrong."""
        for name, client, future in [entry for entry in self._reading if entry[2].done()]:
            self._reading.remove((name, client, future))
            if not future.exception() and self.models[name] is not future.result():
                self.models[name], self._versions[name] = future.result(), self._versions[name] + 1
            yield client, name, future.exception()

    def describe(self, name: str) -> Message:
        model = self.models[name]
        facts = {"signal": model.signal, "rate": model.front.input.rate, "channels": model.front.input.channels}
        return {"name": name, "version": self._versions[name], "labels": model.labels, **facts}


def _ready(source: Source) -> Model:
    model = source if isinstance(source, Model) else load(source)
    warm_up(model)
    return model
