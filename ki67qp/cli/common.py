"""Options, errors and progress that the commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

import ki67qp

Mpp = Annotated[float | None, typer.Option(help="Pixel size in µm, in place of the file's.")]
Threads = Annotated[
    int | None, typer.Option(min=1, help="Cores to use. By default all, up to eight.")
]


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
        self.task = self.bar.add_task("", visible=False)

    def show(self, step: str, done: int, total: int) -> None:
        self.bar.start()
        self.bar.update(self.task, description=step, completed=done, total=total, visible=True)

    def close(self) -> None:
        self.bar.live.stop()
