"""The paper's two open questions, as Markdown: python tools/open_questions.py DATA SET...

The answers choose defaults, so they are measured on every fifth training recording, and no test set is read.
For speed, nothing is augmented, and the joint booster grows at most 800 trees, unless `--full`.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from stream_sba.formats.manifest import read_manifest
from stream_sba.training import methods
from stream_sba.training.settings import Training
from stream_sba.training.train import prepare
from stream_sba.training.tuning import Trial
from stream_sba.training.validation import split

TREES = 800
FEW_TREES = 50  # too few to learn the old alignment by heart
SETTLED = 0.02  # the share of frames that change their state
MOST_PASSES = 5


def answer(manifest: Path, name: str, full: bool) -> None:
    job = prepare(list(read_manifest(manifest)), Training() if full else Training(max_trees=TREES), augmented=full)
    judged = [example for example in job.training if example.source % 5 == 0 and not example.altered]
    training, validation = split([example for example in job.training if example.source % 5], job.rng)
    job = replace(job, training=training, validation=validation)

    def errors(fit: methods.Fit) -> str:
        """At the decoding weights that the validation split chooses: Gaussians are far more sure of themselves."""
        decoding = Trial(*fit, validation).best_decoding(job.progress)
        trial = Trial(replace(fit.model, decoding=decoding), fit.pool, judged)
        return f"{trial.segment_error():.1%} | {trial.decoded(decoding)['label_error_rate']:.1%}"

    def microseconds(fit: methods.Fit) -> float:
        rows = np.concatenate([fit.pool.compute(example.frames) for example in judged])
        began = time.thread_time()
        fit.model.observations.score(rows)
        return 1e6 * (time.thread_time() - began) / len(rows)

    pools = methods.pools_of(job)
    first = methods.align(job, pools)
    pool = methods.wide_pool(job, pools, first)
    print(f"| `{name}` | scores | segment error | label error rate | µs to score a frame |\n|---|---|--:|--:|--:|")
    for title, booster in [("AdaBoost stumps", methods.boost_each), ("joint trees", methods.boost_jointly)][full:]:
        found = booster(job, first, pool)
        for use, step in (
            ("used directly", methods.use_directly),
            ("as features of Gaussians", methods.gaussians_on_scores),
        ):
            fit = step(job, first, found)
            print(f"| {title} | {use} | {errors(fit)} | {microseconds(fit):.0f} |", flush=True)
    if full:
        return
    print(f"\n| `{name}`, realigned by | frames that moved in each pass | segment error | label error rate |")
    print("|---|---|--:|--:|")
    for trees in (TREES, FEW_TREES):
        brief, states, moved = replace(job, settings=Training(max_trees=trees)), first, []
        while len(moved) < MOST_PASSES and min(moved, default=1) > SETTLED:
            aligner = found if trees == TREES and not moved else methods.boost_jointly(brief, states, pool)
            before, states = np.concatenate(states.training.states), methods.realign(states, aligner)
            moved.append(np.mean((np.concatenate(states.training.states) != before)[before >= 0]))
        fit = methods.use_directly(job, states, methods.boost_jointly(job, states, pool))
        print(f"| {trees} trees | {', '.join(f'{share:.1%}' for share in moved)} | {errors(fit)} |", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=["lips", "one-speaker"])
    parser.add_argument("--full", action="store_true", help="Only the first question, for the default training.")
    arguments = parser.parse_args()
    for name in arguments.sets:
        answer(arguments.data / name / "train.csv", name, arguments.full)


if __name__ == "__main__":
    main()
