"""Settings that are chosen by recognizing the validation examples."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from stream_sba.evaluation.errors import Tally, classify_segments, tally_decoding, tally_segments
from stream_sba.events import Event
from stream_sba.features.pool import Pool
from stream_sba.hmm.recursions import class_log_likelihoods
from stream_sba.kernel import Array, on_all_cores
from stream_sba.model import Decoding, Model
from stream_sba.progress import Progress
from stream_sba.recognition.timed import TimedDecoder
from stream_sba.recording import Segment
from stream_sba.training.examples import Example, segment_lengths

_SCALES = (10 ** (np.arange(-20, 3) / 8)).round(4).tolist()
_PENALTIES = [-6.0, -4.5, -3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 4.0, 7.0, 11.0, 16.0]
_PHONEME_FRAMES = 9
_LOOKS_A_SECOND = 5  # that a one-label model's evidence is taken to be worth
_SETTLING_SECONDS = 0.75


def first_guess(examples: Sequence[Example], rate: float, *, timed: bool) -> Decoding:
    """From the length of a typical segment: the longer it is, the longer to wait, and the less a frame says."""
    if not timed:
        return Decoding(_SETTLING_SECONDS, min(1, _LOOKS_A_SECOND / rate))
    typical = float(np.median(segment_lengths(examples)))
    scale = float(np.clip(0.3 * (_PHONEME_FRAMES / typical) ** 0.5, _SCALES[0], _SCALES[-1]))
    return Decoding(round(float(np.clip(2.5 * typical / rate, 0.2, 2)), 1), scale)


class Trial:
    """A model's scores of the validation examples. `pool` is the one that works on the examples' frames."""

    def __init__(self, model: Model, pool: Pool, examples: Sequence[Example]) -> None:
        self._model, self._rate, self._examples = model, model.front.rate, examples
        self._scores = on_all_cores(lambda example: model.observations.score(pool.compute(example.frames)), examples)

    def _truth(self, example: Example) -> list[Segment]:
        return [Segment(a / self._rate, b / self._rate, self._model.labels[c]) for a, b, c in example.spans.tolist()]

    def segment_error(self) -> float:
        """A one-label model is judged on each second, since whole recordings are too few to tell models apart."""
        pairs = list(zip(self._examples, self._scores, strict=True))
        if self._model.timed:
            found = [d for e, s in pairs for d in classify_segments(self._model, s, self._rate, self._truth(e))]
            return tally_segments(found, self._model.labels).rates()["segment_error"]
        wrong = [
            class_log_likelihoods(self._model.topology, second).argmax() != example.spans[0, 2]
            for example, scores in pairs
            for second in np.array_split(scores, max(1, int(len(scores) / max(self._rate, 1))))
        ]
        return float(np.mean(wrong))

    def best_decoding(self, progress: Progress) -> Decoding:
        """Walk downhill on a grid of scales and penalties, by the sum of the label and frame errors."""
        guess = self._model.decoding
        if not self._model.timed:
            return guess

        def decoding(point: tuple[int, int]) -> Decoding:
            return replace(guess, scale=_SCALES[point[0]], penalty=_PENALTIES[point[1]])

        @cache
        def error(point: tuple[int, int]) -> float:
            rates = self.decoded(decoding(point))
            return rates["label_error_rate"] + rates["frame_error"]

        here = int(np.searchsorted(_SCALES, guess.scale)), _PENALTIES.index(0)
        for step in range(most := len(_SCALES)):
            progress("Tuning the decoder", step, most)
            around = [(here[0] + i, here[1] + j) for i in (0, -1, 1) for j in (0, -1, 1)]
            best = min((p for p in around if 0 <= p[0] < len(_SCALES) and 0 <= p[1] < len(_PENALTIES)), key=error)
            if best == here:
                break
            here = best
        progress("Tuning the decoder", most, most)
        return decoding(here)

    def decoded(self, decoding: Decoding) -> dict[str, float]:
        """The error rates of free decoding."""
        return sum(on_all_cores(lambda i: self._decode(i, decoding), range(len(self._examples))), Tally()).rates()

    def _decode(self, i: int, decoding: Decoding) -> Tally:
        model, rate = self._model, self._rate
        assert model.ngram
        decoder = TimedDecoder(model.topology, model.ngram, decoding, rate)
        rows: Array = np.concatenate([decoder.push(self._scores[i]), decoder.finish()])
        names = (*model.labels, None)
        events = [Event(names[int(k)], a / rate, b / rate, p, True) for k, a, b, p, final in rows.tolist() if final]
        return tally_decoding(events, self._truth(self._examples[i]), model.labels)
