"""How long jobs say where they are, and go on from there."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

lazy from rich import console, progress

Progress = Callable[[str, int, int], None]  # the stage's name, steps done, and steps at the most
# Gives the steps of a loop that are still to do. It may save its arrays between steps, and restore them in place.
Steps = Callable[[Sequence[Any], int], Iterable[int]]


def all_steps(state: Sequence[Any], total: int) -> Iterable[int]:
    return range(total)


def quietly(stage: str, done: int, total: int) -> None:
    """Report to nobody."""


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar with the time left for each stage, on standard error."""
    columns = "{task.description:<24}", progress.BarColumn(), progress.MofNCompleteColumn()
    remaining = progress.TimeRemainingColumn(elapsed_when_finished=True)
    screen = console.Console(stderr=True)
    tasks: dict[str, progress.TaskID] = {}
    with progress.Progress(*columns, remaining, console=screen, redirect_stdout=False, refresh_per_second=4) as bars:

        def report(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        yield report
