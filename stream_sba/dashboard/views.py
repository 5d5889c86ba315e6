"""What a page shows of one stream, thinned out to what a screen can use."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_sba.label_sets import LABEL_SETS
from stream_sba.recording import DTYPES, Input, Rows, as_rows, channel_key
from stream_sba.wire.protocol import Message

SPAN = 6.0  # seconds on show
_COLUMNS_A_SECOND, _ODDS_A_SECOND = 60, 40
_BANDS, _WINDOW_SECONDS = 64, 0.02
_DECIBELS = -105, -35  # from black to white
_LINES, _LIKELIEST, _MOST_POINTS = 8, 3, 256
_VISEMES = {"sil": "sil"} | {
    names[phoneme]: shape
    for names in (*LABEL_SETS.values(), {phoneme: phoneme for phoneme in LABEL_SETS["oculus"]})
    for phoneme, shape in reversed(LABEL_SETS["oculus"].items())
}


class View:
    """Fed with a stream's messages. `news` gives what has come since it was last called."""

    def __init__(self, notice: Message) -> None:
        opening = notice["open"]
        self.input = Input.of(opening["rate"], opening["channels"], opening["units"])
        self.name, self.signal, self.opened = notice["stream"], notice["signal"], notice["time"]
        self.dtype, self._next = np.dtype(DTYPES[opening["dtype"]]), notice["next"]
        self._model, self._labels, self._selected = opening["model"], notice["labels"], list[Message]()
        self._news: dict[str, Any] = {"about": self._about(), "current": notice["current"]}
        self._pieces: list[Rows] = []  # the rows up to `_next` that are not drawn yet
        self._odds_until = 0.0

    def _about(self) -> Message:
        names = self.input.names or [f"channel {i + 1}" for i in range(self.input.channels)]
        mouth = self.signal == "audio" and len(self._labels) > 1 and all(label in _VISEMES for label in self._labels)
        return {
            **{"signal": self.signal, "model": self._model, "labels": self._labels, "rate": self.input.rate},
            **{"channels": self.input.channels, "lines": names[:_LINES]},
            "visemes": [_VISEMES[label] for label in self._labels] if mouth else None,
        }

    def rows_of(self, message: Message) -> Rows:
        values = np.frombuffer(message["data"], self.dtype).reshape(-1, self.input.channels)
        return as_rows(values, audio=self.signal == "audio")

    def hear(self, kind: str, message: Message) -> None:
        if kind == "frames":
            if message["first"] != self._next:
                self._pieces.clear()
            self._pieces.append(rows := self.rows_of(message))
            self._next = message["first"] + len(rows)
        elif kind == "scores" and (now := message["upto"] / self.input.rate) >= self._odds_until:
            self._odds_until, odds = now + 0.8 / _ODDS_A_SECOND, np.frombuffer(message["scores"], "<f4")
            best = np.argsort(-odds)[:_LIKELIEST].tolist()
            self._news.setdefault("odds", []).append([round(now, 3), [(i, round(float(odds[i]), 2)) for i in best]])
        elif kind == "partial":
            self._news["current"] = message
        elif kind == "label":
            self._news.setdefault("segments", []).append([message["start"], message["end"], message["label"]])
        elif message.get("state") == "switched":
            self._model, self._labels = message["model"], message["labels"]
            self._news |= {"about": self._about(), "current": None, "odds": []}
        elif message.get("state") == "closed":
            self._news["closed"] = True

    def describe(self, stream: Message, models: Sequence[Message]) -> None:
        """From the server's status."""
        self._news["load"] = {key: stream[key] for key in ("delay", "lost", "pace")}
        selected: list[Message] = next((model["selected"] for model in models if model["name"] == self._model), [])
        if selected != self._selected:
            self._selected, count = selected, self.input.channels // 3
            places = {channel_key(name[:-2]): i for i, name in enumerate((self.input.names or ())[::3])}
            found = [
                {"name": each["name"], "points": [places.get(channel_key(n), i) for i, n in each["points"]]}
                for each in selected
            ]
            self._news["selected"] = [each for each in found if max(each["points"]) < min(count, _MOST_POINTS)]

    def news(self) -> Message:
        if self._pieces:
            self._draw(np.concatenate(self._pieces)[-int(SPAN * self.input.rate + 1) :])
        news, self._news = self._news, {}
        for key in {"odds", "segments"} & news.keys():
            news[key] = news[key][-int(SPAN * _ODDS_A_SECOND) :]
        return news

    def _draw(self, rows: Rows) -> None:
        """A column is taken wherever a tick of the stream's time falls among the rows."""
        rate, first = self.input.rate, self._next - len(rows)
        window = round(_WINDOW_SECONDS * rate) if self.signal == "audio" else 1
        ticks = np.floor(np.arange(first + window - 2, self._next) * (_COLUMNS_A_SECOND / rate))
        ends = np.flatnonzero(np.diff(ticks)) + window
        self._pieces = [rows[1 - window :]] if window > 1 else []
        if not len(ends):
            return
        self._news["times"] = ((first + ends) / rate).round(4).tolist()
        if self.signal == "audio":
            self._news["spectra"] = _spectra(rows.mean(axis=1)[ends[:, None] - np.arange(window, 0, -1)], rate)
            return
        shown = rows[ends - 1]
        if self.signal == "points":
            points = shown[:, : min(self.input.channels // 3, _MOST_POINTS) * 3].reshape(len(shown), -1, 3)
            points[~points.any(axis=2)] = np.nan
            self._news["points"] = _listed(points[-1])
            shown = (points - np.ma.masked_invalid(points).mean(axis=1, keepdims=True).filled(0)).reshape(
                len(shown), -1
            )
        self._news["lines"] = _listed(shown[:, :_LINES].T)


def _listed(table: Rows) -> list[list[float | None]]:
    """JSON has no NaN."""
    return [[float(f"{x:.5g}") if abs(x) < 1e30 else None for x in row] for row in table.tolist()]


def _spectra(windows: Rows, rate: float) -> str:
    """A byte for each of 64 mel bands up to 8 kHz, window after window, in base64."""
    size = windows.shape[1]
    windows = np.nan_to_num(windows, posinf=0, neginf=0).astype(float)
    power = abs(np.fft.rfft((windows - windows.mean(axis=1, keepdims=True)) * np.hanning(size)) / size) ** 2
    hertz = 700 * np.expm1(np.linspace(np.log1p(80 / 700), np.log1p(8000 / 700), _BANDS))
    bins = np.minimum(hertz * size / rate, size // 2).astype(int)
    decibels = 10 * np.log10(np.maximum.reduceat(power[:, : bins[-1] + 1], bins, axis=1) * hertz / 1000 + 1e-20)
    return base64.b64encode(np.interp(decibels, _DECIBELS, (0, 255)).astype(np.uint8).tobytes()).decode()
