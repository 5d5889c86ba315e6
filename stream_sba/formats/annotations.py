"""Timed labels: Praat TextGrid, TIMIT, HTK, CTM, XDF markers, and Audacity's `start<TAB>end<TAB>label`."""

import math
from pathlib import Path

lazy from praatio import textgrid

from stream_sba.errors import SbaError, listing, naming, reading, require
from stream_sba.formats.recordings import split_name
from stream_sba.formats.series import read_xdf_markers
from stream_sba.formats.table import read_rows
from stream_sba.recording import Segment

_TIMIT_RATE = 16_000
_HTK_RATE = 10_000_000
_LEAST_HTK_END = 100_000  # 10 ms, or in seconds more than a day


def read_annotation(path: Path, tier: str | None = None) -> tuple[Segment, ...]:
    """The labelled segments in order of time. Those with no label or no length are left out."""
    file, stream = split_name(path)
    with naming(path):
        match file.suffix.lower():
            case ".textgrid":
                segments = _read_textgrid(file, tier)
            case ".xdf":
                segments = read_xdf_markers(file, tier, stream)
            case ".ctm":
                segments = _read_ctm(file, tier)
            case ".phn" | ".wrd":
                segments = _read_lines(file, _TIMIT_RATE)
            case suffix:
                segments = _read_lines(file, 1)
                if suffix == ".lab" and segments[-1].end >= _LEAST_HTK_END:  # other programs' .lab files have seconds
                    segments = [
                        Segment(a / _HTK_RATE, b / _HTK_RATE, text.partition(" ")[0]) for a, b, text in segments
                    ]
    return tuple(sorted(segment for segment in segments if segment.label and segment.end > segment.start))


def _read_ctm(path: Path, name: str | None) -> list[Segment]:
    """A line is a recording's name, its channel, a start, a duration, a label, and maybe a confidence."""
    found: dict[str, list[Segment]] = {}
    with reading("a CTM file"):
        for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
            if (cells := line.split()) and not cells[0].startswith(";;"):
                require(len(cells) >= 5, f"line {number} has fewer than five fields: is the file cut off?")
                start, length = float(cells[2]), float(cells[3])
                require(0 <= start <= start + length < math.inf, f"line {number}: impossible times")
                found.setdefault(" ".join(cells[:2]), []).append(Segment(start, round(start + length, 6), cells[4]))
    chosen = [key for key in found if name in (None, key, key.split()[0])]
    require(len(chosen) == 1, f"it labels {listing(found) or 'nothing'}: name one in the manifest's 'tier' column")
    return found[chosen[0]]


def _read_textgrid(path: Path, name: str | None) -> list[Segment]:
    with reading("a TextGrid"):
        grid = textgrid.openTextgrid(str(path), True, reportingMode="silence", duplicateNamesMode="rename")
    tiers = [tier for tier in grid.tiers if isinstance(tier, textgrid.IntervalTier)]
    require(tiers, "it has no interval tier, or is cut off")
    names = listing(tier.name for tier in tiers)
    if name is None:
        require(len(tiers) == 1, f"its interval tiers are {names}: name one in the manifest's 'tier' column")
    else:
        tiers = [t for t in tiers if t.name == name] or [t for t in tiers if t.name.casefold() == name.casefold()]
        require(tiers, f"no interval tier {name!r}; it has {names}")
    entries = tiers[0].entries
    # Praat's intervals fill their tier. Some programs leave out the empty ones, but then there are gaps all through.
    unfilled = tiers[0].maxTimestamp - (entries[-1].end if entries else 0)
    gapless = math.isclose(sum(end - start for start, end, _ in entries) + unfilled, tiers[0].maxTimestamp)
    require(unfilled < 0.01 or not gapless, f"the tier {tiers[0].name!r} is cut off {unfilled:g} s before its end")
    return [Segment(float(start), float(end), label.strip()) for start, end, label in entries]


def _read_lines(path: Path, ticks: int) -> list[Segment]:
    """`ticks` of the file's times make a second."""
    segments: list[Segment] = []
    for row in read_rows(path):
        cells = row.cells
        if not any(cells) or cells[0] == "\\":  # Audacity writes a label's frequency range on a line of its own
            continue
        if not segments and not any(map(row.is_number, cells[:2])):  # a title or a header
            continue
        if len(cells) < 3:
            raise SbaError(f"line {row.line}: expected a start, an end and a label: is the file cut off?")
        start, end = row.number(cells[0]), row.number(cells[1])
        require(0 <= start <= end < math.inf, f"line {row.line}: a segment cannot run from {start:g} to {end:g}")
        segments.append(Segment(start / ticks, end / ticks, " ".join(cells[2:]).strip()))
    require(any(segment.label for segment in segments), "no lines of a start, an end and a label found")
    return segments
