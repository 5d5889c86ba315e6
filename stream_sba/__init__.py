"""Stream SBA: train a recognizer on labelled audio or motion, and get its labels live."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_sba.api import align, cross_validate, evaluate, train
    from stream_sba.errors import SbaError
    from stream_sba.evaluation.inspection import inspect
    from stream_sba.events import Event
    from stream_sba.formats.model_file import load
    from stream_sba.formats.recordings import read_recording
    from stream_sba.interop.hmmlearn import from_hmmlearn, to_hmmlearn
    from stream_sba.interop.sklearn import Classifier
    from stream_sba.live.microphone import Microphone
    from stream_sba.model import Model
    from stream_sba.recognition.recognizer import Recognizer
    from stream_sba.wire.keys import Secured
    from stream_sba.wire.sender import AsyncSender, Sender
    from stream_sba.wire.server import Server
    from stream_sba.wire.subscriber import AsyncSubscriber, Subscriber

__all__ = [
    "AsyncSender",
    "AsyncSubscriber",
    "Classifier",
    "Event",
    "Microphone",
    "Model",
    "Recognizer",
    "SbaError",
    "Secured",
    "Sender",
    "Server",
    "Subscriber",
    "align",
    "cross_validate",
    "evaluate",
    "from_hmmlearn",
    "inspect",
    "load",
    "read_recording",
    "to_hmmlearn",
    "train",
]

# Names load when first used, so that a client or `--help` does not wait for numba.
_HOMES = {
    "AsyncSender": "wire.sender",
    "AsyncSubscriber": "wire.subscriber",
    "Classifier": "interop.sklearn",
    "Event": "events",
    "Microphone": "live.microphone",
    "Model": "model",
    "Recognizer": "recognition.recognizer",
    "SbaError": "errors",
    "Secured": "wire.keys",
    "Sender": "wire.sender",
    "Server": "wire.server",
    "Subscriber": "wire.subscriber",
    "align": "api",
    "cross_validate": "api",
    "evaluate": "api",
    "from_hmmlearn": "interop.hmmlearn",
    "inspect": "evaluation.inspection",
    "load": "formats.model_file",
    "read_recording": "formats.recordings",
    "to_hmmlearn": "interop.hmmlearn",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
