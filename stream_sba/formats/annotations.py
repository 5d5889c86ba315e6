"""Timed labels: Praat TextGrid, TIMIT `.phn`, and Audacity's `start<TAB>end<TAB>label`."""

import math
from pathlib import Path

from stream_sba.errors import SbaError, listing, naming, reading, require
from stream_sba.formats.table import read_rows
from stream_sba.recording import Segment

_TIMIT_RATE = 16_000


def read_annotation(path: Path, tier: str | None = None) -> tuple[Segment, ...]:
    """The labelled segments in order of time. Those with no label or no length are left out."""
    with naming(path):
        suffix = path.suffix.lower()
        if suffix == ".textgrid":
            segments = _read_textgrid(path, tier)
        else:
            segments = _read_lines(path, _TIMIT_RATE if suffix in (".phn", ".wrd") else 1)
    return tuple(sorted(segment for segment in segments if segment.label and segment.end > segment.start))


def _read_textgrid(path: Path, name: str | None) -> list[Segment]:
    from praatio import textgrid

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
