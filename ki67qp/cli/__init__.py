"""The command line: parses options and prints."""

import logging
from typing import Annotated

import typer

import ki67qp

from . import annotations, fitting, models, qupath, scoring

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    *(scoring.score, qupath.rescore, qupath.evaluate, annotations.convert),
    *(fitting.adapt, fitting.calibrate),
    *(models.model, qupath.relink, qupath.install_scripts, scoring.demo),
):
    app.command()(command)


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
