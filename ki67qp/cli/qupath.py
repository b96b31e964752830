"""The commands for QuPath's projects and scripts."""

from pathlib import Path
from typing import Annotated

import typer

import ki67qp

from .common import DryRun, one_line_errors

Project = Annotated[
    Path, typer.Argument(metavar="PROJECT", readable=False, help="A project.qpproj.")
]


def relink(
    project: Project,
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER", exists=True, file_okay=False, help="Where the slides now are."
        ),
    ],
    dry_run: DryRun = False,
) -> None:
    """Point a project to slides that have moved."""
    with one_line_errors():
        found = ki67qp.relink(project, folder, dry_run=dry_run)
    for old, new in found.items():
        line = f"{old} -> {new}" if isinstance(new, Path) else f"Error: {new}"
        typer.echo(typer.format_filename(line), err=not isinstance(new, Path))
    if not found:
        print("No image is missing")
    if not all(isinstance(new, Path) for new in found.values()):
        raise typer.Exit(1)


def install_scripts(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[FOLDER]", help="By default, QuPath's user scripts folder."),
    ] = None,
) -> None:
    """Install the Groovy scripts into QuPath, set to run this Python."""
    with one_line_errors():
        typer.echo(
            typer.format_filename(f"Installed the scripts in {ki67qp.install_scripts(folder)}")
        )
