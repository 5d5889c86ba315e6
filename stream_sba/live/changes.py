"""How a replay's labels differ from those that were recorded."""

from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

from stream_sba.events import Event

_SHOWN = 3


class Change(NamedTuple):
    start: float
    end: float
    before: str | None
    after: str | None


class Comparison:
    """Takes both sequences of final events as they come, and holds only what one is ahead of the other."""

    def __init__(self) -> None:
        self.recorded, self.replayed = deque[Event](), deque[Event]()
        self._changed = Counter[tuple[str | None, str | None]]()
        self._seconds, self._events, self._identical = 0.0, 0, True

    def changes(self) -> Iterator[Change]:
        """The stretches, among those that both now cover, whose labels differ."""
        while self.recorded and self.replayed:
            old, new = self.recorded[0], self.replayed[0]
            start, end = max(old.start, new.start), min(old.end, new.end)
            self._identical &= old == new
            self._events += 1
            for events in self.recorded, self.replayed:
                if events[0].end == end:
                    events.popleft()
            self._seconds += max(0, end - start)
            if end > start and old.label != new.label:
                self._changed[old.label, new.label] += end - start  # type: ignore[assignment]
                yield Change(start, end, old.label, new.label)

    def summary(self) -> str:
        if not self._seconds:
            return "no labels to compare"
        if self._identical and not self.recorded and not self.replayed:
            return f"the same {self._events} final events as recorded"
        if not self._changed:
            return f"the same labels as recorded, over the {self._seconds:.2f} s that both cover"
        changed = self._changed.total()
        most = ", ".join(f"{a!r} to {b!r} ({seconds:.2f} s)" for (a, b), seconds in self._changed.most_common(_SHOWN))
        return (
            f"labels changed for {changed:.2f} of {self._seconds:.2f} s ({changed / self._seconds:.1%}); most: {most}"
        )
