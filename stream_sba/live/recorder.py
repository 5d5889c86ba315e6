"""Recording a running server's streams from outside it."""

import threading

from stream_sba.formats.session import SessionWriter
from stream_sba.wire.connection import block
from stream_sba.wire.subscriber import Topics

KINDS = ("frames", "label")
_LAST_MESSAGES = 100_000  # that may be waiting when it is told to stop


def record(topics: Topics, session: SessionWriter, stop: threading.Event) -> None:
    """Until `stop` is set or a write fails."""
    while not stop.is_set() and not session.failure:
        if found := block(topics.read(session.patience)):
            session.write(found.kind, found.packed)
        session.flush()
    for _ in range(_LAST_MESSAGES):
        if not (found := block(topics.read(0))):
            break
        session.write(found.kind, found.packed)
