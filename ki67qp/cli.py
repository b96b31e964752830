"""The command line: parses options and prints."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.progress import Progress

import ki67qp

if TYPE_CHECKING:
    from .cohort import Outcome

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(ki67qp.__version__)
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Score Ki-67 on stained tumour slides. Research use only."""
    # What these log about a damaged file is in ki67qp's own one-line error.
    for library in ("tifffile", "asyncio"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


@app.command()
def score(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", readable=False, help="Images, slides or folders of them."
        ),
    ],
    out: Out,
    mpp: Annotated[
        float | None, typer.Option(help="Pixel size in µm, in place of the file's.")
    ] = None,
    roi: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Count only inside this GeoJSON region.")
    ] = None,
    outlines: Annotated[
        bool, typer.Option("--outlines", help="Also write each nucleus to nuclei.geojson.")
    ] = False,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An ONNX model in place of the shipped one.")
    ] = None,
    threads: Annotated[
        int | None, typer.Option(min=1, help="Cores to use. By default all, up to eight.")
    ] = None,
) -> None:
    """Find the tumour, count its nuclei and give the proliferation index."""
    _score(paths, out, mpp=mpp, roi=roi, outlines=outlines, model=model, threads=threads)


@app.command()
def demo(out: Out = Path("ki67qp-demo")) -> None:
    """Draw a synthetic slide, score it and write the report."""
    from .demo import write_demo_slide

    with _one_line_errors():
        slide, drawn = write_demo_slide(out)
    print(f"Drew a synthetic slide with an index of {drawn.index_percent:.1f} %: {slide}")
    print("It is not real tissue, so its score says nothing about accuracy.")
    _score([slide], out, outlines=True)


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except ki67qp.Ki67Error as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None


def _score(paths: list[Path], out: Path, **options: Any) -> None:
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("", visible=False)

    def show_progress(step: str, done: int, total: int) -> None:
        bar.start()
        bar.update(task, description=step, completed=done, total=total, visible=True)

    def show_outcome(outcome: "Outcome") -> None:
        if bar.live.is_started:
            bar.stop()
        if outcome.folder is None:
            typer.echo(typer.format_filename(f"Error: {outcome.message}"), err=True)
        else:
            report = outcome.folder / "report.html"
            typer.echo(typer.format_filename(f"{outcome.message}\n  {report}"))

    with _one_line_errors():
        try:
            outcomes = ki67qp.score_many(
                paths, out, progress=show_progress, on_outcome=show_outcome, **options
            )
        finally:
            bar.live.stop()
    if any(outcome.folder is None for outcome in outcomes):
        raise typer.Exit(1)
