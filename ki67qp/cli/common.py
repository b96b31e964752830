"""Options, errors and progress that the commands share."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.console import Console
from rich.progress import Progress

import ki67qp

if TYPE_CHECKING:
    from ..cohort import Outcome

PROJECTS = "QuPath projects"

Mpp = Annotated[float | None, typer.Option(help="Pixel size in µm, in place of the file's.")]
Threads = Annotated[
    int | None, typer.Option(min=1, help="Cores to use. By default all, up to eight.")
]
Images = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Only this image of a project or of results; repeatable."),
]
Nuclei = Annotated[
    Literal["hotspots", "all", "none"] | None,
    typer.Option(
        help="The nuclei to write. By default, those in hotspots.", rich_help_panel=PROJECTS
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Write nothing.")]


@contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except ki67qp.Ki67Error as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None


class ProgressBar:
    """Shown on a terminal from the first step until it is closed, and again from the next."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self.bar = Progress(console=console, transient=True, disable=not console.is_terminal)
        self.cohort, self.task = (self.bar.add_task("", visible=False) for _ in range(2))
        self.as_lines = os.environ.get("KI67QP_PROGRESS") == "lines"  # for a log, such as QuPath's

    def show(self, step: str, done: int, total: int) -> None:
        if self.as_lines and done and 10 * done // total > 10 * (done - 1) // total:
            print(f"{step}: {100 * done // total} %", flush=True)
        self.bar.start()
        task = self.cohort if step in ("Images", "Comparing") else self.task
        self.bar.update(task, description=step, completed=done, total=total, visible=True)

    def close(self) -> None:
        self.bar.live.stop()


class Report(ProgressBar):
    """Also prints what became of each image."""

    failed = False

    def outcome(self, outcome: "Outcome") -> None:
        self.close()
        self.failed |= outcome.failed
        report = f"\n  {outcome.folder / 'report.html'}" if outcome.folder else ""
        line = f"Error: {outcome.message}" if outcome.failed else outcome.message + report
        typer.echo(typer.format_filename(line), err=outcome.failed)


@contextmanager
def reporting() -> Iterator[Report]:
    with one_line_errors(), closing(Report()) as report:
        yield report
    if report.failed:
        raise typer.Exit(1)
