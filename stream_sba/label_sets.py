"""Other names for the ARPAbet phonemes: mouth shapes for lip sync, and IPA."""

from collections.abc import Sequence

from stream_sba.errors import listing, require


def _shapes(**phonemes: str) -> dict[str, str]:
    return {phoneme: shape for shape, members in phonemes.items() for phoneme in members.split()}


# The shapes come in their makers' order. Those give a few examples of each, and the other phonemes go to the nearest.
_OCULUS = _shapes(
    sil="sil",
    PP="p b m",
    FF="f v",
    TH="th dh",
    DD="t d",
    kk="k g ng hh",
    CH="ch jh sh zh",
    SS="s z",
    nn="n l",
    RR="r er",
    aa="aa ae ah aw ay",
    E="eh ey",
    ih="ih iy y",
    oh="ao ow oy",
    ou="uh uw w",
)
_RHUBARB = _shapes(
    A="p b m",
    B="t d k g ng n s z sh zh ch jh th dh y ih iy",
    C="eh ae ah ey hh",
    D="aa aw ay",
    E="ao er r oy",
    F="uw uh ow w",
    G="f v",
    H="l",
    X="sil",
)
_IPA = dict(
    pair.split(":")
    for pair in (
        "aa:ɑ ae:æ ah:ʌ ao:ɔ aw:aʊ ay:aɪ b:b ch:tʃ d:d dh:ð eh:ɛ er:ɝ ey:eɪ f:f g:ɡ hh:h ih:ɪ iy:i jh:dʒ k:k l:l "  # noqa: RUF001
        "m:m n:n ng:ŋ ow:oʊ oy:ɔɪ p:p r:ɹ s:s sh:ʃ t:t th:θ uh:ʊ uw:u v:v w:w y:j z:z zh:ʒ sil:sil"
    ).split()
)
LABEL_SETS = {"oculus": _OCULUS, "rhubarb": _RHUBARB, "ipa": _IPA}
MOUTHS = ("oculus", "rhubarb")


def renamed(labels: Sequence[str], label_set: str) -> list[str]:
    """Each label's name in the set. Letter case and stress digits do not matter."""
    require(label_set in LABEL_SETS, f"the label set must be one of {', '.join(LABEL_SETS)}, not {label_set[:40]!r}")
    table, keys = LABEL_SETS[label_set], [label.lower().rstrip("012") for label in labels]
    unknown = [label for label, key in zip(labels, keys, strict=True) if key not in table]
    require(not unknown, f"{label_set!r} needs ARPAbet phonemes, but the labels include {listing(unknown)}")
    return [table[key] for key in keys]


def members(label_set: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(LABEL_SETS[label_set].values()))
