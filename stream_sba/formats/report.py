"""An evaluation as one HTML page, with no scripts and nothing to fetch."""

import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import jinja2

from stream_sba.evaluation.evaluate import Outcome, summarize
from stream_sba.recording import is_silence
from stream_sba.tallies import Tally, is_right

_WORST = 6
_MOST_CLASSES = 60  # in the confusion matrix: past that, those with the most errors
_MOST_SEGMENTS = 600  # of a timeline
_PIXELS = (900, 34)  # of a timeline at the least, and for a typical segment


def render(
    title: str,
    outcomes: Sequence[Outcome],
    inside: dict[str, Any],
    diagnostics: dict[str, dict[str, float]],
    remark: str = "",
) -> str:
    """`inside` is a model's inspection, and `diagnostics` has a column of measures for each heading."""
    pairs = Counter(decision for outcome in outcomes for decision in outcome.decisions)
    totals, mistakes = Counter[str](), defaultdict[str, Counter[str | None]](Counter)
    groups = defaultdict[str, list[Tally]](list)
    for outcome in outcomes:
        groups[outcome.group or ""].append(outcome.tally)
        for truth, decided in outcome.decisions:
            totals[truth] += 1
            if not is_right(decided, truth, outcome.known):
                mistakes[truth][decided] += 1
    shown = sorted(sorted(totals, key=lambda label: -mistakes[label].total())[:_MOST_CLASSES])
    others = Counter(given for (truth, given) in pairs if truth in shown and given not in shown)
    classes = [
        (label, count, mistakes[label].total() / count, mistakes[label].most_common(3))
        for label, count in totals.items()
    ]
    by_group = [(name, summarize(found)) for name, found in groups.items() if name and any(t.segments for t in found)]
    faulty = [outcome for outcome in outcomes if outcome.tally.edits or outcome.tally.wrong_seconds > 1e-6]
    worst = sorted(faulty, key=lambda o: (-o.tally.rates()["label_error_rate"], -o.tally.rates()["frame_error"]))
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"percent": "{:.1%}".format, "figure": _figure, "colour": _colour}
    return pages.get_template("report.html").render(
        title=title,
        remark=remark,
        summary=summarize([outcome.tally for outcome in outcomes]),
        rows=shown,
        columns=[*shown, *(label for label, _ in others.most_common(10))],
        pairs=pairs,
        totals=totals,
        classes=sorted(classes, key=lambda row: (-row[2], row[0])),
        groups=sorted(by_group, key=lambda row: -row[1]["segment_error"]),
        worst=[(outcome, *_timeline(outcome)) for outcome in worst[:_WORST]],
        inside=inside,
        diagnostics=diagnostics,
    )


def _figure(value: float) -> str:
    return "too little data" if math.isnan(value) else f"{value:,.2f}"


def _colour(label: str | None) -> str:
    return "#8884" if label is None or is_silence(label) else f"hsl({zlib.crc32(label.encode()) % 360} 65% 58% / .55)"


def _timeline(outcome: Outcome) -> tuple[float, float]:
    """The seconds to show, and pixels for each."""
    parts = outcome.truth, outcome.events
    ends = [part[_MOST_SEGMENTS].start for part in parts if len(part) > _MOST_SEGMENTS]
    seconds = min(ends) if ends else max(part[-1].end for part in parts if part)
    count = min(_MOST_SEGMENTS, max(len(outcome.truth), len(outcome.events)))
    return seconds, max(_PIXELS[0], _PIXELS[1] * count) / seconds
