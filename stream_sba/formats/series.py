"""Files that hold several series: the UEA archive's `.ts`, and Lab Streaming Layer's XDF."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
lazy import pyxdf

from stream_sba.errors import listing, naming, reading, require
from stream_sba.formats.channels import on_the_clock
from stream_sba.recording import Input, Recording, Segment, as_rows, guess_signal, units_named

_TS_RATE = 100.0  # the format has none, and time scales follow the series' lengths, so any fair one does


def read_ts(path: Path, rate: float | None) -> list[Recording]:
    """Its cases, named `FILE#1` and so on, with their class labels."""
    facts: dict[str, list[str]] = {}
    cases: list[Recording] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(map(str.strip, file), 1):
            if line.startswith("@"):
                key, *facts[key] = line.casefold().split()
            elif line and "@data" in facts and not line.startswith("#"):
                require(facts.get("@timestamps") != ["true"], "series with time stamps cannot be read")
                flag, *classes = facts.get("@classlabel") or ["false"]
                parts = line.split(":")
                label = parts.pop().strip() if flag == "true" else None
                with naming(f"line {number}"), reading("a series"):
                    require(label is None or label.casefold() in classes, "it ends in no class label: is it cut off?")
                    rows = np.array([part.replace("?", "nan").split(",") for part in parts], np.float32).T.copy()
                source = Input(rate or _TS_RATE, rows.shape[1])
                cases.append(Recording(f"{path}#{len(cases) + 1}", rows, source, "channels", label))
    require(cases, "no series found below an '@data' line")
    return cases


def _streams(path: Path) -> list[dict[str, Any]]:
    """pyxdf skips what is damaged, and says so only in its log."""
    errors: list[logging.LogRecord] = []

    def keep(record: logging.LogRecord) -> bool:
        errors.extend([record] if record.levelno >= logging.ERROR else [])
        return False

    logger = logging.getLogger("pyxdf.pyxdf")
    logger.addFilter(keep)
    try:
        with reading("an XDF file"):
            streams = pyxdf.load_xdf(path, dejitter_timestamps=False)[0]
    finally:
        logger.removeFilter(keep)
    require(not errors, "the XDF file is damaged or cut off")
    return [stream for stream in streams if len(stream["time_stamps"])]


def _is_text(stream: dict[str, Any]) -> bool:
    return bool(stream["info"]["channel_format"] == ["string"])


def read_xdf(path: Path, rate: float | None) -> list[Recording]:
    """Its streams of numbers, named `FILE#NAME`, each timed from its first sample."""
    recordings = []
    for stream in _streams(path):
        if _is_text(stream):
            continue
        info, values = stream["info"], stream["time_series"]
        nominal = float(info["nominal_srate"][0])
        try:
            described = info["desc"][0]["channels"][0]["channel"]
            names = [channel["label"][0] for channel in described]
            units = {units_named(channel["unit"][0] or "") for channel in described if "unit" in channel} - {None}
        except TypeError, IndexError:
            names, units = [], set()
        named = all(names) and len(set(names)) == values.shape[1]
        signal = guess_signal(values.shape, nominal, names if named else None)
        with naming(info["name"][0]):
            found, rows = None, as_rows(values, audio=signal == "audio")
            if signal != "audio":
                stamps = np.maximum.accumulate(stream["time_stamps"])
                found, spread = on_the_clock(np.asarray(rows, np.float64), stamps, "s", nominal or rate)
                rows = as_rows(spread, audio=False)
            source = Input.of(
                nominal or found or 0, names if named else rows.shape[1], units.pop() if len(units) == 1 else None
            )
        recordings.append(Recording(f"{path}#{info['name'][0]}", rows, source, signal))
    require(recordings, "it has no stream of numbers")
    return recordings


def read_xdf_markers(path: Path, tier: str | None, timed_from: str | None) -> list[Segment]:
    """A marker labels the time up to the next. Times count from the first sample of the stream `timed_from`."""
    streams = _streams(path)
    chosen = []
    for text, name, advice in (True, tier, "in the manifest's 'tier' column"), (False, timed_from, "as FILE#NAME"):
        names = [s["info"]["name"][0] for s in streams if _is_text(s) == text]
        found = [s for s in streams if _is_text(s) == text and name in (None, s["info"]["name"][0])]
        kind = "markers" if text else "numbers"
        require(len(found) == 1, f"its streams of {kind} are {listing(names) or 'none'}: name one {advice}")
        chosen.append(found[0])
    markers, (first, last) = chosen[0], chosen[1]["time_stamps"][[0, -1]]
    times = (np.append(markers["time_stamps"], last).clip(first, last) - first).round(6).tolist()
    return [
        Segment(a, b, text[0].strip()) for a, b, text in zip(times, times[1:], markers["time_series"], strict=False)
    ]
