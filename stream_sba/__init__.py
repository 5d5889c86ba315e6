"""Stream SBA: train a recognizer on labelled audio or motion, and get its labels live."""

# Names load when first used, so that a client or `--help` does not wait for numba.
lazy from stream_sba.api import align, cross_validate, evaluate, train
lazy from stream_sba.errors import SbaError
lazy from stream_sba.evaluation.inspection import inspect
lazy from stream_sba.events import Event
lazy from stream_sba.formats.model_file import load
lazy from stream_sba.formats.recordings import read_recording
lazy from stream_sba.interop.hmmlearn import from_hmmlearn, to_hmmlearn
lazy from stream_sba.interop.sklearn import Classifier
lazy from stream_sba.live.microphone import Microphone
lazy from stream_sba.model import Model
lazy from stream_sba.recognition.recognizer import Recognizer
lazy from stream_sba.wire.keys import Secured
lazy from stream_sba.wire.sender import AsyncSender, Sender
lazy from stream_sba.wire.server import Server
lazy from stream_sba.wire.subscriber import AsyncSubscriber, Subscriber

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
