"""The command line: parses options and prints."""

import atexit
import gc
from typing import Annotated

import typer

import ki67qp

from ..errors import quiet_libraries
from . import annotations, fitting, models, qupath, scoring, validation

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    *(scoring.score, scoring.rescore, validation.evaluate, annotations.convert),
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
    quiet_libraries()
    atexit.register(gc.freeze)  # a last collection would take a tenth of a small image's time
