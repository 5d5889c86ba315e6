"""Settings that are chosen by recognizing the validation examples."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from stream_sba.events import Event
from stream_sba.features.pool import Pool
from stream_sba.hmm.recursions import class_log_likelihoods
from stream_sba.kernel import Array, on_all_cores
from stream_sba.model import Decoding, Model
from stream_sba.progress import Progress
from stream_sba.recognition.recognizer import decoder_for
from stream_sba.recognition.whole import MEMORY_SECONDS
from stream_sba.recording import Segment
from stream_sba.tallies import Tally, classify_segments, tally_decoding, tally_segments
from stream_sba.training.examples import Example, segment_lengths
from stream_sba.training.hmms import label_classes

_SCALES = (10 ** (np.arange(-20, 3) / 8)).round(4).tolist()
_PENALTIES = [-6.0, -4.5, -3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 4.0, 7.0, 11.0, 16.0]
_PHONEME_FRAMES = 9
_PHONEME_LAG = 0.18  # seconds: with the look-ahead, nearly all final events then come within 0.3 s
_LOOKS_A_SECOND = 5  # that a one-label model's evidence is taken to be worth
_SETTLING_SECONDS = 0.75
_TRUST_IN_CONFIDENCE = 2.0  # keeps a calibration from few events near to none


def first_guess(examples: Sequence[Example], rate: float, *, timed: bool) -> Decoding:
    """From the length of a typical segment: the longer it is, the longer to wait, and the less a frame says."""
    if not timed:
        return Decoding(_SETTLING_SECONDS, min(1, _LOOKS_A_SECOND / rate))
    typical = float(np.median(segment_lengths(examples)))
    scale = float(np.clip(0.3 * (_PHONEME_FRAMES / typical) ** 0.2, _SCALES[0], _SCALES[-1]))
    penalty = min(_PENALTIES, key=lambda p: abs(p - 3 * math.log(max(1, typical / _PHONEME_FRAMES))))
    lag = round(min(2.5 * typical / rate, 2), 1)
    return Decoding(lag if lag > 0.2 else _PHONEME_LAG, scale, penalty)


class Trial:
    """A model's scores of the validation examples. `pool` is the one that works on the examples' frames."""

    def __init__(self, model: Model, pool: Pool, examples: Sequence[Example]) -> None:
        self._model, self._rate, self._examples = model, model.front.rate, examples
        self._scores = on_all_cores(lambda example: model.score(pool.compute(example.frames)), examples)

    def _truth(self, example: Example) -> list[Segment]:
        names = self._model.names
        return [
            Segment(a / self._rate, b / self._rate, name) for a, b, c in example.spans.tolist() if (name := names[c])
        ]

    def segment_error(self) -> float:
        """A one-label model is judged on each second, since whole recordings are too few to tell models apart."""
        pairs = list(zip(self._examples, self._scores, strict=True))
        if self._model.timed:
            found = [d for e, s in pairs for d in classify_segments(self._model, s, self._rate, self._truth(e))]
            return tally_segments(found, self._model.labels).rates()["segment_error"]
        evidence, truth = self._seconds()
        return float(np.mean(evidence.argmax(axis=1) != truth))

    def _seconds(self) -> tuple[Array, Array]:
        """The classes' log-likelihoods in each piece of a one-label example, and the true class."""
        longest = max(1, MEMORY_SECONDS * self._rate)
        pieces = [
            (class_log_likelihoods(self._model.topology, piece) * min(1, longest / len(piece)), example.spans[0, 2])
            for example, scores in zip(self._examples, self._scores, strict=True)
            for piece in np.array_split(scores, max(1, int(len(scores) / longest)))
        ]
        return np.array([evidence for evidence, _ in pieces]), np.array([c for _, c in pieces])

    def _calibrated_scale(self) -> float:
        """The one at which the mean confidence is the share that is right, with one more counted as half wrong."""
        evidence, truth = self._seconds()
        right = (np.sum(evidence.argmax(axis=1) == truth) + 0.5) / (len(truth) + 1)
        evidence -= evidence.max(axis=1, keepdims=True)
        scales = np.geomspace(1e-4, 1, 60)
        return float(min(scales, key=lambda scale: abs(np.mean(1 / np.exp(scale * evidence).sum(axis=1)) - right)))

    def _calibration(self, decoding: Decoding) -> tuple[float, float]:
        """Platt's line from the log odds of a final event's confidence to those of its being right at its middle."""
        pairs = []
        for i, example in enumerate(self._examples):
            classes = label_classes(example)
            for label, start, end, confidence, _ in self._events(i, decoding):
                if label and (c := classes[int((start + end) / 2 * self._rate)]) >= 0:
                    pairs.append((np.clip(confidence, 1e-4, 1 - 1e-4), self._model.names[c] == label))
        sure, right = np.reshape(pairs, (-1, 2)).T
        line = prior = np.array([1.0, 0.0])
        inputs = np.column_stack([np.log(sure / (1 - sure)), np.ones(len(sure))])
        curvature = inputs.T @ inputs / 4 + _TRUST_IN_CONFIDENCE * np.eye(2)  # a bound, so that every step descends
        for _ in range(300):
            errors = right - (0.5 + np.tanh(inputs @ line / 2) / 2)
            line = line + np.linalg.solve(curvature, inputs.T @ errors - _TRUST_IN_CONFIDENCE * (line - prior))
        return round(max(float(line[0]), 0.05), 3), round(float(line[1]), 3)

    def best_decoding(self, progress: Progress) -> Decoding:
        """Walk downhill on a grid of scales and penalties, by the sum of the label and frame errors."""
        guess = self._model.decoding
        if not self._model.timed:
            return replace(guess, scale=self._calibrated_scale())

        def decoding(point: tuple[int, int]) -> Decoding:
            return replace(guess, scale=_SCALES[point[0]], penalty=_PENALTIES[point[1]])

        @cache
        def error(point: tuple[int, int]) -> float:
            rates = self.decoded(decoding(point))
            return rates["label_error_rate"] + rates["frame_error"]

        here = int(np.searchsorted(_SCALES, guess.scale)), _PENALTIES.index(guess.penalty)
        for step in range(most := len(_SCALES)):
            progress("Tuning the decoder", step, most)
            around = [(here[0] + i, here[1] + j) for i in (0, -1, 1) for j in (0, -1, 1)]
            best = min((p for p in around if 0 <= p[0] < len(_SCALES) and 0 <= p[1] < len(_PENALTIES)), key=error)
            if best == here:
                break
            here = best
        progress("Tuning the decoder", most, most)
        return replace(decoding(here), calibration=self._calibration(decoding(here)))

    def decoded(self, decoding: Decoding) -> dict[str, float]:
        """The error rates of free decoding."""

        def tally(i: int) -> Tally:
            known = label_classes(self._examples[i]) >= 0  # what is said of unlabelled time is no error
            events = [
                e
                for e in self._events(i, decoding)
                if known[round(e.start * self._rate) : round(e.end * self._rate)].any()
            ]
            return tally_decoding(events, self._truth(self._examples[i]), self._model.labels)

        return sum(on_all_cores(tally, range(len(self._examples))), Tally()).rates()

    def _events(self, i: int, decoding: Decoding) -> list[Event]:
        names, rate = self._model.names, self._rate
        decoder = decoder_for(self._model, decoding, rate)
        rows: Array = np.concatenate([decoder.push(self._scores[i]), decoder.finish()])
        return [Event(names[int(k)], a / rate, b / rate, p, True) for k, a, b, p, final in rows.tolist() if final]
