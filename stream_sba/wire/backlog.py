"""What one stream has sent and the server has not yet dealt with."""

from collections import deque
from collections.abc import Callable

_OVERHEAD = 200  # bytes that an entry takes beside its rows
_PATIENCE = 1.0  # seconds that rows may have waited, and more still be taken beyond the credit
_MOST_BYTES, _MOST_BYTES_OF_ALL = 8 * 2**20, 256 * 2**20  # likewise

Entry = tuple[int, bytes | memoryview, float, Callable[[], None] | None]  # first row, rows, arrival, or else an action


class Total:
    """The bytes that wait in all backlogs."""

    def __init__(self) -> None:
        self.size = 0


class Backlog:
    """Rows, and actions that must keep their place among them. `consumed` is the row after those given out."""

    def __init__(self, first: int, row_bytes: int, total: Total) -> None:
        self.entries: deque[Entry] = deque()
        self.consumed, self._row_bytes, self._total, self._size = first, row_bytes, total, 0

    def add(self, first: int, data: bytes, now: float, action: Callable[[], None] | None = None) -> None:
        if not data and not action and self.entries and not self.entries[-1][1] and not self.entries[-1][3]:
            self.entries[-1] = first, data, self.entries[-1][2], None  # two gaps in a row are one
            return
        self.entries.append((first, data, now, action))
        self._size += len(data) + _OVERHEAD
        self._total.size += len(data) + _OVERHEAD

    def full(self, now: float) -> bool:
        if not self.entries:
            return False
        return self._size > _MOST_BYTES or self._total.size > _MOST_BYTES_OF_ALL or now - self.entries[0][2] > _PATIENCE

    def take(self, most: int, *, joined: bool) -> tuple[bytes, int]:
        """Up to `most` bytes of the rows that come next, and the count of messages that they complete.

        Unless `joined`, they are of one message.
        """
        entries, size, ended, room = self.entries, self._row_bytes, 0, most
        parts: list[bytes | memoryview] = []
        while entries and room and (joined or not parts):
            first, data, arrived, action = entries[0]
            if first != self.consumed or action:
                break
            if len(data) > room:
                entries[0] = first + room // size, memoryview(data)[room:], arrived, None
                data = data[:room]
            else:
                entries.popleft()
                ended += 1
            parts.append(data)
            self.consumed += len(data) // size
            room -= len(data)
        self._free(most - room + ended * _OVERHEAD)
        return b"".join(parts), ended

    def take_action(self) -> Callable[[], None]:
        action = self.entries.popleft()[3]
        assert action
        self._free(_OVERHEAD)
        return action

    def discard(self) -> int:
        """Returns the count of rows that were waiting."""
        rows = sum(len(data) for _, data, _, _ in self.entries) // self._row_bytes
        self.entries.clear()
        self._free(self._size)
        return rows

    def _free(self, size: int) -> None:
        self._size -= size
        self._total.size -= size
