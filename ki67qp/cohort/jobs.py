"""Take jobs in their order, so that each fails alone and a table never depends on timing."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..errors import Ki67Error
from ..methods.loop import Progress
from ..outputs.folder import Input, OutputFolder

STEP = "Images"


@dataclass(frozen=True)
class Outcome:
    """What became of one input. `message` is one line; `folder` is None if it has no files.

    For an image of a project, `image` is the project's path followed by the image's name.
    """

    image: Path
    folder: Path | None
    index_percent: float | None
    message: str
    failed: bool = False
    skipped: bool = False  # an earlier run had finished it


# Waits for a job's work, and puts its results in place.
Finish = Callable[[], Outcome]


class Job(NamedTuple):
    path: Path
    input: Input
    start: Callable[[], Finish]


def failing(error: Ki67Error) -> Outcome:
    raise error


def run_jobs(
    jobs: deque[Job],
    ahead: Callable[[], int],
    failures: OutputFolder | None,
    on_outcome: Callable[[Outcome], None],
    progress: Progress | None,
) -> list[Outcome]:
    """Keep `ahead` jobs started. One that is done is let go, with its image's objects."""
    started: deque[tuple[Path, Input, Finish]] = deque()
    outcomes: list[Outcome] = []
    total = len(jobs)
    while jobs or started:
        if progress and total > 1:
            progress(STEP, len(outcomes), total)
        for _ in range(min(len(jobs), ahead() - len(started))):
            path, image, start = jobs.popleft()
            try:
                started.append((path, image, start()))
            except Ki67Error as error:
                started.append((path, image, partial(failing, error)))
        path, image, finish = started.popleft()
        try:
            outcomes.append(finish())
        except Ki67Error as error:
            outcomes.append(Outcome(path, None, None, str(error), failed=True))
        on_outcome(outcomes[-1])
        if failures and outcomes[-1].failed:
            failures.save_failure(image, outcomes[-1].message)
    if progress and total > 1:
        progress(STEP, total, total)
    return outcomes


def names_of(names: Iterable[object]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))
