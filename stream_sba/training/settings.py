"""What a user can choose about training."""

from dataclasses import dataclass

from stream_sba.errors import require

METHODS = ("boosted", "hmm")


@dataclass(frozen=True)
class Training:
    method: str = "boosted"
    seed: int = 0
    max_trees: int = 2000

    def __post_init__(self) -> None:
        require(self.method in METHODS, f"the method must be one of {', '.join(METHODS)}, not {self.method!r}")
        require(self.seed >= 0, f"the seed must not be negative, but is {self.seed}")
        require(self.max_trees >= 1, f"there must be at least one tree, not {self.max_trees}")
