"""What the server and its clients agree on. docs/protocol.md is the reference."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import Any

import msgpack

from stream_sba.errors import SbaError
from stream_sba.recording import MAX_CHANNELS

VERSION = 1
FRAMES = "tcp://127.0.0.1:5870"
LABELS = "tcp://127.0.0.1:5871"
MAX_DATA_BYTES = 8 * 2**20
MAX_DATA_SECONDS = 600
MAX_MESSAGE_BYTES = 4 * MAX_DATA_BYTES  # past this ZeroMQ drops the connection, so there can be no reply
MAX_NAME = 255
MAX_STREAMS = 4096
MAX_SEQ = 2**53
_SHORT, _MOST_CONTAINERS = 4096, 64
_LONGEST_LIST = 2 * max(MAX_CHANNELS, MAX_STREAMS)

READABLE, NOW, MORE = 1, 1, 2  # ZeroMQ's POLLIN, DONTWAIT and SNDMORE: as pyzmq's enums, they cost a microsecond each

Message = dict[str, Any]


class WireError(SbaError):
    """A message was refused. `code` is a stable word, such as `unknown_model`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def topic(kind: str, stream: str | None) -> bytes:
    """The topic of one stream, or the prefix of all streams' topics."""
    return (f"{kind}/" if stream is None else f"{kind}/{stream}/").encode()


def pack(message: Message) -> bytes:
    return bytes(msgpack.packb(message))


def unpack(data: Any, trusted: bool = True) -> Message:
    """One byte of msgpack can become a list of 56, so a client's long message may hold only a few lists and maps."""
    try:
        if trusted or len(data) <= _SHORT:
            message = msgpack.unpackb(data, max_array_len=_LONGEST_LIST, max_map_len=256)
        else:
            hook = partial(_counted, count(1))
            message = msgpack.unpackb(
                data, max_array_len=_LONGEST_LIST, max_map_len=256, list_hook=hook, object_hook=hook
            )
    except (ValueError, msgpack.UnpackException) as error:
        raise WireError(
            "bad_message", f"not msgpack within the limits: {str(error) or type(error).__name__}"
        ) from error
    if not isinstance(message, dict):
        raise WireError("bad_message", "a message must be a msgpack map")
    return message


def _counted(made: Iterator[int], container: Any) -> Any:
    if next(made) > _MOST_CONTAINERS:
        raise ValueError(f"more than {_MOST_CONTAINERS} lists and maps")
    return container


def field(message: Message, key: str, *kinds: type, optional: bool = False) -> Any:
    """The value at `key`, checked to be of one of the `kinds`. An optional one may be absent or nil."""
    value = message.get(key)
    if type(value) in kinds or (optional and value is None):
        return value
    found = "missing" if value is None else type(value).__name__
    raise WireError("bad_message", f"'{key}' must be {' or '.join(k.__name__ for k in kinds)}, but is {found}")


def check_name(stream: str, of: str = "stream") -> str:
    if not stream or "/" in stream:
        raise WireError("bad_message", f"a {of}'s name must not be empty or hold a '/', as {stream[:80]!r} does")
    if len(stream) > MAX_NAME:
        raise WireError("limit", f"a {of}'s name may have at most {MAX_NAME} characters")
    return stream
