"""Training on a lesson, and putting the model to work."""

import time

import numpy as np

from stream_sba.dashboard.lessons import Lesson
from stream_sba.errors import require
from stream_sba.executors import LOCAL
from stream_sba.formats.manifest import read_corpus
from stream_sba.progress import Progress
from stream_sba.recognition.recognizer import warm_up
from stream_sba.recording import Input, Recording
from stream_sba.training.settings import Training
from stream_sba.training.train import train
from stream_sba.wire.link import ask
from stream_sba.wire.protocol import Message, WireError


def teach(lesson: Lesson, frames: str, progress: Progress) -> Message:
    """Train, save the model, give it to the server, and switch the stream to it if that is open."""
    began, labels = time.monotonic(), {entry.get("label") for entry in lesson.entries()}
    require(len(labels) > 1, "record examples of at least two classes first")
    model = train(read_corpus(lesson.manifest, None, LOCAL, progress), Training(), progress)
    model.save(lesson.model_file)
    progress("Switching the stream", 0, 1)
    ask(frames, {"type": "load", "model": lesson.model, "data": lesson.model_file.read_bytes()})
    try:
        live = bool(ask(frames, {"type": "switch", "stream": lesson.stream, "model": lesson.model}))
    except WireError as error:
        if error.code != "unknown_stream":
            raise
        live = False
    error_rate, seconds = model.training.get("validation_error"), time.monotonic() - began
    return {"classes": len(model.labels), "error": error_rate, "seconds": seconds, "live": live}


def rehearse() -> None:
    """Load or compile the kernels that teaching needs, so that the first lesson is as quick as the next."""
    rng, turns = np.random.default_rng(0), np.linspace(0, 6, 40)[:, None]
    takes = [(str(k), np.sin(turns * (1 + k) + np.arange(3)) + rng.normal(0, 0.1, (40, 3))) for k in 4 * [0, 1]]
    recordings = [Recording("", rows.astype(np.float32), Input(50, 3), "channels", label) for label, rows in takes]
    warm_up(train(recordings, Training(max_trees=16)))
