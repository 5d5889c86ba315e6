"""Events as the decoders' kernels write them."""

from stream_sba.kernel import Array, kernel

NO_LABEL = -1
EVENT_FIELDS = 5


@kernel
def write_event(out: Array, count: int, label: int, start: int, end: int, confidence: float, final: bool) -> int:
    """Decoders write events as rows of numbers in the order of `Event`, with times in frames. Returns the new count."""
    out[count, 0], out[count, 1], out[count, 2], out[count, 3], out[count, 4] = label, start, end, confidence, final
    return count + 1
