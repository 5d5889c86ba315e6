"""Files in, the text of their final events out: each in flat memory, and many at once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from stream_sba.errors import SbaError, naming, require
from stream_sba.events import Event
from stream_sba.executors import Executor, reachable
from stream_sba.formats.recordings import only, open_recordings
from stream_sba.formats.transcripts import FORMATS, ONE_RECORDING, WHOLE
from stream_sba.model import Model
from stream_sba.recognition.recognizer import final_events


@dataclass(frozen=True)
class Transcriber:
    """A fault takes its place among the text, so that one bad file, or stream of a session, stops no other."""

    model: Model
    form: str
    given: dict[str, Any]  # about input that does not say
    decoding: dict[str, Any]

    def all(self, files: Sequence[str], executor: Executor) -> Iterator[str | SbaError]:
        """In the order of the `files`."""
        if len(files) == 1 and not executor.remote:
            return self._pieces(files[0], files[0])
        return chain.from_iterable(executor.map(self._listed, [(file, reachable(file, executor)) for file in files]))

    def text(self, name: str, batches: Iterable[list[Event]]) -> Iterator[str]:
        batches = [list(chain.from_iterable(batches))] if self.form in WHOLE else batches
        return (FORMATS[self.form](name, events) for events in batches if events)

    def _listed(self, names: tuple[str, str]) -> list[str | SbaError]:
        return list(self._pieces(*names))

    def _pieces(self, file: str, path: str) -> Iterator[str | SbaError]:
        try:
            found = open_recordings(path, **self.given)
            found = [only(found, path)] if self.form in ONE_RECORDING else found
        except SbaError as error:
            yield error
            return
        for opened in found:
            name, count = opened.name if path == file else opened.name.replace(path, file, 1), 0
            try:
                with naming(name):
                    batches = final_events(self.model, opened.input, opened.chunks, **self.decoding)
                    for text in self.text(name, batches):
                        count += 1
                        yield text
                    require(count or "window" not in self.decoding, "it lasts less than one window")
            except SbaError as error:
                yield error
