"""What a recognizer says."""

from typing import Any, NamedTuple


class Event(NamedTuple):
    """A label from `start` to `end`, in seconds from the start of the stream.

    A partial event (`final` is false) is the best guess so far, and later ones may overrule it. A final one stands.
    `label` is None where there was nothing to recognize.
    """

    label: str | None
    start: float
    end: float
    confidence: float
    final: bool

    def as_map(self, stream: str) -> dict[str, Any]:
        """As in JSON Lines and on the wire."""
        return {"stream": stream, **self._asdict()}

    @classmethod
    def from_map(cls, message: dict[str, Any]) -> Event:
        return cls(*(message[key] for key in cls._fields))
