"""What a user can choose about training."""

from dataclasses import dataclass

from stream_sba.errors import require

METHODS = ("boosted", "paper", "boosted-hmm", "adaboost", "hmm")


@dataclass(frozen=True)
class Training:
    method: str = "boosted"
    seed: int = 0
    max_trees: int = 2000
    gaussians: int | None = None  # in a state, at the most; by default, validation chooses
    background: bool | None = None  # whether unlabelled time is a class; by default, if it differs from the labels

    def __post_init__(self) -> None:
        require(self.method in METHODS, f"the method must be one of {', '.join(METHODS)}, not {self.method!r}")
        require(self.seed >= 0, f"the seed must not be negative, but is {self.seed}")
        require(self.max_trees >= 1, f"there must be at least one tree, not {self.max_trees}")
        sizes = (None, 1, 2, 4, 8, 16, 32, 64)
        require(
            self.gaussians in sizes, f"the number of Gaussians must be 1, 2, 4 and so on to 64, not {self.gaussians}"
        )
        uses = self.gaussians is None or self.method not in ("boosted", "adaboost")
        require(uses, f"a model of the method {self.method!r} has no Gaussians")
