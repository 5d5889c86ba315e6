"""Which examples are held out to choose settings on."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from stream_sba.training.examples import Example

_SHARES = (0.04, 0.2)
_ENOUGH_FRAMES, _ENOUGH_SEGMENTS = 8000, 120  # held out, as far as those shares allow
_TAIL = 0.2


def split(examples: Sequence[Example], rng: np.random.Generator) -> tuple[list[Example], list[Example]]:
    """Training and validation examples. A group is never divided, and every class stays in training.

    Without groups, whole recordings are held out, or failing that the end of each. Where nothing can be held out,
    as when every class is a group of its own, there are no validation examples.
    """
    units = defaultdict(list)
    for example in examples:
        if not example.altered and len(example.spans):
            units[_unit(example)].append(example)
    classes = {unit: Counter({int(c) for e in members for c in e.spans[:, 2]}) for unit, members in units.items()}
    sizes = {unit: sum(len(e.frames) for e in members) for unit, members in units.items()}
    remaining, covered = sum(classes.values(), Counter[int]()), set[int]()
    frames, segments = sum(sizes.values()), sum(len(e.spans) for members in units.values() for e in members)
    share = max(_ENOUGH_FRAMES / max(frames, 1), _ENOUGH_SEGMENTS / max(segments, 1))
    wanted, held = frames * np.clip(share, *_SHARES), set()
    order = list(units)
    for unit in (order[i] for i in rng.permutation(len(order))):
        useful = wanted > 0 or (len(classes[unit]) == 1 and not covered.issuperset(classes[unit]))
        if useful and all(remaining[c] > 1 for c in classes[unit]):
            remaining -= classes[unit]
            covered.update(classes[unit])
            wanted -= sizes[unit]
            held.add(unit)
    if held or any(example.group for example in examples):
        return [e for e in examples if _unit(e) not in held], [
            e for e in examples if _unit(e) in held and not e.altered
        ]
    return _split_in_time(examples, set(remaining))


def _unit(example: Example) -> str | int:
    return example.group or example.source


def _split_in_time(examples: Sequence[Example], classes: set[int]) -> tuple[list[Example], list[Example]]:
    cuts = [(example, round(len(example.frames) * (1 - _TAIL))) for example in examples]
    training = [example.cut(0, at) for example, at in cuts]
    tails = [example.cut(at, len(example.frames)) for example, at in cuts if not example.altered]
    if classes == {int(c) for example in training for c in example.spans[:, 2]}:
        return training, [tail for tail in tails if len(tail.spans)]
    return list(examples), []
