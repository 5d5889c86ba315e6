"""Bringing reference labels to a model's spelling."""

from collections.abc import Sequence

from stream_sba.recording import SILENCE, Segment

PHONEMES = frozenset(
    "aa ae ah ao aw ay b ch d dh eh er ey f g hh ih iy jh k l m n ng ow oy p r s sh t th uh uw v w y z zh".split()
)
_TIMIT = {
    **{"ax": "ah", "ax-h": "ah", "axr": "er", "ix": "ih", "ux": "uw", "hv": "hh", "el": "l", "em": "m"},
    **{"en": "n", "nx": "n", "eng": "ng", "dx": "d", "h#": SILENCE, "pau": SILENCE, "epi": SILENCE, "sp": SILENCE},
}
_RELEASES = {"bcl": ("b",), "dcl": ("d", "jh"), "gcl": ("g",), "pcl": ("p",), "tcl": ("t", "ch"), "kcl": ("k",)}


def fold(segments: Sequence[Segment], labels: Sequence[str]) -> list[Segment]:
    """Letter case is matched to `labels`. Where those are ARPAbet phonemes, so are TIMIT symbols and stress digits."""
    spelling = {label.casefold(): label for label in labels}
    if spelling.keys() <= PHONEMES | {SILENCE} and len(spelling) == len(labels) > len(PHONEMES) / 2:
        segments = _as_phonemes(segments)
    known = set(labels)
    return [s if s.label in known else s._replace(label=spelling.get(s.label.casefold(), s.label)) for s in segments]


def _as_phonemes(segments: Sequence[Segment]) -> list[Segment]:
    """A closure joins its release, or is the stop itself when none follows. The glottal stop is dropped."""
    folded: list[Segment] = []
    before = ""
    for start, end, label in segments:
        symbol = label.lower().rstrip("012")
        if symbol in _RELEASES.get(before, ()):
            folded[-1] = Segment(folded[-1].start, end, symbol)
        elif symbol != "q":
            folded.append(Segment(start, end, symbol[0] if symbol in _RELEASES else _TIMIT.get(symbol, symbol)))
        before = symbol
    return folded
