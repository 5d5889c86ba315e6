"""The errors that a user can cause and mend. The command line prints them without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class SbaError(ValueError):
    """A file, stream or setting cannot be used. The message names it and the cause."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the name of a file or stream in front of any error that is raised about it."""
    try:
        yield
    except SbaError as error:
        raise SbaError(f"{source}: {error}") from error
    except OSError as error:
        raise SbaError(f"{source}: {error.strerror or error}") from error


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Around a library's parser, which meets a damaged file with whatever exception comes to hand."""
    try:
        yield
    except SbaError, OSError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise SbaError(f"not {kind}, or damaged or cut off ({cause})") from error


@contextmanager
def needing(package: str, extra: str) -> Iterator[None]:
    """Around the import of an optional library."""
    try:
        yield
    except ImportError as error:
        raise SbaError(f"this needs the '{extra}' extra: pip install {package}") from error


def require(condition: object, message: str) -> None:
    if not condition:
        raise SbaError(message)


def listing(names: Iterable[object], most: int = 6) -> str:
    """The first few of some names, for a message."""
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")
